"""Verify, trim, pack and size-diff Windows ROCm/HIP SDKs.

Each command is one function here. It returns the typed result that `--format json` prints (see
`sdkverify.results`), and raises `SdkVerifyError` where the command exits 2.
"""

from sdkverify.api.reading import bundles, diff, dlls, explain, init, inspect, verify
from sdkverify.api.writing import pack, trim
from sdkverify.errors import SdkVerifyError

__version__ = "0.1.0"

__all__ = [
    "SdkVerifyError",
    "bundles",
    "diff",
    "dlls",
    "explain",
    "init",
    "inspect",
    "pack",
    "trim",
    "verify",
]
