"""Verify, deploy, trim, pack and size-diff ROCm/HIP releases for Windows and Linux.

Each command is one function here. It returns the typed result that `--format json` prints (see
`sdkverify.results`), and raises `SdkVerifyError` where the command exits 2.
"""

from sdkverify.base.version import VERSION
from sdkverify.commands.bundles import bundles
from sdkverify.commands.deploy import deploy
from sdkverify.commands.diff import diff
from sdkverify.commands.dlls import dlls
from sdkverify.commands.explain import explain
from sdkverify.commands.init import init
from sdkverify.commands.inspect import inspect
from sdkverify.commands.pack import pack
from sdkverify.commands.trim import trim
from sdkverify.commands.verify import verify
from sdkverify.errors import SdkVerifyError

libs = dlls

__version__ = VERSION

__all__ = [
    "SdkVerifyError",
    "bundles",
    "deploy",
    "diff",
    "dlls",
    "explain",
    "init",
    "inspect",
    "libs",
    "pack",
    "trim",
    "verify",
]
