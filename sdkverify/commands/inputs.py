"""From a command's arguments to rules and a scanned tree."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from sdkverify.base import disk
from sdkverify.base.globs import Glob, Globs
from sdkverify.base.parallel import Progress
from sdkverify.checks import CHECKS
from sdkverify.errors import SdkVerifyError
from sdkverify.policy.rules import Archs, Rules
from sdkverify.rocm.archs import parse_archs
from sdkverify.scan import Depth, Reader, Store, scan
from sdkverify.sdk import Sdk

Words = str | Iterable[str]
Paths = disk.StrPath | Iterable[disk.StrPath]


def make_rules(
    rules: disk.StrPath | None, archs: Words | None = None, external: Words = (), **package: Any
) -> Rules:
    """The rules file, if any, with the flags on top. A flag that is None was not given."""
    loaded = Rules()
    if rules is not None:
        from sdkverify.policy.file import load_rules  # its imports would slow every start

        loaded = load_rules(rules, CHECKS)
    try:
        if archs is not None:
            package["archs"] = Archs(parse_archs(archs))
            if not package["archs"]:
                raise ValueError("the list of archs is empty; is a variable unset?")
        extra = map(Glob, [external] if isinstance(external, str) else external)
        dlls = replace(loaded.dlls, external=Globs((*loaded.dlls.external, *extra)))
    except ValueError as error:
        raise SdkVerifyError(str(error)) from None
    if archs is not None and package.get("arch_tag") is None:
        package["arch_tag"] = ""  # a tag in the rules describes the rules' archs
    given = {key: value for key, value in package.items() if value is not None}
    return replace(loaded, package=replace(loaded.package, **given), dlls=dlls)


def listed(paths: Paths) -> list[disk.StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def reader_for(rules: Rules, depth: Depth = Depth.QUICK, digests: bool = False) -> Reader:
    return Reader(digests, rules.content, depth, rules.dlls.signed)


def read_sdk(
    source: disk.StrPath,
    rules: Rules,
    progress: Progress,
    reader: Reader | None = None,
    *,
    ruled: bool = True,
    with_: Paths = (),
    skip: Callable[[str], bool] = lambda path: False,
    store: Store | None = None,
    retain: Callable[[str], bool] = lambda path: True,
    store_companions: bool = False,
) -> Sdk:
    """Scan a source and its companions. `skip`, `store` and `retain` are those of `scan`."""
    others, reader = listed(with_), reader or reader_for(rules)
    if others:  # where they share a path, the digests say whether that matters
        reader = dataclasses.replace(reader, digests=True, skim=None)
    # The last to be scanned is the one that the store remembers.
    shared = store if store_companions else None
    companions = [scan(other, reader, store=shared, progress=progress) for other in others[::-1]]
    own = scan(source, reader, skip=skip, store=store, retain=retain, progress=progress)
    return Sdk(own, rules, ruled, companions[::-1])


def inside_of(source: disk.StrPath, out: disk.StrPath) -> str | None:
    """Where `out` is within the source's tree, if it is."""
    if not os.fspath(out):
        raise SdkVerifyError("the path of --out is empty; is a variable unset?")
    return disk.relative_to(disk.real_path(source), disk.real_path(out))
