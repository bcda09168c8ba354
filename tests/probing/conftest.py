import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.tree import ROOT


@pytest.fixture(autouse=True)
def _no_settings_and_no_leftovers(_plain_environment, monkeypatch, tmp_path):
    monkeypatch.delenv("SDKVERIFY_RUNNER", raising=False)
    monkeypatch.delenv("SDKVERIFY_RUN_TIMEOUT", raising=False)
    temporary = tmp_path / "témp 火"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield
    assert os.listdir(temporary) == []


@pytest.fixture
def fake():
    """A runner that needs no Windows. The folder `pids` gets a file for each of its processes."""
    Path("pids").mkdir()
    script = ROOT / "tests/support/fake_runner.py"
    return f'"{sys.executable}" -S "{script}" "{Path("pids").absolute()}"'
