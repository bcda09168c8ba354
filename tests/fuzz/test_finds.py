"""Inputs that once crashed or stalled a parser."""

from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize(
    "find", sorted(Path(__file__).parent.glob("finds/*")), ids=lambda p: p.name
)
def test_find_raises_nothing(find):
    assert TARGETS[find.name.partition("-")[0]](find.read_bytes()) is None
