"""A tree as a folder, which is built under a temporary name."""

import contextlib
import hashlib
import os
from collections.abc import Iterator

from sdkverify.base import disk
from sdkverify.base.buffers import tapped
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.scan.sources.directory import directory_members
from sdkverify.scan.store import Store, changed
from sdkverify.writing.destinations.stamps import Stamps
from sdkverify.writing.guard import Guard


class Folder:
    """Writes a tree to `out`, which may be new, empty, or hold what this same write left, finished
    or not. Nothing in it is ever overwritten. With `links`, hard links stay so."""

    def __init__(self, out: disk.StrPath, guard: Guard | None = None, links: bool = True) -> None:
        self._links = links
        self._out, self._target, self._guard = out, disk.real_path(out), guard or Guard()

    def write(self, tree: Inventory, store: Store, progress: Progress) -> None:
        """Copy every file, checking it against its digest, and then give the folder its name."""
        self._guard.require_unreserved(self._out, tree)
        stamps = Stamps(tree, store)
        with disk.failing_as(f"cannot write {self._out}"):
            if os.path.lexists(self._target):
                self._fill(tree, store, stamps, progress)
            else:
                with disk.staging(self._target) as temporary:
                    self._build(temporary, tree, store, stamps, progress)
                    stamps.apply("", temporary, None)
                    disk.replace(temporary, self._target)
            # Folders come last: a read-only one can be neither filled nor moved.
            for folder in sorted(tree.folders, reverse=True):
                stamps.apply(folder, disk.under(self._target, folder), stamps.folder_mode(folder))

    def _fill(self, tree: Inventory, store: Store, stamps: Stamps, progress: Progress) -> None:
        """Move the tree's top-level entries one by one into a folder that exists.

        It may be a mount point or someone's current folder, so it is not replaced.
        """
        target = self._target
        names = set(os.listdir(target)) if os.path.isdir(target) else None
        leftovers = {name for name in names or () if _is_leftover(target, name)}
        present = (names or set()) - leftovers
        if names is None or not _holds_only(target, leftovers, _part(tree, present)):
            raise SdkVerifyError(
                f"{self._out} exists and holds something else; remove it or pick another"
            )
        for name in leftovers:
            # Renamed first, so that a run which is still writing there fails instead of going on.
            with disk.staging(disk.under(target, name)) as doomed:
                disk.replace(disk.under(target, name), doomed)
        missing = set(map(_top, tree.folders | tree.paths)) - present
        _stamp_files(target, _part(tree, present), stamps)
        if not missing:
            return
        with disk.staging(disk.under(target, "tree")) as temporary, contextlib.ExitStack() as undo:
            self._build(temporary, _part(tree, missing), store, stamps, progress)
            for name in sorted(missing):
                built, final = disk.under(temporary, name), disk.under(target, name)
                self._guard.require_writable(final)
                undo.callback(_move_back, final, built)
                disk.replace(built, final)
            undo.pop_all()

    def _build(
        self, root: str, tree: Inventory, store: Store, stamps: Stamps, progress: Progress
    ) -> None:
        for folder in ("", *sorted(tree.folders)):
            mode = stamps.folder_mode(folder)
            os.makedirs(disk.under(root, folder), 0o777 if mode is None else mode | 0o700, True)
        done = 0
        first: dict[object, str] = {}
        for file in tree.files:
            place = disk.under(root, file.path)
            original = first.setdefault((stamps.inode(file.path), file.sha256), place)
            if original == place or not self._links or not _hard_link(original, place):
                usual = 0o777 if file.is_program else 0o666
                mode = usual if file.mode is None else 0o600  # until it is whole
                with disk.failing_as(f"cannot write {file.path} in {self._out}"):
                    disk.write_new(place, _checked(store, file), mode)
            done += file.size
            progress("Copying", done, tree.size)
        for link in tree.links:
            failure = f"cannot make the symlink {link.path} (package.links = false writes copies)"
            with disk.failing_as(failure):
                target = link.target.replace("/", os.sep)
                os.symlink(target, disk.under(root, link.path), tree.has_folder(link.path))
        _stamp_files(root, tree, stamps)


def _hard_link(original: str, place: str) -> bool:
    """Give a file a second name, and say whether the file system could."""
    try:
        os.link(original, place)
    except OSError:
        return False
    return True


def _stamp_files(root: str, tree: Inventory, stamps: Stamps) -> None:
    """Give the files and the links of a tree on disk their modes and their dates."""
    for file in tree.files:
        mode = None if file.mode is None else file.written_mode
        stamps.apply(file.path, disk.under(root, file.path), mode)
    for link in tree.links:
        stamps.apply(link.path, disk.under(root, link.path), None)


def _top(path: str) -> str:
    return path.partition("/")[0]


def _part(tree: Inventory, tops: set[str]) -> Inventory:
    """Return the part of a tree that lies under these top-level names."""
    return tree.without(lambda path: _top(path) not in tops)


def _is_leftover(folder: str, name: str) -> bool:
    return bool(disk.leftover_of(name)) and os.path.isdir(disk.under(folder, name))


def _holds_only(root: str, leftovers: set[str], tree: Inventory) -> bool:
    """Say whether the folder is exactly the tree, but for the leftovers."""
    files, folders = {file.path: file for file in tree.files}, set(tree.empty_folders)
    links = {link.path: link.target for link in tree.links}
    for member in directory_members(root, leftovers.__contains__):
        if member.kind == "folder" and member.name in folders:
            folders.remove(member.name)
        elif member.kind == "symlink" and member.name in links:
            target = os.readlink(disk.under(root, member.name)).replace(os.sep, "/")
            if target != links.pop(member.name):
                return False
        elif member.location and member.name in files:
            if disk.sha256_of(member.location, member.name) != files.pop(member.name).sha256:
                return False
        else:
            return False
    return not files and not folders and not links


def _move_back(final: str, built: str) -> None:
    if not os.path.lexists(built):
        disk.replace(final, built)


def _checked(store: Store, file: File) -> Iterator[bytes]:
    """Yield a file's bytes, and raise at their end if they are not the ones that were checked."""
    digest = hashlib.sha256()
    yield from tapped(store.read(file), digest.update)
    if digest.hexdigest() != file.sha256:
        raise changed(file.path)
