"""Writes a planned trim: into a new folder, or by deleting from the source."""

import hashlib
import os
from collections.abc import Iterator

from sdkverify.base import disk, names
from sdkverify.base.buffers import tapped
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.rocm.layout import nested_prefix
from sdkverify.scan import changed, scan
from sdkverify.writing.plan import TrimPlan


def _content(tree: Inventory) -> object:
    return [(f.path, f.sha256, f.link) for f in tree.files], tree.empty_folders, tree.hazards


def write_copy(plan: TrimPlan, out: disk.StrPath, progress: Progress) -> None:
    """Build the result under a temporary name, then give it the name `out`."""
    tree, target = plan.after.own, disk.real_path(out)
    with disk.failing_as(f"cannot write {out}"):
        if os.path.lexists(target) and (not os.path.isdir(target) or os.listdir(target)):
            wanted = Inventory(tree.files, tree.empty_folders)
            if os.path.isdir(target) and _content(scan(target, digests=True)) == _content(wanted):
                return
            raise SdkVerifyError(
                f"{out} exists and holds something else; remove it or pick another"
            )
        # An empty folder may be a mount point or someone's current one, so it is filled instead.
        fill = os.path.isdir(target)
        with disk.staging(disk.under(target, "tree") if fill else target) as temporary:
            for folder in ("", *sorted(tree.folders)):
                os.makedirs(disk.under(temporary, folder), exist_ok=True)
            done = 0
            for file in tree.files:
                mode = 0o777 if file.is_program else 0o666
                with disk.failing_as(f"cannot write {file.path} in {out}"):
                    disk.write_new(disk.under(temporary, file.path), _checked(plan, file), mode)
                progress("Copying", done := done + file.size, tree.size)
            if not fill:
                disk.replace(temporary, target)
            for name in os.listdir(temporary) if fill else ():
                disk.replace(disk.under(temporary, name), disk.under(target, name))


def _checked(plan: TrimPlan, file: File) -> Iterator[bytes]:
    digest = hashlib.sha256()
    yield from tapped(plan.store.read(file), digest.update)
    if digest.hexdigest() != file.sha256:
        raise changed(file.path)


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
