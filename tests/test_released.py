"""What a release offered, every later one offers too."""

import json

import pytest

from tests.support.interface import interface
from tests.support.tree import ROOT

RELEASES = sorted(ROOT.glob("tests/stored/*/interface.json"))


def breaks(old, new, where=""):
    """Each way in which a program written against `old` would fail with `new`."""
    if not isinstance(old, dict):
        # A default may become None where that means "as before, for what was possible before".
        relaxed = old == "required" or new == "None" or (where.endswith(".required") and not new)
        grown = where.endswith(".enum") and set(old) <= set(new)
        if old != new and not relaxed and not grown:
            yield f"{where} was {old!r}, and is {new!r}"
        return
    for key in old.keys() - new.keys():
        yield f"{where}.{key} is gone"
    for key in old.keys() & new.keys():
        yield from breaks(old[key], new[key], f"{where}.{key}")
    for key in new.keys() - old.keys():
        added = new[key] if isinstance(new[key], dict) else {}
        if added.get("default") == "required" or added.get("required") is True:
            yield f"{where}.{key} is new, and required"


@pytest.mark.parametrize("stored", RELEASES, ids=lambda path: path.parent.name)
def test_released_interface_holds(stored):
    assert list(breaks(json.loads(stored.read_text()), interface())) == []


def test_a_break_is_noticed():
    old, new = interface(), interface()
    del new["flags"]["pack"]["--no-links"]
    new["functions"]["pack"]["out"]["default"] = "'build'"
    new["classes"]["Archive"]["extra"] = {"place": 4, "default": "required"}
    assert len(list(breaks(old, new))) == 3
