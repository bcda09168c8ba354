"""Reads the data type of a Tensile shard from the `Type_<in><out>` in its name."""

import re
from collections.abc import Iterable

from sdkverify.base.text import words
from sdkverify.errors import nearest

# Longest first: F8 and B8 are both 8-bit floats, while a lone B is bf16.
_LETTERS = {
    "4xi8": "i8",
    "i8": "i8",
    "f8": "f8",
    "b8": "f8",
    "h": "f16",
    "b": "bf16",
    "s": "f32",
    "d": "f64",
    "c": "c32",
    "z": "c64",
}
TYPES = ("f16", "bf16", "f32", "f64", "f8", "i8", "c32", "c64")
_ALIASES = {
    "f16": ("fp16", "half", "float16"),
    "bf16": ("bfloat16", "bfp16"),
    "f32": ("fp32", "float", "single", "float32"),
    "f64": ("fp64", "double", "float64"),
    "f8": ("fp8", "bf8", "float8"),
    "i8": ("int8",),
    "c32": ("complex64",),
    "c64": ("complex128",),
}
_SPELLINGS = {word: name for name in TYPES for word in (name, *_ALIASES[name])}
# A digit after the letter makes another type, such as B6.
_INPUT = re.compile(rf"_type_({'|'.join(_LETTERS)})(?!\d)", re.IGNORECASE)
# rocBLAS and the solvers build these on GEMMs of the same type, and may skip one that is missing in
# silence. gemmt has kernels of its own, and a function such as hipblasGemmEx takes any type.
_FUNCTION = re.compile(
    r"(?:hipblas|rocblas_|hipsolver(?:dn)?|rocsolver_)([hsdcz])"
    r"(?:gemm(?!t)|tr[sm]m|trtri|(?:sy|he)(?:mm|r2?k)|(?:ge|po)tr[fsi]|geqrf|gels|gesv)",
    re.IGNORECASE,
)


def type_of_function(symbol: str) -> str | None:
    """Return the type of rocBLAS's shards that a function such as hipblasSgemm needs."""
    found = _FUNCTION.match(symbol)
    return _LETTERS[found[1].lower()] if found else None


def is_rocblas_shard(shard: str) -> bool:
    """Say whether a shard is named as rocBLAS names its own, with the type first."""
    return shard.lower().startswith("tensilelibrary_type_")


def input_type(shard: str) -> str | None:
    """Return a shard's input type, one of TYPES, or None if its name gives none that we know."""
    found = _INPUT.search(shard)
    return _LETTERS[found[1].lower()] if found else None


def parse_types(lists: str | Iterable[str]) -> tuple[str, ...]:
    """Return a user's list of types as TYPES spells them. Raises ValueError on an unknown word."""
    asked = [word.lower() for word in words(lists)]
    for word in asked:
        if word not in _SPELLINGS:
            guess = nearest(word, _SPELLINGS)
            raise ValueError(
                f"'{word}' is not a GEMM type ({', '.join(TYPES)}); did you mean '{guess}'?"
            )
    if not asked:
        raise ValueError("the list of GEMM types is empty; is a variable unset?")
    return tuple(name for name in TYPES if name in map(_SPELLINGS.get, asked))
