"""Verify, deploy, trim, pack and size-diff ROCm/HIP releases for Windows and Linux.

Each command is one function here. It returns the typed result that `--format json` prints (see
`sdkverify.results`), and raises `SdkVerifyError` where the command exits 2.
"""

import importlib
from typing import TYPE_CHECKING

from sdkverify import results as results
from sdkverify.base.version import VERSION
from sdkverify.errors import SdkVerifyError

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

if TYPE_CHECKING:
    from sdkverify.commands.bundles import bundles
    from sdkverify.commands.deploy import deploy
    from sdkverify.commands.diff import diff
    from sdkverify.commands.dlls import dlls
    from sdkverify.commands.dlls import dlls as libs
    from sdkverify.commands.explain import explain
    from sdkverify.commands.init import init
    from sdkverify.commands.inspect import inspect
    from sdkverify.commands.pack import pack
    from sdkverify.commands.trim import trim
    from sdkverify.commands.verify import verify
else:

    def __getattr__(name: str) -> object:
        """Import a command when it is first asked for, so that none waits for the others' code."""
        if name not in __all__:
            raise AttributeError(f"module 'sdkverify' has no attribute '{name}'")
        command = "dlls" if name == "libs" else name
        return getattr(importlib.import_module(f"sdkverify.commands.{command}"), command)

    def __dir__() -> list[str]:
        """List the commands too, whether or not they have been imported."""
        return sorted({*globals(), *__all__})
