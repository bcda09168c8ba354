"""Carries out a plan as far as the temporary folder, so that its result can be checked."""

import dataclasses
import functools
from collections import Counter
from dataclasses import dataclass

from sdkverify.analysis import Analysis
from sdkverify.base.parallel import Progress, cores, run_in_order
from sdkverify.model import File
from sdkverify.results import Added, Rewritten, Step
from sdkverify.scan import Reader, Store
from sdkverify.writing.deploying import Taken
from sdkverify.writing.plan import Plan, step_of
from sdkverify.writing.rewrites import apply_rewrites
from sdkverify.writing.rewrites.index import CutIndex


@dataclass(frozen=True)
class Output:
    """The tree as it will be written. `store` gives the bytes of each of its files."""

    plan: Plan
    sdk: Analysis
    store: Store
    rewritten: tuple[Rewritten, ...]
    saved: dict[Step, int]

    @property
    def added(self) -> tuple[Added, ...]:
        return tuple(
            Added(
                path, taken.file.path, self.sdk.tree.at(path).size, tuple(sorted(taken.needed_by))
            )
            for path, taken in sorted(self.plan.taken.items())
        )

    @property
    def dropped_bytes(self) -> int:
        return sum(file.size for file in self.plan.ruled(self.plan.dropped))


class Workshop:
    """Holds the bytes of the source and of the SDKs. An SDK is only skimmed when it is scanned, so
    `reader` reads what is taken from it once more, in full."""

    def __init__(self, reader: Reader, progress: Progress) -> None:
        self.source = Store()
        self._supplies: list[Store] = []
        self._reader, self._progress = dataclasses.replace(reader, skim=None), progress
        self._examined: dict[tuple[int, str, str], File] = {}

    def store_for_sdk(self) -> Store:
        """Ask for one for each --from, in order."""
        self._supplies.append(Store(self.source.spool))
        return self._supplies[-1]

    def close(self) -> None:
        self.source.close()

    def carry_out(self, plan: Plan) -> Output:
        store = Store(self.source.spool)
        store.places.update(self.source.places)
        files = {file.path: file for file in plan.tree.files}
        for path, taken in plan.taken.items():
            store.places[path] = self._supplies[taken.sdk].places[taken.file.path]
        jobs = (functools.partial(self._examine, *item) for item in plan.taken.items())
        files |= {file.path: file for file in run_in_order(jobs, cores())}

        saved = Counter[Step]()
        for dropped in plan.ruled(plan.dropped):
            saved[step_of(dropped.rule)] += dropped.size
        work = [(files[p], rewrite) for p, rewrite in plan.rewrites.items() if p in files]
        outcomes = apply_rewrites(
            [job for job in work if not job[0].error], store, self._reader, self._progress
        )
        rewritten, unshrunk = [], dict(plan.unshrunk)
        for path, (new, outcome) in sorted(outcomes.items()):
            unshrunk[path] = (*unshrunk.get(path, ()), *outcome.skipped)
            if outcome.new is not None:
                rewritten.append(Rewritten(path, files[path].size, new.size))
                saved.update(outcome.saved)
                files[path] = new
        cut = tuple(path for path in outcomes if isinstance(plan.rewrites[path], CutIndex))
        sdk = plan.before.with_tree(plan.tree.with_files(files.values()))
        sdk.untrimmed, sdk.rewritten, sdk.unshrunk = plan.before, cut, unshrunk
        return Output(plan, sdk, store, tuple(rewritten), dict(saved))

    def _examine(self, path: str, taken: Taken) -> File:
        """The archives of a split share most files, so each is read once."""
        key = taken.sdk, taken.file.path, path
        if key not in self._examined:
            with self._supplies[taken.sdk].open(taken.file) as buffer:
                self._examined[key] = self._reader.read(path, self._reader.scan_needs(path), buffer)
        return self._examined[key]
