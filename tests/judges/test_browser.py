"""The HTML pages in headless Chromium."""

import json
import os
import re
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
