"""A long run with no terminal says what it is doing."""

import itertools
from types import SimpleNamespace

import pytest

from sdkverify.cli import output
from tests.support.tree import SDK


def set_clock(monkeypatch, seconds):
    """Make all of a run, after its start, happen so many seconds later."""
    times = itertools.chain([1000], itertools.repeat(1000 + seconds))
    monkeypatch.setattr(output, "time", SimpleNamespace(monotonic=times.__next__))


def test_each_stage_gets_one_line_before_the_report(cli, monkeypatch):
    set_clock(monkeypatch, 30)
    code, out, err = cli("pack", SDK)
    stages = [f"{stage}... (30 s so far)" for stage in ("Reading", "Packing", "Reading back")]
    assert (code, out.splitlines()[:3], out.count("so far"), err) == (0, stages, 3, "")


@pytest.mark.parametrize(
    ("seconds", "words"), [(29.9, ["verify"]), (60, ["verify", "--format=json"]), (60, ["init"])]
)
def test_a_short_run_and_output_for_a_program_get_none(cli, monkeypatch, seconds, words):
    set_clock(monkeypatch, seconds)
    code, out, err = cli(*words, SDK)
    assert (code, "so far" in out, err) == (0, False, "")
