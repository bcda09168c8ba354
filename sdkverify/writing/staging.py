"""Makes the bytes of a plan ready, in a temporary file, so that the result can be checked."""

import dataclasses
import functools
from typing import NamedTuple

from msgspec.structs import replace

from sdkverify.analysis.need import DLL_HOWS, Need
from sdkverify.analysis.versions import release_links
from sdkverify.base.buffers import sha256
from sdkverify.base.parallel import Progress, cores, thread_pool
from sdkverify.model import File
from sdkverify.planning.plan import Item, Origin, Plan
from sdkverify.rewrites import apply_rewrites, opened_to_rewrite
from sdkverify.rewrites.run_path import SetRunPath
from sdkverify.rocm.platforms import LINUX
from sdkverify.scan.facts import Reader
from sdkverify.scan.store import Spool, Store


class Staged(NamedTuple):
    """A plan whose files are as they will be written, and the store that gives their bytes."""

    plan: Plan
    store: Store

    def without_release_links(self) -> "Staged":
        """Return the same without the links that `deploy` added only to state a release."""
        plan = self.plan
        added = _only_for_release(plan) & plan.deployment.links if plan.deployment else set()
        links = tuple(link for link in plan.tree.links if link.path not in added)
        tree = dataclasses.replace(plan.tree, links=links)
        return self._replace(plan=plan.with_items(plan.items.values(), tree))

    def without_links(self) -> "Staged":
        """Return the same with a copy of each file in place of the links that lead to it.

        A loaded library's second name that only a string asks for is left out, and so is one that
        only states its release.
        """
        plan, copies = self.plan, []
        left_out = _second_names(plan)
        plan = dataclasses.replace(plan, left_out_names=left_out)
        unwanted = {need.found_as for need in left_out} | _only_for_release(plan)
        for path, file in plan.tree.aliases.items():
            if path not in unwanted:
                self.store.add_copy(path, self.store, file.path)
                copies.append(Item(replace(file, path=path), Origin(file)))
        empty = set(plan.tree.empty_folders)
        for path, folder in plan.tree.folder_aliases():
            self.store.stamps[path] = self.store.stamp(folder)
            if folder in empty:
                empty.add(path)
        tree = dataclasses.replace(plan.tree.without_links(), empty_folders=tuple(sorted(empty)))
        return self._replace(plan=plan.with_items([*plan.items.values(), *copies], tree))


class Staging:
    """Holds the bytes of the sources, the SDKs and the rewritten files, until it is closed."""

    def __init__(self, reader: Reader, progress: Progress, is_dry_run: bool) -> None:
        self._is_dry_run = is_dry_run
        self._spool = Spool()
        self._sdks: list[Store] = []
        self._reader = reader
        self._progress = progress
        self._examined: dict[tuple[int | None, str, str, bool], File] = {}

    def new_store(self) -> Store:
        """Return a store to scan a source into."""
        return Store(self._spool)

    def store_for_sdk(self) -> Store:
        """Return the store to scan the next --from into."""
        self._sdks.append(self.new_store())
        return self._sdks[-1]

    def close(self) -> None:
        self._spool.close()

    def stage(self, plan: Plan, source: Store) -> Staged:
        """Read what a plan takes from SDKs, carry out its rewrites, and scan the new bytes."""
        store = self.new_store()
        store.places.update(source.places)
        store.stamps.update(source.stamps)
        items = dict(plan.items)
        deployed = [item for item in items.values() if item.is_deployed]
        for item in deployed:
            assert item.origin.sdk is not None
            store.add_copy(item.file.path, self._sdks[item.origin.sdk], item.origin.file.path)
        deployed.sort(key=lambda item: -item.file.size)  # so that no core ends up alone
        with thread_pool(cores()) as pool:
            for file in pool.map(functools.partial(self._examine, store=store), deployed):
                items[file.path] = items[file.path]._replace(file=file)
        rewriting = [item for item in items.values() if item.rewrites]
        rewriting = [item if item.is_deployed else _with_digest(item, store) for item in rewriting]
        work = [
            (item.file, [each for each in item.rewrites if each not in self._foreseen(item)])
            for item in rewriting
        ]
        results = apply_rewrites(work, store, self._reader, self._progress)
        for item, result in zip(rewriting, results, strict=True):
            file, applied = result.file, result.applied
            file = replace(file, sha256=file.sha256 or sha256(store.read(file)))
            for rewrite in self._foreseen(item):
                with opened_to_rewrite(file, store) as old:
                    file, applied = rewrite.file_after(file, old), (*applied, rewrite)
            items[file.path] = item._replace(
                file=file,
                rewrites=applied,
                skipped=(*item.skipped, *result.skipped),
                saved=result.saved,
            )
        finished = map(self._with_rival_digest, items.values())
        has_modes = plan.tree.platform is LINUX
        return Staged(plan.with_items(_with_mode(i, store, has_modes) for i in finished), store)

    def _foreseen(self, item: Item) -> list[SetRunPath]:
        """Return the run path that a dry run need not set, since no check reads the new bytes."""
        is_searched = self._reader.scan_needs(item.file.path).has_content_rule
        if not self._is_dry_run or is_searched or item.file.error:
            return []
        return [each for each in item.rewrites if isinstance(each, SetRunPath)]

    def _with_rival_digest(self, item: Item) -> Item:
        """Return an item whose rival has a digest, unless its size already tells them apart."""
        rival = item.rival
        if not rival or rival.sdk is None or rival.file.size != item.origin.file.size:
            return item
        digest = sha256(self._sdks[rival.sdk].read(rival.file))
        return item._replace(rival=rival._replace(file=replace(rival.file, sha256=digest)))

    def _examine(self, item: Item, store: Store) -> File:
        """Read an SDK's file in full, under its new name. The SDK itself had only a quick scan.

        The archives of a split share most files, so each is read once.
        """
        path, origin = item.file.path, item.origin
        # A rewrite soon gives it other bytes, and hashing a library of all archs is slow.
        digests = self._reader.digests and (self._is_dry_run or not item.rewrites)
        key = origin.sdk, origin.file.path, path, digests
        if key not in self._examined:
            with store.open(replace(origin.file, path=path)) as buffer:
                reader = dataclasses.replace(self._reader, digests=digests)
                self._examined[key] = reader.read(path, buffer)
        return self._examined[key]


def _second_names(plan: Plan) -> dict[Need, bool]:
    """Return the needs for a second name that is a link and that nothing imports, each with
    whether the source itself had that link."""
    if not plan.tree.links:
        return {}
    graph, added = plan.analysis.graph, plan.deployment.links if plan.deployment else ()
    links = plan.tree.aliases.keys() - {need.found_as for need in graph.by(*DLL_HOWS)}
    return {n: n.found_as not in added for n in graph.second_names() if n.found_as in links}


def _only_for_release(plan: Plan) -> set[str]:
    """Return the links that state a runtime's release, and that nothing asks for."""
    links = release_links(plan.tree)
    return links.keys() - {need.found_as for need in plan.analysis.graph.needs} if links else set()


def _with_mode(item: Item, store: Store, has_modes: bool) -> Item:
    """Return an item with the mode of its origin, which a file that was read again has lost."""
    mode = store.stamp(item.file.path).mode if has_modes else None
    return item._replace(file=replace(item.file, mode=mode))


def _with_digest(item: Item, store: Store) -> Item:
    """Return an item whose origin has a digest, by which a later change to it is noticed."""
    digest = item.file.sha256 or sha256(store.read(item.file))
    origin = item.origin._replace(file=replace(item.origin.file, sha256=digest))
    return item._replace(file=replace(item.file, sha256=digest), origin=origin)
