"""Puts questions to AMD's DLLs in Windows Python, with no code of the product."""

import json
import shlex
import subprocess
from pathlib import Path

from tests.support import real


def ask(question, *arguments):
    """The answer of one function of amd_child.py. A crash or a refusal fails the test."""
    script = Path(__file__).with_name("amd_child.py")
    command = [*shlex.split(real.runner()), str(script), question, *map(str, arguments)]
    # Wine's desktop process inherits stderr and can outlive the child, so that must be no pipe.
    streams = {"input": "", "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    done = subprocess.run(command, **streams, text=True, timeout=300)
    assert done.returncode == 0, done.stdout
    return json.loads(done.stdout)
