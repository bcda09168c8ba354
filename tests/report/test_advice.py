"""What could go ends a report, and can be copied from it."""

import html
import re

import pytest
from msgspec.structs import replace

import sdkverify
from sdkverify.report import render
from sdkverify.results import Advice
from tests.support.tree import SDK, rules

RULE = f'[[drop]]\npaths = ["{"a long <name> & " * 10}.dll"]'
COPIED = {
    "text": r"add to the rules file:\n(.*?)\n\n",
    "markdown": r"```\n(.*?)\n```\n$",
    "html": r"<pre>(.*?)</pre>\n</body>",
}


def advised(*advice, format="text"):
    return render(replace(sdkverify.inspect(SDK), advice=advice), format)


@pytest.mark.parametrize("format", COPIED)
def test_a_rule_is_shown_as_it_is(format):
    text = advised(Advice("unused", ("a.dll",), 2, 1, RULE), format=format)
    assert html.unescape(re.search(COPIED[format], text, re.DOTALL)[1]) == RULE


@pytest.mark.parametrize("command", [sdkverify.inspect, sdkverify.trim])
def test_the_rule_that_a_report_ends_with_leaves_nothing_unused(command):
    result = command(SDK)
    *_, last, _ = render(result).split("\n\n")
    trimmed = sdkverify.trim(SDK, rules=rules(last.partition("\n")[2]))
    assert (trimmed.ok, trimmed.advice) == (True, ())
    assert {file.path for file in trimmed.dropped} == set(result.advice[0].paths)


def test_one_flag_is_given_once():
    text = advised(*(Advice(kind, ("a.dll",), 2, 1, "--shrink") for kind in ("shrink", "archs")))
    assert "To compress GPU code and drop other archs, pass to trim or pack:\n--shrink\n" in text
    assert text.count("--shrink") == 1


@pytest.mark.parametrize("how", ["strip \xe9.so", "strip 'a\n```\n<img>'"])
def test_markdown_escapes_what_a_fence_cannot_hold(how):
    text = advised(Advice("debug", ("a.so",), 2, 1, how), format="markdown")
    assert text.isascii()
    assert "<img>" not in text
    assert html.unescape(re.search("<pre>(.*)</pre>", text, re.DOTALL)[1]) == how


def test_markdown_never_shows_part_of_a_rule():
    text = advised(Advice("unused", ("a",), 2, 1, RULE + "\n#" * 300), format="markdown")
    assert ("[[drop]]" in text, "302 lines" in text) == (False, True)
