"""Where a command may write, and what of the source is its own earlier output."""

import os
from collections.abc import Callable

from sdkverify.base import disk, names
from sdkverify.errors import SdkVerifyError
from sdkverify.rocm.layout import PREFIX_FOLDERS
from sdkverify.scan.roles import Role, role_of


def _inside_of(source: disk.StrPath, out: disk.StrPath, remedy: str) -> str | None:
    """Where `out` is within the source's tree, if it is."""
    if not os.fspath(out):
        raise SdkVerifyError("the path of --out is empty; is a variable unset?")
    folder, name = os.path.split(os.fspath(out))
    if role_of(name) is Role.ARCHIVE and not os.path.isdir(disk.long_path(out)):
        meant = f"--out {folder or '.'} --name {name}"
        raise SdkVerifyError(f"--out is a folder, and {name} is an archive; {remedy} {meant}")
    return disk.relative_to(disk.real_path(source), disk.real_path(out))


def folder_output(
    source: disk.StrPath, out: disk.StrPath | None, in_place: bool
) -> Callable[[str], bool]:
    """Checks the --out and --in-place of `trim` and `deploy`, and gives what not to read."""
    if out is not None and in_place:
        raise SdkVerifyError("give --out or --in-place, not both")
    if in_place and os.path.isfile(disk.long_path(source)):
        raise SdkVerifyError(f"{source} is not a directory, so it cannot be changed in place")
    inside = None if out is None else _inside_of(source, out, "for that, run pack with")
    if inside == "":
        raise SdkVerifyError(f"--out {out} is the source itself; use --in-place")
    return lambda path: path == inside


def archive_output(source: disk.StrPath, out: disk.StrPath) -> Callable[[str], bool]:
    """What not to pack: what an earlier `pack` wrote, and `out` while it is an empty folder."""
    from sdkverify.scan.manifest import products_of
    from sdkverify.writing.name import format_in, is_product

    inside, folder = _inside_of(source, out, "pass"), disk.real_path(out)
    is_there = inside is not None and os.path.isdir(folder)
    held = set(os.listdir(folder)) if is_there else set()
    trios = (products_of(name) for name in held if format_in(name))
    earlier = {name for trio in trios if trio[2] in held for name in trio}

    def skip(path: str) -> bool:
        name = names.name_of(path)
        if names.folder_of(path) == inside:
            return name in earlier or is_product(name)
        if path == inside:
            return is_there and not held
        return is_product(name) and path.partition("/")[0].lower() not in PREFIX_FOLDERS

    return skip
