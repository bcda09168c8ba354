"""From a command's arguments to rules and a scanned tree."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.release import analyse_over
from sdkverify.base import disk
from sdkverify.base.globs import Glob, Globs
from sdkverify.base.parallel import Progress
from sdkverify.checks import CHECKS, Review
from sdkverify.errors import SdkVerifyError
from sdkverify.policy.rules import Archs, Deploy, Rules, Types
from sdkverify.results import Run
from sdkverify.rocm.archs import parse_archs
from sdkverify.rocm.gemm import parse_types
from sdkverify.scan import scan
from sdkverify.scan.binaries import Depth
from sdkverify.scan.facts import Reader
from sdkverify.scan.store import Store

if TYPE_CHECKING:  # their imports would slow every start
    from sdkverify.probing import Runners
    from sdkverify.writing.targets import Target

Words = str | Iterable[str]
Paths = disk.StrPath | Iterable[disk.StrPath]


def make_rules(rules: Paths | None, archs: Words | None = None, external: Words = ()) -> Rules:
    """Return the rules files, if any, each laid over the one before, with these flags on top."""
    loaded = Rules()
    if files := listed(() if rules is None else rules):
        from sdkverify.policy.file import load_rules  # its imports would slow every start

        loaded = load_rules(files, CHECKS)
    package = loaded.package
    with as_usage_error():
        dlls = replace(loaded.dlls, external=extended(loaded.dlls.external, external))
        if archs is not None:
            # A tag in the rules describes the rules' archs.
            package = replace(package, archs=Archs(parse_archs(archs)), arch_tag="")
            if not package.archs:
                raise ValueError("the list of archs is empty; is a variable unset?")
    return replace(loaded, package=package, dlls=dlls)


def with_trim_flags(
    rules: Rules, shrink: bool, assume_zstd: bool, gemm: Words | None, add: Words = ()
) -> Rules:
    """Return the rules with the flags of the commands that write."""
    shrink = shrink or rules.trim.shrink
    with as_usage_error():
        trim = replace(
            rules.trim,
            shrink=shrink,
            assume_zstd=assume_zstd or rules.trim.assume_zstd,
            drop_other_archs=rules.trim.drop_other_archs or (shrink and bool(rules.package.archs)),
            gemm=rules.trim.gemm if gemm is None else Types(parse_types(gemm)),
        )
        return replace(rules, trim=trim, deploy=Deploy(extended(rules.deploy.add, add)))


def extended(globs: Globs, more: Words) -> Globs:
    """Return the patterns with one more, or several."""
    return Globs((*globs, *map(Glob, [more] if isinstance(more, str) else more)))


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    """Turn the ValueError of a wrong argument into the error on which a command exits 2."""
    try:
        yield
    except ValueError as error:
        raise SdkVerifyError(str(error)) from None


def listed(paths: Paths) -> list[disk.StrPath]:
    """Return an argument that is one path, or several, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def reader_for(rules: Rules, depth: Depth = Depth.QUICK, digests: bool = False) -> Reader:
    """Return a reader that also gathers the facts which these rules ask about."""
    return Reader(digests, rules.content, depth, rules.dlls.signed)


def analyse(
    source: disk.StrPath,
    rules: Rules,
    progress: Progress,
    reader: Reader | None = None,
    *,
    with_: Paths = (),
    skip: Callable[[str], bool] = lambda path: False,
    store: Store | None = None,
    retain: Callable[[str], bool] = lambda path: True,
    store_companions: bool = False,
) -> Analysis:
    """Scan a source and its companions. `skip`, `store` and `retain` are those of `scan`."""
    others, reader = listed(with_), reader or reader_for(rules)
    if others:  # where they share a path, the digests say whether that matters
        reader = dataclasses.replace(reader, digests=True)
    # The last to be scanned is the one that the store remembers.
    shared = store if store_companions else None
    read = functools.partial(scan, reader=reader, platform=rules.platform, progress=progress)
    companions = [read(other, store=shared) for other in others[::-1]]
    own = read(source, skip=skip, store=store, retain=retain)
    return analyse_over(own, rules, companions[::-1])


def find_runner(run: bool, runner: str | None) -> "Runners | None":
    """Return the Pythons that --run may use. Ask before the scan, so a wrong one costs no time."""
    if not run:
        if runner is not None:
            raise SdkVerifyError("--runner is for --run, which was not given")
        return None
    from sdkverify import probing

    return probing.Runners(runner)


def probe(
    review: Review, where: Store | str, runners: "Runners", progress: Progress
) -> tuple[Run, ...]:
    """Run the probes on a review's tree, and check their answers.

    Its files are in a folder, or are unpacked from a store.
    """
    from sdkverify.probing import run_probes
    from sdkverify.writing.destinations.folder import Folder

    analysis = review.analysis
    runner = runners.of(analysis.tree.platform)
    with contextlib.ExitStack() as stack:
        if isinstance(where, Store):
            folder = os.path.join(stack.enter_context(disk.temporary_folder()), "tree")
            # What could not be read has no digest to copy it by, and is a finding already.
            tree = analysis.inventory.with_files(file for file in analysis.files if file.sha256)
            Folder(folder).write(tree, where, progress)
            where = folder
        runs = run_probes(analysis, where, runner, progress, review.errors)
    review.check("runs", runs)
    return runs


def folder_target(
    source: disk.StrPath,
    out: disk.StrPath | None,
    in_place: "Callable[[disk.StrPath], Target] | None",
) -> "Target":
    """Return the target of `trim` or `deploy`: a new folder, the source itself, or a dry run."""
    from sdkverify.writing.targets import NewFolder, Target

    if out is not None and in_place:
        raise SdkVerifyError("give --out or --in-place, not both")
    if in_place:
        return in_place(source)
    return Target() if out is None else NewFolder(source, out)
