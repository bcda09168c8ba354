import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.tree import APP, Tree

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("SDKVERIFY_EXAMPLES", "25")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The modules and the collected tests stay to the end, so spare searching them for garbage."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_sessionfinish():
    gc.unfreeze()  # or lief reports its frozen types as leaks


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch, tmp_path):
    """The tests also run on GitHub Actions, and must not write into their own job."""
    for name in ("GITHUB_ACTIONS", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "SOURCE_DATE_EPOCH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SDKVERIFY_DEBUG", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sdk():
    return Tree.sdk()


@pytest.fixture
def app():
    return Tree.read(APP)


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process; gives the exit code, stdout and stderr."""
    from sdkverify.cli import run

    def call(*arguments):
        code = run([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return call
