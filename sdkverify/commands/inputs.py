"""Turns a command's arguments into rules."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from sdkverify.base import disk
from sdkverify.base.globs import Glob, Globs
from sdkverify.checks import CHECKS
from sdkverify.errors import SdkVerifyError
from sdkverify.policy.file import load_rules
from sdkverify.policy.rules import Archs, Deploy, Rules, Types
from sdkverify.rocm.archs import parse_archs
from sdkverify.rocm.gemm import parse_types

Words = str | Iterable[str]
Paths = disk.StrPath | Iterable[disk.StrPath]


def make_rules(rules: Paths | None, archs: Words | None = None, external: Words = ()) -> Rules:
    """Return the rules files, if any, each laid over the one before, with these flags on top."""
    loaded = load_rules(listed(() if rules is None else rules), CHECKS)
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
