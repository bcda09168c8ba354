"""Makes the bytes of a plan ready, in a temporary file, so that the result can be checked."""

import dataclasses
import functools
from typing import NamedTuple

from msgspec.structs import replace

from sdkverify.base.buffers import sha256
from sdkverify.base.parallel import Progress, cores, run_in_order
from sdkverify.model import File
from sdkverify.planning.plan import Item, Origin, Plan
from sdkverify.rewrites import apply_rewrites
from sdkverify.scan import Reader, Store


class Staged(NamedTuple):
    """A plan whose files are as they will be written, and the store that gives their bytes."""

    plan: Plan
    store: Store

    def without_links(self) -> "Staged":
        """Return the same with a copy of each file in place of the links that lead to it."""
        plan, copies = self.plan, []
        for path, file in plan.tree.aliases.items():
            self.store.places[path] = self.store.places[file.path]
            copies.append(Item(replace(file, path=path), Origin(file)))
        tree = dataclasses.replace(plan.tree, links=())
        return self._replace(plan=plan.with_items([*plan.items.values(), *copies], tree))


class Staging:
    """Holds the bytes of the source, of the SDKs and of the rewritten files, until it is closed."""

    def __init__(self, reader: Reader, progress: Progress) -> None:
        self.source = Store()
        self._sdks: list[Store] = []
        self._reader, self._progress = dataclasses.replace(reader, skim=None), progress
        self._examined: dict[tuple[int | None, str, str], File] = {}

    def store_for_sdk(self) -> Store:
        """Return the store to scan the next --from into."""
        self._sdks.append(Store(self.source.spool))
        return self._sdks[-1]

    def close(self) -> None:
        self.source.close()

    def stage(self, plan: Plan) -> Staged:
        """Read what a plan takes from SDKs, carry out its rewrites, and scan the new bytes."""
        store = Store(self.source.spool)
        store.places.update(self.source.places)
        items = dict(plan.items)
        skimmed = list(filter(self._was_skimmed, items.values()))
        for item in skimmed:
            store.places[item.file.path] = self._store_of(item).places[item.origin.file.path]
        jobs = (functools.partial(self._examine, item) for item in skimmed)
        for item, file in zip(skimmed, run_in_order(jobs, cores()), strict=True):
            items[file.path] = item._replace(file=file)
        rewriting = [self._with_digest(item) for item in items.values() if item.rewrites]
        work = [(item.file, item.rewrites) for item in rewriting]
        results = apply_rewrites(work, store, self._reader, self._progress)
        for item, result in zip(rewriting, results, strict=True):
            items[item.file.path] = item._replace(
                file=result.file,
                rewrites=result.applied,
                skipped=(*item.skipped, *result.skipped),
                saved=result.saved,
            )
        return Staged(plan.with_items(items.values()), store)

    def _was_skimmed(self, item: Item) -> bool:
        """Say whether a file is an SDK's, or one that a rule drops and a link brought back."""
        lacks_digest = self._reader.digests and not item.file.sha256
        return item.is_deployed or (item.why.rule is not None and lacks_digest)

    def _store_of(self, item: Item) -> Store:
        return self.source if item.origin.sdk is None else self._sdks[item.origin.sdk]

    def _examine(self, item: Item) -> File:
        """Read a file in full that was only skimmed.

        The archives of a split share most files, so each is read once.
        """
        path, origin = item.file.path, item.origin
        key = origin.sdk, origin.file.path, path
        if key not in self._examined:
            with self._store_of(item).open(origin.file) as buffer:
                self._examined[key] = self._reader.read(path, self._reader.scan_needs(path), buffer)
        return self._examined[key]

    def _with_digest(self, item: Item) -> Item:
        """Return an item whose origin has a digest, by which a later change to it is noticed."""
        digest = item.file.sha256 or sha256(self._store_of(item).read(item.origin.file))
        origin = item.origin._replace(file=replace(item.origin.file, sha256=digest))
        return item._replace(file=replace(item.file, sha256=digest), origin=origin)
