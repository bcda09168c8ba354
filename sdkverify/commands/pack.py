"""The `pack` command."""

import contextlib
import dataclasses
import os
from collections import Counter

from msgspec.structs import replace

from sdkverify.analysis.selection import dropping_rule
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.commands.inputs import (
    Paths,
    Words,
    analyse,
    as_usage_error,
    find_runner,
    listed,
    make_rules,
    read_supply,
    reader_for,
    with_trim_flags,
)
from sdkverify.commands.places import archive_output
from sdkverify.errors import SdkVerifyError
from sdkverify.policy import Rules
from sdkverify.policy.rules import Splits
from sdkverify.results import PackResult, Step
from sdkverify.scan import Depth, Reader


def pack(
    source: StrPath,
    *,
    rules: StrPath | None = None,
    out: StrPath = "dist",
    what: str | None = None,
    archs: Words | None = None,
    arch_tag: str | None = None,
    version: str | None = None,
    version_file: StrPath | None = None,
    variant: str | None = None,
    level: int | None = None,
    links: bool | None = None,
    archive: str | None = None,
    name: str | None = None,
    flat: bool | None = None,
    split: Words | None = None,
    from_: Paths = (),
    add: Words = (),
    shrink: bool = False,
    assume_zstd: bool = False,
    gemm: Words | None = None,
    verify: bool = True,
    with_: Paths = (),
    external: Words = (),
    deep: bool = False,
    strict: bool = False,
    run: bool = False,
    runner: str | None = None,
    progress: Progress = no_progress,
) -> PackResult:
    """Deploy, trim, verify the tree as it will be written, write it into `out`, and read it back.

    `what`, `archs`, `arch_tag`, `variant`, `links`, `archive`, `name`, `flat` and `split` override
    the rules' [package] table. The others are those of `deploy`, `trim` and `verify`. If a check
    fails, nothing is written and the result's `archive` is None. The source is never changed.
    """
    from sdkverify.commands.release import Release  # their imports would slow every start
    from sdkverify.writing.name import read_version_file, validate_parts
    from sdkverify.writing.output import Workshop

    if version is not None and version_file is not None:
        raise SdkVerifyError("give --version or --version-file, not both")
    policy = with_trim_flags(make_rules(rules, archs, external), shrink, assume_zstd, gemm, add)
    policy = _with_package(
        policy, split, what=what, arch_tag=arch_tag, variant=variant, links=links,
        archive=archive, name=name, flat=flat,
    )  # fmt: skip
    label = version if version_file is None else read_version_file(version_file)
    validate_parts(policy.package, label)
    sdks, companions = listed(from_), listed(with_)
    if add and not sdks:
        raise SdkVerifyError("--add names files of an SDK; pass --from too")
    release = Release(source, policy.package, level, verify, strict, progress)
    skip, windows = archive_output(source, out), find_runner(run, runner)
    reader = _reader(policy, verify, deep)

    with contextlib.closing(Workshop(reader, progress)) as workshop:
        sdk = analyse(
            source,
            policy,
            progress,
            reader,
            ruled=rules is not None,
            with_=companions,
            skip=skip,
            store=workshop.source,
            store_companions=run,
        )
        sdk.label, sdk.label_is_hip = label, version_file is not None
        supply = read_supply(sdks, policy, workshop.store_for_sdk, progress)
        release.plan(sdk, supply, workshop, variant)
        findings, archives = release.publish(out, [source, *sdks, *companions], windows)

    outputs, parts = release.outputs, [part.sdk for part in release.parts]
    added = tuple({file.path: file for output in outputs for file in output.added}.values())
    saved = Counter[Step]()
    for output in outputs:
        saved.update(output.saved)
    return PackResult(
        ok=bool(archives),
        source=os.fspath(source),
        examined=replace(outputs[0].sdk.examined, files=len(outputs[0].sdk.tree.files)),
        findings=findings,
        archive=archives[0] if archives else None,
        archives=archives,
        verified=verify,
        dropped_bytes=sum(output.dropped_bytes for output in outputs),
        kept_bytes=sum(part.tree.size for part in parts),
        added=added,
        added_bytes=sum(file.size for file in added),
        rewritten=tuple(dict.fromkeys(file for output in outputs for file in output.rewritten)),
        saved=dict(saved),
        runs=tuple(dict.fromkeys(each for part in parts for each in part.runs or ())),
    )


def _with_package(rules: Rules, split: Words | None, **flags: str | bool | None) -> Rules:
    """A flag that is None was not given. One that is wins over the rules, also where it is the
    name that says the format."""
    from sdkverify.writing.name import format_in, without_extension

    package = rules.package
    if split is not None:
        with as_usage_error():
            package = replace(package, split=Splits.parse(split))
        if not package.split:
            raise SdkVerifyError("the list for --split is empty; is a variable unset?")
    if package.split.by_arch:
        package = replace(package, arch_tag="")
    if flags["name"] == "":
        raise SdkVerifyError("the name is empty; is a variable unset?")
    if flags["archive"]:
        package = replace(package, name=without_extension(package.name))
    elif format_in(str(flags["name"])):
        package = replace(package, archive=None)
    given = {key: value for key, value in flags.items() if value is not None}
    return replace(rules, package=replace(package, **given))


def _reader(rules: Rules, verify: bool, deep: bool) -> Reader:
    """What is certain to be dropped is only skimmed."""
    depth = Depth.DEEP if deep else Depth.WHOLE
    reader = reader_for(rules, depth if verify else Depth.QUICK, digests=True)
    if rules.trim.follow_dependencies or not (rules.keep or rules.drop):
        return reader
    return dataclasses.replace(reader, skim=lambda path: bool(dropping_rule(path, rules)))
