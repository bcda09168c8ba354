"""The targets that change the source itself, in an order that a rerun can finish from any point."""

import functools
import os
from collections.abc import Sequence

from sdkverify.base import disk, names
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.planning.plan import Item, Plan
from sdkverify.rocm.layout import is_licence, nested_prefix
from sdkverify.scan.sources.directory import directory_members
from sdkverify.scan.store import Store
from sdkverify.writing.destinations.folder import Folder
from sdkverify.writing.destinations.stamps import Stamps
from sdkverify.writing.guard import Guard
from sdkverify.writing.staging import Staged
from sdkverify.writing.targets import Target


class InPlace(Target):
    """A source folder that is its own target."""

    def __init__(self, source: disk.StrPath) -> None:
        if os.path.isfile(disk.long_path(source)):
            raise SdkVerifyError(f"{source} is not a directory, so it cannot be changed in place")
        self.source, self.root = source, disk.real_path(source)

    def on_disk(self, path: str) -> str:
        return disk.under(self.root, path)


class DeployInPlace(InPlace):
    """Adds files to the source, and changes none that it has."""

    only_adds = True

    def publish(self, outputs: Sequence[Staged], guard: Guard, progress: Progress) -> None:
        """Copy all files under a temporary name, and then give each its own.

        A DLL comes after its data, its licence and its imports, so one that is there is complete.
        """
        ((plan, store),) = outputs
        files = [item.file for item in reversed(list(plan.items.values())) if item.is_deployed]
        files.sort(key=lambda file: (file.module is not None, not is_licence(file.path)))
        added = Inventory(tuple(files))
        guard.require_unreserved(self.root, added)
        for file in files:
            guard.require_writable(self.on_disk(file.path))
        with disk.failing_as(f"cannot write in {self.source} (run the deploy again to finish it)"):
            for leftover in filter(None, map(disk.leftover_of, plan.dropped)):
                disk.remove(self.on_disk(leftover))
            if not files:
                return
            new_folders = [path for path in added.folders if not os.path.isdir(self.on_disk(path))]
            with disk.staging(self.on_disk("tree")) as temporary:
                Folder(temporary).write(added, store, progress)
                for file in files:
                    os.makedirs(self.on_disk(file.folder), exist_ok=True)
                    guard.require_writable(self.on_disk(file.path))  # copying took a while
                    disk.replace(disk.under(temporary, file.path), self.on_disk(file.path))
            stamps = Stamps(added, store)
            for folder in new_folders:
                stamps.apply(folder, self.on_disk(folder), None)


class TrimInPlace(InPlace):
    """Rewrites and removes files of the source. Its links stay links."""

    def prepare(self, staged: Staged) -> Staged:
        """Refuse the folder above an SDK, in which a keep-list for bin/ would keep nothing."""
        if prefix := nested_prefix(file.path for file in staged.plan.untrimmed.tree.files):
            raise SdkVerifyError(
                f"{self.source} is the folder above an SDK; trim its {prefix} instead"
            )
        return staged

    def publish(self, outputs: Sequence[Staged], guard: Guard, progress: Progress) -> None:
        """Replace each rewritten file in one step, and only then remove any, so that no index
        names a shard that is gone."""
        ((plan, store),) = outputs
        _require_links_intact(plan)
        guard.require_inputs_stay(self.root, plan.dropped)
        # What is reached through a link changes with the file that it leads to.
        rewritten = [i for i in plan.items.values() if i.rewrites and not i.origin.file.link]
        folders, files = _removals(plan)
        for item in rewritten:
            guard.require_unchanged(self.on_disk(item.file.path), item.origin.file)
        self._require_nothing_new(folders, _going(plan))

        stamps = Stamps(plan.tree, store)
        for item in rewritten:
            self._rewrite(item, store, stamps, guard)
        links = _dropped_links(plan)
        for path in (*links, *sorted((folders | files).difference(links))):
            remove = disk.remove_at_once if path in folders else disk.remove
            with disk.failing_as(f"cannot remove {path} (run the trim again to finish it)"):
                remove(self.on_disk(path))

    def _rewrite(self, item: Item, store: Store, stamps: Stamps, guard: Guard) -> None:
        """Give a file its new bytes, unless it changes while they are being written."""
        place = self.on_disk(item.file.path)
        last_look = functools.partial(guard.require_unchanged, place, item.origin.file)
        with disk.failing_as(f"cannot rewrite {item.file.path}"):
            disk.write_atomically(place, store.read(item.file), last_look)
            stamps.apply(item.file.path, place, None)

    def _require_nothing_new(self, folders: set[str], known: set[str]) -> None:
        """Refuse to remove a folder that has gained a file since it was read."""
        for folder in sorted(folders):
            for member in directory_members(self.on_disk(folder), lambda path: False):
                if (path := f"{folder}/{member.name}") not in known:
                    raise SdkVerifyError(f"{path} appeared after the source was read; trim again")


def _going(plan: Plan) -> set[str]:
    """Return the dropped files, and the folders in which nothing stays."""
    unread = (*(hazard.path for hazard in plan.tree.hazards), *plan.version_control)
    staying = {folder for path in unread for folder in names.parents(path)}
    return {*plan.dropped, *(plan.untrimmed.tree.folders - plan.tree.folders - staying)}


def _removals(plan: Plan) -> tuple[set[str], set[str]]:
    """Return the folders to remove whole, and the files and links to remove one by one.

    Neither has what lies in one of those folders, or behind a link.
    """
    going, links = _going(plan), set(_links(plan).values())
    covering = going | links
    outermost = {path for path in going if covering.isdisjoint(names.parents(path))}
    folders = outermost.intersection(plan.untrimmed.tree.folders) - links
    return folders, outermost - folders


def _dropped_links(plan: Plan) -> list[str]:
    """Return the Linux links that go, each before those that it leads through.

    They go before any file does, so that a run which is cut short strands none.
    """
    tree = plan.untrimmed.tree
    links = sorted(link.path for link in tree.links if link.path in plan.dropped)
    return sorted(links, key=lambda path: -len(tree.links_along(path)))


def _links(plan: Plan) -> dict[str, str]:
    """Return the source's files that are reached through a symlink, each with that link's path."""
    scanned = (item.origin.file for item in (*plan.items.values(), *plan.dropped.values()))
    return {file.path: file.link for file in scanned if file.link}


def _require_links_intact(plan: Plan) -> None:
    """Refuse a trim that could break a link that stays.

    A link and its target cannot go separate ways, and no link can go while another, which may lead
    through it, stays.
    """
    links = _links(plan)
    kept = {link for path, link in links.items() if path in plan.items}
    if not kept:
        return
    for path, link in links.items():
        target = (plan.items.get(path) or plan.dropped[path]).origin.file.origin
        if link not in kept or _fate(plan, path) != _fate(plan, target):
            raise SdkVerifyError(
                f"{path} is {target}, through the link {link}, and this trim could break a link "
                "that stays; use --out, which copies the files behind links"
            )


def _fate(plan: Plan, path: str | None) -> str | None:
    """Return "dropped", the digest of a rewritten file's new bytes, or "unchanged"."""
    if path in plan.dropped:
        return "dropped"
    item = plan.items.get(path or "")
    return item.file.sha256 if item and item.rewrites else "unchanged"
