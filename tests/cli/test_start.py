"""Commands are imported only when they are used."""

import json
import os
import subprocess
import sys

import pytest

import sdkverify
from tests.support.tree import ROOT


def printed_by(program):
    """What a new Python prints as JSON, after `import json, sys, sdkverify`."""
    command = [sys.executable, "-c", f"import json, sys, sdkverify\n{program}"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return json.loads(subprocess.check_output(command, env=environment, stdin=subprocess.DEVNULL))


def test_a_command_does_not_import_the_others():
    modules = printed_by("sdkverify.bundles; print(json.dumps(list(sys.modules)))")
    assert "sdkverify.commands.bundles" in modules
    assert {"sdkverify.commands.pack", "sdkverify.planning", "lief"}.isdisjoint(modules)


def test_the_results_and_the_names_are_there_before_any_command():
    names = printed_by("sdkverify.results.Finding; print(json.dumps(dir(sdkverify)))")
    assert set(names) >= {*sdkverify.__all__, "errors", "__version__"}


def test_libs_is_dlls():
    assert sdkverify.libs is sdkverify.dlls


def test_only_the_commands_are_looked_for():
    with pytest.raises(AttributeError, match="module 'sdkverify' has no attribute 'build'"):
        sdkverify.build  # noqa: B018
