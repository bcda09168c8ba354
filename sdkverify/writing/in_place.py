"""The targets that change the source itself, in an order that a rerun can finish from any point."""

import functools
import os
from collections.abc import Sequence

from sdkverify.base import disk, names
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.planning.plan import Plan
from sdkverify.rocm.layout import is_licence, nested_prefix
from sdkverify.scan.sources.directory import directory_members
from sdkverify.writing.destinations import Folder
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
        guard.require_unreserved(self.root, Inventory(tuple(files)))
        for file in files:
            guard.require_writable(self.on_disk(file.path))
        with disk.failing_as(f"cannot write in {self.source} (run the deploy again to finish it)"):
            for path, item in plan.dropped.items():
                if not item.is_deployed:  # so it lies in what an interrupted run left
                    leftover = path.partition(disk.TEMP_SUFFIX)[0] + disk.TEMP_SUFFIX
                    disk.remove(self.on_disk(leftover))
            if not files:
                return
            with disk.staging(self.on_disk("tree")) as temporary:
                Folder(temporary).write(Inventory(tuple(files)), store, progress)
                for file in files:
                    os.makedirs(self.on_disk(file.folder), exist_ok=True)
                    guard.require_writable(self.on_disk(file.path))  # copying took a while
                    disk.replace(disk.under(temporary, file.path), self.on_disk(file.path))


class TrimInPlace(InPlace):
    """Rewrites and removes files of the source. Its links stay links."""

    def publish(self, outputs: Sequence[Staged], guard: Guard, progress: Progress) -> None:
        """Replace each rewritten file in one step, and only then remove any, so that no index
        names a shard that is gone."""
        ((plan, store),) = outputs
        _require_links_intact(plan)
        if prefix := nested_prefix(file.path for file in plan.untrimmed.tree.files):
            # Rules written for bin/ match nothing here, so a keep-list would delete the whole SDK.
            raise SdkVerifyError(
                f"{self.source} is the folder above an SDK; trim its {prefix} instead"
            )
        links = _links(plan)
        behind_links = {path for path, link in links.items() if link != path}
        rewritten = [i for p, i in plan.items.items() if i.rewrites and p not in behind_links]
        with_hazards = {folder for h in plan.tree.hazards for folder in names.parents(h.path)}
        folders = plan.untrimmed.tree.folders - plan.tree.folders - with_hazards
        going = {*folders, *plan.dropped} - behind_links
        covering = {*folders, *links.values()}  # whatever is below one of these goes with it
        outermost = sorted(path for path in going if covering.isdisjoint(names.parents(path)))

        for item in rewritten:
            guard.require_unchanged(self.on_disk(item.file.path), item.origin.file)
        for folder in folders.intersection(outermost).difference(links.values()):
            self._require_nothing_new(folder, going | covering)
        for item in rewritten:
            place = self.on_disk(item.file.path)
            with disk.failing_as(f"cannot rewrite {item.file.path}"):
                disk.write_atomically(
                    place,
                    store.read(item.file),
                    functools.partial(guard.require_unchanged, place, item.origin.file),
                )
        for path in outermost:
            with disk.failing_as(f"cannot remove {path} (run the trim again to finish it)"):
                if path in folders:
                    disk.remove_at_once(self.on_disk(path))
                else:
                    disk.remove(self.on_disk(path))

    def _require_nothing_new(self, folder: str, known: set[str]) -> None:
        """Refuse to remove a folder that has gained a file since it was read."""
        for member in directory_members(self.on_disk(folder), lambda path: False):
            if (path := f"{folder}/{member.name}") not in known:
                raise SdkVerifyError(f"{path} appeared after the source was read; trim again")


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
    for path, link in links.items() if kept else ():
        target = (plan.items.get(path) or plan.dropped[path]).origin.file.origin
        if link not in kept or (path in plan.dropped) != (target in plan.dropped):
            raise SdkVerifyError(
                f"{path} is {target}, through the link {link}, and this trim could break a link "
                "that stays; use --out, which copies the files behind links"
            )
