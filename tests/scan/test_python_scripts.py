"""Of Python source, only the #! line is searched for the builder's paths."""

import pytest

from sdkverify.scan import scan
from tests.support.tree import Tree

BODY = '\nWEIGHTS="/home/dev/data/weights.bin"\n'


@pytest.mark.parametrize(
    ("name", "first_line", "paths"),
    [
        ("a.py", "#!/usr/bin/env python3", ()),
        ("a.py", "#!/usr/bin/env -S uv run", ()),
        ("a", "#!/usr/bin/python3", ()),
        ("a.py", "#!/home/dev/venv/bin/python", ("/home/dev/venv/bin/python",)),
        ("a", "#!/home/dev/venv/bin/python", ("/home/dev/venv/bin/python",)),
        ("a", "#!/bin/sh", ("/home/dev/data/weights.bin",)),
    ],
)
def test_paths_in_a_script(name, first_line, paths):
    (file,) = scan(Tree({name: (first_line + BODY).encode()}).directory()).files
    assert file.absolute_paths == paths
