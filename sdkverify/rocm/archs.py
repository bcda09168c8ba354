"""The vocabulary of GPU archs: ELF processor bytes, generic targets and families.

An arch that these tables lack is still carried through by name; nothing fails on it.
"""

import re
from collections.abc import Collection, Iterable

from sdkverify.errors import nearest

SPIRV = "amdgcnspirv"


def _gfx(names: str) -> tuple[str, ...]:
    return tuple(f"gfx{name}" for name in names.split())


# The low byte of a code object's e_flags (LLVM's EF_AMDGPU_MACH).
PROCESSORS = {
    int(byte, 16): f"gfx{name}"
    for byte, name in re.findall(
        r"(\w+)=(\S+)",
        """
        20=600 21=601 3a=602 22=700 23=701 24=702 25=703 26=704 3b=705
        28=801 29=802 2a=803 3c=805 2b=810
        2c=900 2d=902 2e=904 2f=906 30=908 31=909 3f=90a 32=90c 40=940 4b=941 4c=942 4f=950
        33=1010 34=1011 35=1012 42=1013 36=1030 37=1031 38=1032 39=1033 3e=1034 3d=1035 45=1036
        41=1100 46=1101 47=1102 44=1103 43=1150 4a=1151 55=1152 58=1153 57=1154
        5d=1170 5e=1171 5c=1172 48=1200 4e=1201 49=1250 5a=1251 50=1310
        51=9-generic 5f=9-4-generic 52=10-1-generic 53=10-3-generic 54=11-generic
        62=11-7-generic 59=12-generic 5b=12-5-generic 63=13-generic
        """,
    )
}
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
}

_ARCH = r"gfx(?:\d+(?:-\d+)?-generic|\d{2,4}[0-9a-f](?![0-9a-fx]))"
_IN_TEXT = re.compile(_ARCH)
_IN_LIST = re.compile(rf"({_ARCH}|{SPIRV})(?:-(?:all|dgpu|igpu|dcgpu|strict))?(?::\w+[+-])*")


def arch_in(text: str) -> str | None:
    """The arch that a file name or a bundle entry ID names, without its features."""
    text = text.lower()
    if found := _IN_TEXT.findall(text):
        return str(found[-1])
    return SPIRV if SPIRV in text else None


def parse_archs(lists: str | Iterable[str]) -> tuple[str, ...]:
    """Expand a user's list of archs and families. Raises ValueError on a word that is neither."""
    text = lists if isinstance(lists, str) else " ".join(lists)
    archs: set[str] = set()
    for word in re.findall(r"[^;,\s]+", text):
        if family := FAMILIES.get(word.lower()):
            archs.update(family)
        elif single := _IN_LIST.fullmatch(word.lower()):
            archs.add(single[1])
        else:
            guess = nearest(word, sorted(KNOWN | FAMILIES.keys()))
            raise ValueError(f"'{word}' is not an arch or a family; did you mean '{guess}'?")
    return tuple(sorted(archs))


def is_concrete(arch: str) -> bool:
    """Whether this names one GPU: not a generic target, SPIR-V or a bare processor byte."""
    return arch.startswith("gfx") and not arch.endswith("-generic")


def members(archs: Iterable[str]) -> set[str]:
    """These archs, and every GPU that the generic targets among them stand for."""
    return {member for arch in archs for member in (arch, *GENERICS.get(arch, ()))}


def runs_on(code: Collection[str], arch: str) -> bool:
    """Whether device code built for these archs serves `arch`."""
    served = members(code)
    return arch in served or served.issuperset(GENERICS.get(arch, (arch,)))


def arch_tag(archs: Iterable[str]) -> str:
    """The <archs> part of an archive's name."""
    labels = set(archs)
    for name, family in _NAME_FAMILIES.items():
        if labels.issuperset(family):
            labels = labels.difference(family) | {name}
    return "-".join(sorted(labels))
