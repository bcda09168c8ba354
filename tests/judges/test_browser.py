"""The HTML pages in headless Chromium."""

import json
import os
import re
from html import escape
from pathlib import Path

import pytest

import sdkverify
from sdkverify.report import render
from tests.support import build
from tests.support.judges import judge

pytestmark = pytest.mark.judge

# The page allows no script, so the test's copy trades its policy for a probe of the layout.
PROBE = """<script>
const area = e => e.getBoundingClientRect().width * e.getBoundingClientRect().height;
const map = document.querySelector(".treemap");
const tiles = [...map.querySelectorAll(".tile")];
const loaded = performance.getEntriesByType("resource");
document.title = JSON.stringify({
  covered: [...map.children].map(area).reduce((a, b) => a + b) / area(map),
  colours: [...new Set(tiles.map(t => getComputedStyle(t).backgroundColor))],
  foreign: document.querySelectorAll("img, svg").length + loaded.length,
  overflow: document.documentElement.scrollWidth > innerWidth,
});
</script>"""


def load(html):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update --window-size=1200,900"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    (page := Path("page.html").absolute()).write_text(html)
    profile = f"--user-data-dir={page.parent / 'profile'}"
    return judge("chromium")(*flags.split(), profile, "--dump-dom", page.as_uri(), timeout=120)


@pytest.mark.parametrize("command", ["inspect", "diff"])
def test_page(sdk, command):
    old = sdk.tar()
    new = (
        build.zlib_twin(sdk)
        .put("<svg onload=alert(1)>/<img src=x>", bytes(30_000))
        .remove("*LTO*")
        .tar()
    )
    html = render(
        sdkverify.inspect(new) if command == "inspect" else sdkverify.diff(old, new), "html"
    )
    assert "gfx1170" in load(html)
    probed = load(re.sub("<meta http-equiv.*", "", html) + PROBE)
    seen = json.loads(re.search("<title>(.*?)</title>", probed)[1])
    assert (seen["covered"], seen["foreign"], seen["overflow"]) == (
        pytest.approx(1, abs=0.02),
        0,
        False,
    )
    colours = [list(map(int, re.findall(r"\d+", colour))) for colour in seen["colours"]]
    assert any(red > blue + 30 for red, _, blue in colours)
    assert any(blue > red + 30 for red, _, blue in colours)


# Chromium's window cannot be as narrow as a phone, but a frame can.
PHONE = """<iframe width="375" srcdoc="%s" onload='
const page = contentDocument, range = page.createRange(), broken = [];
const texts = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT);
while (texts.nextNode())
  for (const name of texts.currentNode.data.matchAll(/[^\\s/]+/g)) {
    range.setStart(texts.currentNode, name.index);
    range.setEnd(texts.currentNode, name.index + name[0].length);
    if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(name[0]);
  }
document.title = JSON.stringify({broken, width: page.documentElement.scrollWidth});
'></iframe>"""


def test_a_phone_breaks_no_name_and_the_page_does_not_scroll_sideways(sdk):
    old = sdk.put("bin/a-name-with-many-hyphens-that-is-long-enough-to-wrap.dll", build.pe()).tar()
    new = build.zlib_twin(sdk).remove("*HH_HH*gfx1151.co", "*hyphens*").tar()
    html = render([sdkverify.diff(old, new), sdkverify.diff(new, old)], "html")
    seen = json.loads(re.search("<title>(.*?)</title>", load(PHONE % escape(html)))[1])
    assert seen["broken"] == []
    assert seen["width"] <= 375
