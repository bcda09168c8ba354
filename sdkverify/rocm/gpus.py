"""Names the products behind each arch, and lists archs as people read them."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from sdkverify.rocm.archs import FAMILIES, family_of


def _branded(brand: str, *models: str) -> tuple[str, ...]:
    return tuple(f"{brand} {model}" for model in models)


_RX, _PRO, _INSTINCT = "Radeon RX", "Radeon PRO", "Instinct"

# From ROCm's docs/reference/gpu-arch-specs.rst, LLVM's llvm/docs/AMDGPUUsage.rst and TheRock's
# cmake/therock_amdgpu_targets.cmake. These give examples, so an arch has more products than are
# here. An arch for which they name none is left out.
PRODUCTS = {
    "gfx803": (*_branded(_RX, "480", "470", "460"), *_branded(_INSTINCT, "MI8", "MI6")),
    "gfx900": (
        *_branded(_RX, "Vega 64", "Vega 56"),
        "Radeon Vega Frontier Edition",
        "Instinct MI25",
    ),
    "gfx902": ("Ryzen 5 2400G", "Ryzen 3 2200G"),
    "gfx906": ("Radeon VII", "Radeon Pro VII", *_branded(_INSTINCT, "MI60", "MI50")),
    "gfx908": _branded(_INSTINCT, "MI100"),
    "gfx90a": _branded(_INSTINCT, "MI250X", "MI250", "MI210"),
    "gfx90c": ("Ryzen 7 4700G", "Ryzen 5 4600G", "Ryzen 3 4300G"),
    "gfx942": _branded(_INSTINCT, "MI325X", "MI300X", "MI300A"),
    "gfx950": _branded(_INSTINCT, "MI355X", "MI350X"),
    "gfx1010": _branded(_RX, "5700 XT", "5700"),
    "gfx1011": ("Radeon Pro V520",),
    "gfx1012": (*_branded(_RX, "5500 XT", "5500"), "Radeon Pro W5500"),
    "gfx1030": (
        *_branded(_RX, "6950 XT", "6900 XT", "6800 XT", "6800"),
        *_branded(_PRO, "W6800", "V620"),
    ),
    "gfx1031": _branded(_RX, "6750 XT", "6700 XT", "6700"),
    "gfx1032": (*_branded(_RX, "6650 XT", "6600 XT", "6600"), *_branded(_PRO, "W6600")),
    "gfx1033": ("Van Gogh iGPU",),
    "gfx1034": _branded(_RX, "6500 XT"),
    "gfx1035": ("Radeon 680M",),
    "gfx1036": ("Raphael iGPU",),
    "gfx1100": (
        *_branded(_RX, "7900 XTX", "7900 XT", "7900 GRE"),
        *_branded(_PRO, "W7900", "W7800"),
    ),
    "gfx1101": (*_branded(_RX, "7800 XT", "7700 XT"), *_branded(_PRO, "W7700", "V710")),
    "gfx1102": _branded(_RX, "7600", "7700S"),
    "gfx1103": ("Radeon 780M",),
    "gfx1150": ("Strix Point iGPU",),
    "gfx1151": ("Strix Halo iGPU",),
    "gfx1152": ("Krackan 1 iGPU",),
    "gfx1153": ("Radeon 820M",),
    "gfx1200": _branded(_RX, "9060 XT", "9060"),
    "gfx1201": (*_branded(_RX, "9070 XT", "9070 GRE", "9070"), "Radeon AI PRO R9700"),
    "gfx1250": _branded(_INSTINCT, "MI455X", "MI450X", "MI450"),
}


def oldest_first(archs: Iterable[str]) -> list[str]:
    """Sort archs by age: gfx906 comes before gfx1030, and generic targets come last."""
    return sorted(set(archs), key=lambda arch: (len(arch), arch))


def fold(
    archs: Iterable[str], kind: Callable[[str], object] = lambda arch: None
) -> dict[str, list[str]]:
    """Return labels for these archs in order, each with the archs behind it.

    A family stands for its members only if all are here and of one `kind`.
    """
    ordered = oldest_first(archs)
    labels = defaultdict(list)
    for arch in ordered:
        family = family_of(arch)
        members = FAMILIES.get(family, ())
        is_whole = all(other in ordered and kind(other) == kind(arch) for other in members)
        labels[family if is_whole and len(members) > 1 else arch].append(arch)
    return dict(labels)


def folded(archs: Iterable[str]) -> str:
    """Return these archs as a short list, such as "gfx906, gfx115x, gfx1170"."""
    return ", ".join(fold(archs))
