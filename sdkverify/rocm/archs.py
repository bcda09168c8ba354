"""The vocabulary of GPU archs: ELF processor bytes, generic targets and families.

An arch that these tables lack is still carried through by name; nothing fails on it.
"""

import functools
import re
from collections.abc import Collection, Iterable

from sdkverify.base.text import words
from sdkverify.errors import nearest

SPIRV = "amdgcnspirv"
COMMON_ARCH = "gfx1100"  # every hiprtc for Windows knows it


def _gfx(names: str) -> tuple[str, ...]:
    return tuple(f"gfx{name}" for name in names.split())


# The low byte of a code object's e_flags (LLVM's EF_AMDGPU_MACH).
PROCESSORS = {
    0x20: "gfx600", 0x21: "gfx601", 0x3A: "gfx602", 0x22: "gfx700", 0x23: "gfx701",
    0x24: "gfx702", 0x25: "gfx703", 0x26: "gfx704", 0x3B: "gfx705", 0x28: "gfx801",
    0x29: "gfx802", 0x2A: "gfx803", 0x3C: "gfx805", 0x2B: "gfx810", 0x2C: "gfx900",
    0x2D: "gfx902", 0x2E: "gfx904", 0x2F: "gfx906", 0x30: "gfx908", 0x31: "gfx909",
    0x3F: "gfx90a", 0x32: "gfx90c", 0x40: "gfx940", 0x4B: "gfx941", 0x4C: "gfx942",
    0x4F: "gfx950", 0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x42: "gfx1013",
    0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033", 0x3E: "gfx1034",
    0x3D: "gfx1035", 0x45: "gfx1036", 0x41: "gfx1100", 0x46: "gfx1101", 0x47: "gfx1102",
    0x44: "gfx1103", 0x43: "gfx1150", 0x4A: "gfx1151", 0x55: "gfx1152", 0x58: "gfx1153",
    0x57: "gfx1154", 0x5D: "gfx1170", 0x5E: "gfx1171", 0x5C: "gfx1172", 0x48: "gfx1200",
    0x4E: "gfx1201", 0x49: "gfx1250", 0xEB: "gfx1250-strict", 0x5A: "gfx1251", 0x50: "gfx1310",
    0x51: "gfx9-generic", 0x5F: "gfx9-4-generic", 0x52: "gfx10-1-generic",
    0x53: "gfx10-3-generic", 0x54: "gfx11-generic", 0x62: "gfx11-7-generic",
    0x59: "gfx12-generic", 0x5B: "gfx12-5-generic", 0x63: "gfx13-generic",
}  # fmt: skip
KNOWN = frozenset(PROCESSORS.values())

GENERICS = {
    "gfx9-generic": _gfx("900 902 904 906 909 90c"),
    "gfx9-4-generic": _gfx("942 950"),
    "gfx10-1-generic": _gfx("1010 1011 1012 1013"),
    "gfx10-3-generic": _gfx("1030 1031 1032 1033 1034 1035 1036"),
    "gfx11-generic": _gfx("1100 1101 1102 1103 1150 1151 1152 1153 1154"),
    "gfx11-7-generic": _gfx("1170 1171 1172"),
    "gfx12-generic": _gfx("1200 1201"),
    "gfx12-5-generic": _gfx("1250 1251"),
    "gfx13-generic": _gfx("1310"),
}

# Frozen: archive names are shortened with this table, so a change would rename archives.
_NAME_FAMILIES = {
    "gfx90x": _gfx("906 908 90a"),
    "gfx101x": _gfx("1010 1011 1012"),
    "gfx103x": _gfx("1030 1031 1032 1033 1034 1035 1036"),
    "gfx110x": _gfx("1100 1101 1102 1103"),
    "gfx115x": _gfx("1150 1151 1152 1153"),
    "gfx120x": _gfx("1200 1201"),
}
_WHOLE_FAMILIES = {**_NAME_FAMILIES, "gfx94x": _gfx("942"), "gfx125x": _gfx("1250")}

# TheRock's family names, in lower case.
FAMILIES = {
    **_WHOLE_FAMILIES,
    **{f"{name}-all": members for name, members in _WHOLE_FAMILIES.items()},
    **{f"{name}-dcgpu": _WHOLE_FAMILIES[name] for name in ("gfx90x", "gfx94x", "gfx125x")},
    "gfx101x-dgpu": _WHOLE_FAMILIES["gfx101x"],
    "gfx103x-dgpu": _gfx("1030 1031 1032 1034"),
    "gfx103x-igpu": _gfx("1033 1035 1036"),
    "gfx110x-dgpu": _gfx("1100 1101 1102"),
    "gfx110x-igpu": _gfx("1103"),
    "gfx115x-igpu": _WHOLE_FAMILIES["gfx115x"],
    "dgpu-all": _gfx("900 906 1010 1011 1012 1030 1031 1032 1034 1100 1101 1102 1200 1201"),
    "igpu-all": _gfx("90c 1033 1035 1036 1103 1150 1151 1152 1153"),
    "dcgpu-all": _gfx("908 90a 942 950 1250"),
}

# The GPUs that have neither xnack nor sramecc.
_NO_FEATURES = re.compile(r"gfx(103\d|11\d\d|120\d)")

ARCH = r"gfx(?:\d+(?:-\d+)?-generic|\d{2,4}[0-9a-f](?![0-9a-fxX])(?:-strict)?)"
# A GPU as the name of a file of kernels has it: with some of its features, or its generic target.
TARGET = rf"(?:{ARCH}|{SPIRV})(?:[:_-](?:xnack|sramecc)[+-])*"
_IN_TEXT = re.compile(ARCH)
_IN_LIST = re.compile(rf"({ARCH}|{SPIRV})(?:-(?:all|dgpu|igpu|dcgpu))?(?::\w+[+-])*")


@functools.lru_cache(1024)  # a file's name is asked about by several families and checks
def arch_in(text: str) -> str | None:
    """Return the arch that a file name or a bundle entry ID names, without its features."""
    text = text.lower()
    if found := _IN_TEXT.findall(text):
        return str(found[-1])
    return SPIRV if SPIRV in text else None


def parse_archs(lists: str | Iterable[str]) -> tuple[str, ...]:
    """Expand a user's list of archs and families. Raises ValueError on a word that is neither."""
    archs: set[str] = set()
    for word in words(lists):
        if family := FAMILIES.get(word.lower()):
            archs.update(family)
        elif single := _IN_LIST.fullmatch(word.lower()):
            archs.add(single[1])
        else:
            guess = nearest(word, sorted(KNOWN | FAMILIES.keys()))
            raise ValueError(f"'{word}' is not an arch or a family; did you mean '{guess}'?")
    return tuple(sorted(archs))


def is_named(arch: str) -> bool:
    """Return whether this is a GPU or a generic target, and not SPIR-V or a bare processor byte."""
    return arch.startswith("gfx")


def is_concrete(arch: str) -> bool:
    """Return whether this names one GPU."""
    return is_named(arch) and not arch.endswith("-generic")


def members(archs: Iterable[str]) -> set[str]:
    """Return these archs, and every GPU that the generic targets among them stand for."""
    return {member for arch in archs for member in (arch, *GENERICS.get(arch, ()))}


def runs_on(code: Collection[str], arch: str) -> bool:
    """Return whether device code that is built for the archs in `code` serves `arch`."""
    served = members(code)
    return arch in served or served.issuperset(GENERICS.get(arch, (arch,)))


def serves_any(code: Iterable[str], wanted: Iterable[str]) -> bool:
    """Return whether code or data for these archs is of use to any wanted one.

    SPIR-V is of use to all, and so may be an arch that has no name.
    """
    held = members(code)
    may_serve_all = not all(map(is_named, held))
    return may_serve_all or bool(held & members(wanted))


def family_of(arch: str) -> str:
    """Return the family that an arch is released with, such as gfx115x, or else the arch itself."""
    return next((name for name, family in _WHOLE_FAMILIES.items() if arch in family), arch)


def arch_tag(archs: Iterable[str]) -> str:
    """Return the <archs> part of an archive's name, in which a whole family has one label."""
    labels = set(archs)
    for name, family in _NAME_FAMILIES.items():
        if labels.issuperset(family):
            labels = labels.difference(family) | {name}
    return "-".join(sorted(labels))


def family_label(archs: Collection[str]) -> str | None:
    """Return TheRock's name for some archs, such as gfx115X-all, or None if they span families."""
    families = set(map(family_of, archs))
    if len(families) != 1:
        return None
    (family,) = families
    for kind in ("all", "dgpu"):
        if family in FAMILIES and set(FAMILIES.get(f"{family}-{kind}", ())) == set(archs):
            return f"{family[:-1]}X-{kind}"
    return arch_tag(archs)


def arch_at_start(name: str) -> str | None:
    """Return the arch in a name such as gfx90a68.db, where more digits may follow it."""
    return max(filter(name.lower().startswith, KNOWN), key=len, default=None)


def archs_in_path(path: str) -> tuple[str, ...]:
    """Return the archs in the first part of a path, folder or file name, that names any."""
    for part in (part for part in path.lower().split("/") if "gfx" in part):
        part = part[part.index("gfx") :]
        written = _IN_TEXT.findall(part)
        if len(written) > 1:
            return tuple(dict.fromkeys(written))
        archs = FAMILIES.get(part) or archs_like(part)
        if not KNOWN.intersection(archs) and (arch := arch_at_start(part)):
            return (arch,)
        if archs:
            return tuple(archs)
    return ()


def known_archs_in_path(path: str) -> tuple[str, ...]:
    """Return the archs of a path that need not name any, such as a game's gfx256.pak."""
    archs = archs_in_path(path)
    return archs if all(arch in KNOWN or arch in GENERICS for arch in archs) else ()


def lacks_features(arch: str) -> bool:
    """Return whether a GPU has neither xnack nor sramecc."""
    return bool(_NO_FEATURES.fullmatch(arch))


@functools.lru_cache(256)
def archs_like(label: str) -> tuple[str, ...]:
    """Return the archs of a label in which x stands for any digit, such as gfx115x."""
    label = label.lower()
    if label == "gfx11xx":  # AOTriton's old name for these two families, from before gfx117x
        return FAMILIES["gfx110x"] + FAMILIES["gfx115x"]
    pattern = "gfx" + re.escape(label.removeprefix("gfx")).replace("x", r"\w")
    known = sorted(arch for arch in KNOWN if re.fullmatch(pattern, arch))
    if known:
        return tuple(known)
    arch = arch_in(label)
    return (arch,) if arch else ()


def targets_of(arch: str) -> list[str]:
    """Return the names under which GPUs of an arch look for code, with any features, best first."""
    features = [""]
    if not lacks_features(arch):
        features += (f":sramecc{ecc}:xnack{xnack}" for ecc in "+-" for xnack in "-+")
    generics = [generic for generic, members in GENERICS.items() if arch in members]
    return [name + suffix for name in (arch, *generics) for suffix in features]
