"""The `pack` command."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sdkverify.analysis import count_examined
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.commands.build import Built, Request, build
from sdkverify.commands.inputs import (
    Paths,
    Words,
    as_usage_error,
    listed,
    make_rules,
    with_trim_flags,
)
from sdkverify.commands.probes import find_runner
from sdkverify.commands.rows import (
    added_rows,
    hip_needed,
    rewritten_rows,
    wheel_rows,
    with_archives,
)
from sdkverify.errors import SdkVerifyError
from sdkverify.planning.plan import Label
from sdkverify.policy.rules import Rules, Splits
from sdkverify.results import PackResult, Step
from sdkverify.scan.binaries import Depth
from sdkverify.writing.archives import Archives, Packaging
from sdkverify.writing.name import format_in, read_version_file, validate_parts, without_extension


def pack(
    source: Paths,
    *,
    rules: Paths | None = None,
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
    why: str | None = None,
    meta: Mapping[str, str] | Words = (),
    sidecars: bool = True,
    progress: Progress = no_progress,
) -> PackResult:
    """Deploy, trim, verify the tree as it will be written, write it into `out`, and read it back.

    `what`, `archs`, `arch_tag`, `variant`, `links`, `archive`, `name`, `flat` and `split` override
    the rules' [package] table. The others are those of `deploy`, `trim` and `verify`. If a check
    fails, nothing is written and the result's `archive` is None. The source is never changed.

    `source` may be several wheels, of which all are published or none. `meta` goes into each
    manifest, and with `sidecars` false there is no manifest and no checksum.
    """
    if version is not None and version_file is not None:
        raise SdkVerifyError("give --version or --version-file, not both")
    policy = with_trim_flags(make_rules(rules, archs, external), shrink, assume_zstd, gemm, add)
    policy = _with_package(
        policy, split, what=what, arch_tag=arch_tag, variant=variant, links=links,
        archive=archive, name=name, flat=flat, meta=policy.package.meta | _as_table(meta),
    )  # fmt: skip
    label = version if version_file is None else read_version_file(version_file)
    validate_parts(policy, label)
    if add and not from_:
        raise SdkVerifyError("--add names files of an SDK; pass --from too")
    sources = listed(source)
    if not sources:
        raise SdkVerifyError("the list of sources is empty")
    target = Archives(sources, out, policy.package, Packaging(level, variant, sidecars, verify))
    depth = Depth.DEEP if deep else Depth.WHOLE
    request = Request(
        sources,
        listed(from_),
        listed(with_),
        scope="verify" if verify else "no-verify",
        depth=depth if verify else Depth.QUICK,
        strict=strict,
        runner=find_runner(run, runner),
        label=Label(label, is_hip=version_file is not None) if label else None,
        why=why,
    )
    return _result(sources, build(request, policy, target, progress), verify)


def _result(sources: Sequence[StrPath], built: Built, verified: bool) -> PackResult:
    """Sum up the archives of a build."""
    plans = built.plans
    files = tuple(file for plan in plans for file in plan.tree.files)
    added = with_archives({name: added_rows(part) for name, part in built.outputs.items()})
    rewritten = with_archives({name: rewritten_rows(part) for name, part in built.outputs.items()})
    wheels = wheel_rows(built.archives, sources)
    saved = Counter[Step]()
    for plan in plans:
        saved.update(plan.saved)
    return PackResult(
        ok=built.ok,
        source=", ".join(os.fspath(path) for path in sources),
        platform=plans[0].tree.platform.name,
        examined=count_examined(files),
        findings=built.findings,
        archive=built.archives[0] if built.archives else None,
        archives=built.archives,
        verified=verified,
        dropped_bytes=sum(item.file.size for plan in plans for item in plan.dropped.values()),
        kept_bytes=sum(file.size for file in files),
        added=added,
        added_bytes=sum(row.size for row in added),
        rewritten=rewritten,
        saved=dict(saved),
        hip_needed=hip_needed(built.plans),
        runs=built.runs,
        why=built.why,
        grown=tuple(wheel for wheel in wheels if wheel.new_size > wheel.old_size),
        wheels=wheels,
    )


def _as_table(meta: Mapping[str, str] | Words) -> dict[str, str]:
    """Return --meta, which may be given as KEY=VALUE words."""
    if isinstance(meta, Mapping):
        return {str(key): str(value) for key, value in meta.items()}
    pairs = [meta] if isinstance(meta, str) else meta
    table = {}
    for word in pairs:
        key, _, value = word.partition("=")
        if not key or not value:
            raise SdkVerifyError(f"--meta {word}: write KEY=VALUE; is a variable unset?")
        table[key] = value
    return table


def _with_package(rules: Rules, split: Words | None, **flags: object) -> Rules:
    """Return the rules with these flags laid over their [package] table.

    A flag that is None was not given. One that is wins over the rules, also where it is the name
    that says the format.
    """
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
