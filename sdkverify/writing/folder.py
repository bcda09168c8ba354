"""Writes a planned trim by deleting from the source."""

from sdkverify.base import disk, names
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.rocm.layout import nested_prefix
from sdkverify.writing.plan import TrimPlan


def write_in_place(plan: TrimPlan, source: disk.StrPath) -> None:
    """Delete from the source, in an order that a rerun can finish from any point.

    Indexes are rewritten before their shards go. A folder that goes as a whole is first renamed
    to a temporary name, which every trim drops, so no half-emptied folder is left behind.
    """
    root, before, after = disk.real_path(source), plan.before.own, plan.after.own
    dropped = plan.before.selection.dropped
    _require_links_intact(before, dropped)
    if prefix := nested_prefix(file.path for file in before.files):
        # Rules written for bin/ match nothing here, so a keep-list would delete the whole SDK.
        raise SdkVerifyError(f"{source} is the folder above an SDK; trim its {prefix} instead")
    gone = (
        before.folders - after.folders - {p for h in after.hazards for p in names.parents(h.path)}
    )
    behind_links = {file.path for file in before.files if file.link not in (None, file.path)}

    for file in after.files:
        if file.path in plan.after.rewritten and file.path not in behind_links:
            with disk.failing_as(f"cannot rewrite {file.path}"):
                disk.write_atomically(disk.under(root, file.path), b"".join(plan.store.read(file)))
    links = {file.link for file in before.files}
    for path in sorted(gone.union(dropped) - behind_links):
        if gone.isdisjoint(names.parents(path)) and links.isdisjoint(names.parents(path)):
            with disk.failing_as(f"cannot remove {path} (run the trim again to finish it)"):
                place = disk.under(root, path)
                if path in gone:
                    disk.replace(place, place := disk.temporary_name(place))
                disk.remove(place)


def _require_links_intact(tree: Inventory, dropped: dict[str, str]) -> None:
    """In place, links stay links. So a link and its target cannot go separate ways, and no link
    can go while another, which may lead through it, stays."""
    linked = [file for file in tree.files if file.link]
    kept = {file.link for file in linked if file.path not in dropped}
    for file in linked if kept else ():
        if file.link not in kept or (file.path in dropped) != (file.origin in dropped):
            raise SdkVerifyError(
                f"{file.path} is {file.origin}, through the link {file.link}, and this trim could "
                "break a link that stays; use --out, which copies the files behind links"
            )
