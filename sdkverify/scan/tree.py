"""Assembles a source's members into an Inventory."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Set
from concurrent.futures import Future

from msgspec.structs import replace

from sdkverify.base.buffers import peek
from sdkverify.base.names import folder_of, parents
from sdkverify.base.parallel import Progress
from sdkverify.model import File, Hazard, Inventory
from sdkverify.scan.facts import HEAD, Reader
from sdkverify.scan.members import MemberReader, Place, facts_of
from sdkverify.scan.paths import (
    Symlinks,
    blocked_by_a_file,
    danger_in,
    find_root,
    is_dotted,
    normalise,
    printable,
)
from sdkverify.scan.private import version_control_of
from sdkverify.scan.roles import has_apple_double_name, is_apple_double
from sdkverify.scan.sources.member import Member, Source
from sdkverify.scan.store import Store


def _empty_folders(folders: Set[str], file_paths: Iterable[str]) -> tuple[str, ...]:
    """Return those of the folders that hold no file and no other folder."""
    with_files = {folder_of(path) for path in file_paths}
    with_folders = {parent for folder in {*with_files, *folders} for parent in parents(folder)}
    return tuple(sorted(folders - with_files - with_folders))


def _with_mode(file: File, mode: int | None) -> File:
    """Return a file with its mode, marked if it is a Linux program that nobody may run."""
    is_program = bool(file.module and file.module.is_program)
    lacks_exec_bit = is_program and mode is not None and not mode & 0o111
    return replace(file, mode=mode, lacks_exec_bit=lacks_exec_bit)


class TreeBuilder:
    """Gathers one source's members, and makes a tree of them.

    Until the root is known, paths keep the archive's leading directory. A `File` in `_files` has
    the path of the member that held its bytes, which for a hard link is not its key.

    `backslashed` gets the paths in whose names a Unix archiver wrote a backslash, with those names.
    """

    def __init__(self, source: Source, reader: Reader, members: MemberReader) -> None:
        self._source, self._reader, self._members = source, reader, members
        self._in_archive = source.kind in ("tar", "zip")
        self._files: dict[str, File | Future[File]] = {}
        self._places: dict[str, Place] = {}
        self._links: dict[str, str] = {}
        self._next_hops: dict[str, str | None] = {}
        self._stamps = dict(source.folders)
        self._version_control: set[str] = set()
        self.backslashed: dict[str, str] = {}
        self._folders: set[str] = set()
        self._hazards: list[Hazard] = []
        self._dotted: set[bool] = set()
        self._apple_doubles: set[str] = set()

    def read(self, progress: Progress) -> None:
        """Take in every member, and set aside those whose paths collide."""
        size = 0
        with contextlib.closing(self._source.members()) as members:
            for member in members:
                size += member.size
                self._add(member)
                progress("Reading", size, 0)
        files_and_links = self._files.keys() | self._links.keys()
        for hazard in blocked_by_a_file([*files_and_links, *self._folders], files_and_links):
            self._hazards.append(hazard)
            self._forget(hazard.path)
        for path in self._folders & files_and_links:
            self._hazards.append(Hazard(path, "it is in the archive as a folder and as a file"))

    def build(self, name: str, store: Store, manifest_paths: Set[str] | None) -> Inventory:
        """Return the tree of the members that were read. `store` learns where their bytes are.

        `manifest_paths` are those that the manifest beside an archive lists.
        """
        files_and_links = self._files.keys() | self._links.keys()
        root, fault = "", None
        was_packed_flat = manifest_paths == self._files.keys()
        if self._in_archive and not was_packed_flat:
            content = files_and_links - self._apple_doubles
            root, fault = find_root(content, self._dotted, self._source.kind == "tar")
        for path in self._apple_doubles:
            if not path.startswith(root):  # such as __MACOSX/, which has no place in the tree
                self._forget(path)

        member_of = {path[len(root) :]: facts_of(f).path for path, f in self._files.items()}
        files = {path: self._moved(root + path, path) for path in member_of}
        folders = {
            path[len(root) :] for path in self._folders - files_and_links if path.startswith(root)
        }
        links = {path[len(root) :]: target for path, target in self._links.items()}
        symlinks = Symlinks(files, folders, links)
        linked, linked_folders, broken = symlinks.expand()
        sound = sorted(links.keys() - {hazard.path for hazard in broken})
        folders.update(linked_folders)
        for file in linked:
            files[file.path], member_of[file.path] = file, member_of[file.origin or ""]
        self._read_again(files, member_of, root)
        stamps = {
            path.removeprefix(root): s for path, s in self._stamps.items() if path.startswith(root)
        }
        files = {path: _with_mode(f, stamps[f.origin or path].mode) for path, f in files.items()}
        self.backslashed = {p.removeprefix(root): n for p, n in self.backslashed.items()}
        stamps.pop("", None)  # the root is the user's folder, and no part of the release
        store.stamps.update(stamps)
        for file in files.values():
            place = self._places[root + (file.origin or file.path)]
            if place is not None:
                store.places[file.path] = place

        hazards = {replace(h, path=h.path.removeprefix(root)) for h in self._hazards} | set(broken)
        return Inventory(
            files=tuple(files[path] for path in sorted(files)),
            empty_folders=_empty_folders(folders, files),
            hazards=tuple(sorted(hazards, key=lambda hazard: (hazard.path, hazard.reason))),
            kind=self._source.kind,
            name=name,
            download_size=self._source.download_size,
            layout_fault=fault,
            root=root.removesuffix("/") if self._in_archive else None,
            links=tuple(symlinks.as_link(path, self._next_hops[root + path]) for path in sound),
            version_control=tuple(self._version_control),
        )

    def _moved(self, key: str, path: str) -> File:
        """Take a file out of `_files`, and return its facts under its path in the tree."""
        return replace(facts_of(self._files.pop(key)), path=path)

    def _forget(self, path: str) -> None:
        """Leave a member out of the tree."""
        self._files.pop(path, None)
        self._links.pop(path, None)
        self._folders.discard(path)

    def _add(self, member: Member) -> None:
        """Record one member as a file, a folder, a link or a hazard."""
        path = normalise(member.name)
        if danger := danger_in(member.name, self._in_archive):
            self._hazards.append(Hazard(printable(member.name), danger, in_tree=False))
            return
        if self._source.kind == "directory" and version_control_of(path):
            self._version_control.add(path)
            return
        if "\\" in member.name and member.stamp.mode is not None:
            self.backslashed[path] = member.name
        self._stamps[path] = member.stamp
        if member.kind == "folder":
            if path:
                self._folders.add(path)
            return
        if member.kind == "special" or not path:
            reason = "it is a device, a pipe or a socket" if path else "it has no name"
            self._hazards.append(Hazard(path or ".", reason))
            return
        self._dotted.add(is_dotted(member.name))
        if path in self._files or path in self._links:  # the last one wins, as with tar
            self._hazards.append(Hazard(path, "it is in the archive more than once"))
        self._apple_doubles.discard(path)
        if member.kind == "file":
            if self._in_archive and has_apple_double_name(path):
                head, content = peek(member.content, HEAD)
                member = member._replace(content=content)
                if is_apple_double(path, head):
                    self._apple_doubles.add(path)
            self._links.pop(path, None)
            self._files[path], self._places[path] = self._members.start(path, member)
        else:
            self._add_link(path, member)

    def _add_link(self, path: str, member: Member) -> None:
        """Record a symlink, or a hard link, which shares the facts of an earlier member."""
        target = normalise(member.target)
        if member.kind == "symlink" or target in self._links:
            self._files.pop(path, None)
            self._links[path] = member.target if member.kind == "symlink" else self._links[target]
            self._next_hops[path] = member.next_hop
        elif target in self._files and not danger_in(member.target, in_archive=True):
            self._links.pop(path, None)
            self._files[path], self._stamps[path] = self._files[target], self._stamps[target]
            self._places[path] = self._places[target]
        else:
            reason = f"it is a hard link to {printable(member.target)}, which is no earlier member"
            self._hazards.append(Hazard(path, reason))

    def _read_again(self, files: dict[str, File], member_of: dict[str, str], root: str) -> None:
        """Read anew the files to which a link gives a name that asks for other facts.

        Only if there are any is the source read more than once.
        """
        wanted = defaultdict(list)
        for path, member_path in member_of.items():
            alias = root + path
            if alias == member_path:
                continue
            first_needs = self._reader.scan_needs(member_path)
            if not first_needs.gives_same_facts(self._reader.scan_needs(alias), files[path]):
                wanted[member_path].append(path)
        if not wanted:
            return
        with contextlib.closing(self._source.members()) as members:
            for member in members:
                paths = wanted.get(normalise(member.name)) if member.kind == "file" else None
                if paths:
                    aliases = [root + path for path in paths]
                    facts = self._members.read_as(aliases, member)
                    for path, new in zip(paths, facts, strict=True):
                        old = files[path]
                        new = replace(new, path=path, credential=old.credential)
                        files[path] = replace(new, link=old.link, origin=old.origin)
