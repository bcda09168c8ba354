"""Reads a rules file or a preset into `Rules`."""

import functools
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from sdkverify.base import disk, limits
from sdkverify.base.globs import Glob, Globs
from sdkverify.base.text import decode_text, parse_size
from sdkverify.errors import SdkVerifyError, nearest
from sdkverify.policy.rules import Archs, Needs, Rules, RulesTable, Size, Splits, Types
from sdkverify.rocm import windows
from sdkverify.rocm.archs import parse_archs
from sdkverify.rocm.gemm import parse_types

Raw = dict[str, Any]

_REPLACED = ("archs", "split", "gemm")  # lists that a later file replaces, and does not add to
_PATTERNS = ("external", "signed", "add")  # lists that may be written as one string
_BACKSLASH = (
    'in a "double-quoted" TOML string a backslash starts an escape, so write a Windows path '
    "with / or in 'single quotes'"
)


def presets() -> dict[str, Traversable]:
    """Return the presets by name. They lie in an installed package, or beside a checkout's."""
    folder = resources.files("sdkverify") / "rules"
    if not folder.is_dir():
        folder = Path(__file__).parents[2] / "rules"
    files = sorted(folder.iterdir(), key=lambda file: file.name)
    return {f.name.removesuffix(".toml"): f for f in files if f.name.endswith(".toml")}


def load_rules(names: disk.StrPath | Sequence[disk.StrPath], check_ids: Collection[str]) -> Rules:
    """Read rules files and presets, with all that they extend, and lay each over the one before.

    The result's `extends` names all that were read, so it is empty only if none was given.
    """
    given = [names] if isinstance(names, str | os.PathLike) else names
    paths = [_locate(os.fspath(name), "") for name in given]
    read = [layer for path in paths for layer in _layers(path, check_ids, ())]
    layers = [tables for _, tables in read]
    if not layers:
        return Rules()
    if any("search" in layer.get("dlls", {}) for layer in layers[1:]):
        # A later layer's folders add to the default ones.
        layers[0].setdefault("dlls", {}).setdefault("search", list(windows.USUAL_PATH))
    merged = functools.reduce(_merge, layers) | {"extends": [path for path, _ in read]}
    return msgspec.convert(merged, Rules, dec_hook=_convert)


@functools.cache
def rocm_needs() -> tuple[Needs, ...]:
    """Return what sdkverify itself knows of ROCm's libraries. Every run reads this, so its patterns
    are compiled only if they are used."""

    def unchecked(kind: type, patterns: list[str]) -> Globs:
        return Globs(str.__new__(Glob, pattern) for pattern in patterns)

    tables = tomllib.loads(presets()["rocm"].read_text(encoding="utf-8"))
    return msgspec.convert(tables["needs"], tuple[Needs, ...], dec_hook=unchecked)


def parse_rules(text: str) -> Rules:
    """Return the rules in a text that extends nothing. Raises ValueError if they are not valid."""
    return msgspec.convert(_parse(text), Rules, dec_hook=_convert)


def _locate(name: str, folder: str) -> str:
    """Return the preset's name or the file's path that `name` means, seen from `folder`."""
    if name in presets():
        return name
    path = os.path.join(folder, name.replace("\\", "/") if folder else name)
    if os.path.exists(disk.long_path(path)):
        return path
    if name.lower() in presets():
        return name.lower()
    raise SdkVerifyError(f"{path}: no such rules file, and not a preset ({', '.join(presets())})")


def _layers(
    path: str, check_ids: Collection[str], children: tuple[str, ...]
) -> Iterator[tuple[str, Raw]]:
    """Yield the path and the tables of all that a file extends, and then its own."""
    identity = path if path in presets() else disk.real_path(path)
    if identity in children:
        raise SdkVerifyError(f"{path}: it extends itself")
    raw = _read(path, check_ids)
    for name in raw.get("extends", ()):
        parent = _locate(name, os.path.dirname(path) or ".")
        yield from _layers(parent, check_ids, (*children, identity))
    yield path, raw


def _read(path: str, check_ids: Collection[str]) -> Raw:
    """Return the validated tables of one file or preset."""
    try:
        preset = presets().get(path)
        data = preset.read_bytes() if preset else disk.read_small(path, limits.TEXT_BYTES)
        raw = _parse(decode_text(data))
        _reject_unknown_keys(raw, Rules, "")
        _reject_escapes(raw, "")
        if isinstance(raw.get("extends"), str):
            raw["extends"] = [raw["extends"]]
        rules = msgspec.convert(raw, Rules, dec_hook=_convert)
        for waiver in rules.waive:
            if waiver.check not in check_ids:
                guess = nearest(waiver.check, check_ids)
                raise ValueError(f"unknown check '{waiver.check}'; did you mean '{guess}'?")
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise SdkVerifyError(f"{path}: {str(error).replace('`$.', '`')}") from None
    return raw


def _parse(text: str) -> Raw:
    """Parse TOML, and explain the mistakes that Windows paths and word processors cause."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else text
        hint = ""
        if re.search(r'"[^"\n]*\\', line):
            hint = f"; {_BACKSLASH}"
        elif re.search("[\u2018\u2019\u201c\u201d\u00a0]", line):
            hint = "; the line has curly quotes or a no-break space, which TOML does not take"
        raise ValueError(f"not valid TOML: {error}{hint}") from None


def _reject_unknown_keys(raw: object, table: type[RulesTable], where: str) -> None:
    """Raise ValueError for a key that `table` lacks, and suggest the nearest that it has."""
    if not isinstance(raw, dict):
        return
    types = {field.name: field.type for field in msgspec.structs.fields(table)}
    for key, value in raw.items():
        if key not in types:
            guess = nearest(key, types)
            raise ValueError(f"unknown key '{where}{key}'; did you mean '{where}{guess}'?")
        inner = get_args(types[key])[0] if get_origin(types[key]) is tuple else types[key]
        if isinstance(inner, type) and issubclass(inner, RulesTable):
            items = value if isinstance(value, list) else [value]
            for item in items:
                _reject_unknown_keys(item, inner, f"{where}{key}.")


def _reject_escapes(value: object, where: str) -> None:
    """Raise ValueError for a string with a control character, or a byte that was not UTF-8.

    "bin\\tools" is valid TOML with a tab in it, and would silently match nothing.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            _reject_escapes(key, where)
            _reject_escapes(item, f"{where}.{key}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            _reject_escapes(item, where)
    elif isinstance(value, str):
        if "\ufffd" in value:
            raise ValueError(f"{where} has a byte that is not UTF-8; save the file as UTF-8")
        prose = where in ("waive.reason", "content.contains", "content.lacks", "package.archs")
        if re.search(r"[\b\f]" if prose else r"[\x00-\x1f]", value):
            raise ValueError(f"{where}: {value!r} holds a control character; {_BACKSLASH}")


def _convert(kind: type, value: object) -> object:
    """Convert a TOML value to one of the rules' own types."""
    if kind is Size:
        return Size(parse_size(value))
    if kind is Glob and isinstance(value, str):
        return Glob(value)
    words = [value] if isinstance(value, str) else value
    if kind is Glob or not isinstance(words, list) or not all(isinstance(w, str) for w in words):
        raise ValueError("expected a string" if kind is Glob else "expected strings")
    if kind is Archs:
        return Archs(parse_archs(words))
    if kind is Types:
        return Types(parse_types(words))
    return Splits.parse(words) if kind is Splits else Globs(map(Glob, words))


def _merge(parent: Raw, child: Raw) -> Raw:
    """Return `child` laid over `parent`.

    Lists and [[tables]] add the entries that are new. Scalars, the lists of `_REPLACED` and
    an empty list replace.
    """
    merged = dict(parent)
    for key, value in child.items():
        old = parent.get(key)
        if old and key == "meta":  # its keys are the user's, and may be named as our lists are
            merged[key] = old | value
        elif isinstance(old, dict):
            merged[key] = _merge(old, value)
        elif (
            old
            and value != []
            and key not in _REPLACED
            and (isinstance(old, list) or key in _PATTERNS)
        ):
            old, value = ([x] if isinstance(x, str) else x for x in (old, value))
            merged[key] = old + [item for item in value if item not in old]
        else:
            merged[key] = value
    return merged
