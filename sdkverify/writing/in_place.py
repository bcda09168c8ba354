"""Changes the source itself, in an order that a rerun can finish from any point."""

import os
from collections.abc import Mapping

from sdkverify.base import disk, names
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.rocm.layout import is_licence, nested_prefix
from sdkverify.writing.destinations import Folder
from sdkverify.writing.output import Output


def deploy_in_place(output: Output, source: disk.StrPath, progress: Progress) -> None:
    """All files are copied under a temporary name before any gets its own. A DLL comes after its
    data and its licence, so that one which is there is complete."""
    root = disk.real_path(source)
    files = [output.sdk.tree.at(path) for path in reversed(output.plan.taken)]
    files.sort(key=lambda file: (file.module is not None, not is_licence(file.path)))
    with disk.failing_as(f"cannot write in {source} (run the deploy again to finish it)"):
        for path in output.plan.dropped.keys() - output.plan.deployment.taken.keys():
            disk.remove(disk.under(root, path[: path.index(disk.TEMP_SUFFIX)] + disk.TEMP_SUFFIX))
        for file in files:
            if os.path.lexists(disk.under(root, file.path)):  # a broken link, or a latecomer
                raise SdkVerifyError(
                    f"cannot add {file.path}: something of that name is in the way"
                )
        if not files:
            return
        with disk.staging(disk.under(root, "tree")) as temporary:
            Folder(temporary).write(Inventory(tuple(files)), output.store, progress)
            for file in files:
                os.makedirs(disk.under(root, file.folder), exist_ok=True)
                disk.replace(disk.under(temporary, file.path), disk.under(root, file.path))


def trim_in_place(output: Output, source: disk.StrPath) -> None:
    """Each rewritten file is replaced in one step.

    Indexes are rewritten before their shards go. A folder that goes as a whole is first renamed
    to a temporary name, which every trim drops, so no half-emptied folder is left behind.
    """
    root, before, after = disk.real_path(source), output.plan.before.tree, output.sdk.tree
    dropped = output.plan.dropped
    _require_links_intact(before, dropped)
    if prefix := nested_prefix(file.path for file in before.files):
        # Rules written for bin/ match nothing here, so a keep-list would delete the whole SDK.
        raise SdkVerifyError(f"{source} is the folder above an SDK; trim its {prefix} instead")
    gone = (
        before.folders - after.folders - {p for h in after.hazards for p in names.parents(h.path)}
    )
    behind_links = {file.path for file in before.files if file.link not in (None, file.path)}

    for file in (after.at(each.path) for each in output.rewritten):
        if file.path not in behind_links:
            with disk.failing_as(f"cannot rewrite {file.path}"):
                disk.write_atomically(disk.under(root, file.path), output.store.read(file))
    links = {file.link for file in before.files}
    for path in sorted(gone.union(dropped) - behind_links):
        if gone.isdisjoint(names.parents(path)) and links.isdisjoint(names.parents(path)):
            with disk.failing_as(f"cannot remove {path} (run the trim again to finish it)"):
                place = disk.under(root, path)
                if path in gone:
                    doomed = disk.temporary_name(place)
                    disk.replace(place, doomed)
                    place = doomed
                disk.remove(place)


def _require_links_intact(tree: Inventory, dropped: Mapping[str, str]) -> None:
    """In place, links stay links. So a link and its target cannot go separate ways, and no link
    can go while another, which may lead through it, stays."""
    linked = [file for file in tree.files if file.link]
    kept = {file.link for file in linked if file.path not in dropped}
    if not kept:
        return
    for file in linked:
        if file.link not in kept or (file.path in dropped) != (file.origin in dropped):
            raise SdkVerifyError(
                f"{file.path} is {file.origin}, through the link {file.link}, and this trim could "
                "break a link that stays; use --out, which copies the files behind links"
            )
