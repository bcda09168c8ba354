"""Outside tools. A test that needs one is skipped without it, except in CI, which installs them."""

import os
import shutil
import subprocess

import pytest


def unavailable(reason):
    if os.environ.get("SDKVERIFY_REQUIRE_JUDGES"):
        pytest.fail(reason)
    pytest.skip(f"{reason}; .ci/run provides it")


def judge(name):
    """A function that runs the tool and returns what it printed."""
    program = shutil.which(name)
    if not program:
        unavailable(f"{name} is not installed")

    def run(*arguments, **options):
        command = [program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        if done.returncode:
            raise JudgeRefused(done.stdout + done.stderr)
        return done.stdout

    return run


class JudgeRefused(Exception):
    pass
