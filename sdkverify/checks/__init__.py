"""The checks. Importing a module registers those that it has, and `Review` runs them."""

from sdkverify.checks import (  # noqa: F401
    archs,
    bundles,
    cmake,
    data,
    dropping,
    examined,
    files,
    imports,
    kpack,
    linking,
    linux,
    losses,
    plans,
    processes,
    release,
    rules,
    runs,
    runtime,
    served,
    shipping,
    tensile,
    tree,
)
from sdkverify.checks.registry import CHECKS

__all__ = ["CHECKS"]
