"""Reads the commits that TheRock's therock_manifest.json says a build was made from."""

import msgspec

from sdkverify.errors import FormatError


class _Submodule(msgspec.Struct):
    """One row of `submodules`. TheRock writes null for a pin that git does not have."""

    submodule_name: str
    pin_sha: str | None = None


class _Manifest(msgspec.Struct):
    """The fields that name commits. All others are ignored."""

    the_rock_commit: str | None = None
    submodules: tuple[_Submodule, ...] = ()


def read_pins(text: str) -> tuple[tuple[str, str], ...]:
    """Return TheRock's own commit and each submodule's, each after its name."""
    try:
        manifest = msgspec.json.decode(text, type=_Manifest)
    except (ValueError, RecursionError) as error:
        raise FormatError(str(error)) from None
    pins = [("the_rock_commit", manifest.the_rock_commit)]
    pins += [(each.submodule_name, each.pin_sha) for each in manifest.submodules]
    return tuple((name, commit) for name, commit in pins if commit)
