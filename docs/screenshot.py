"""Redraw docs/report.png, `inspect` on a public wheel: python -m docs.screenshot [SOURCE]

It needs Chromium, and without an argument the wheels that tests/support/real.py fetches.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

import sdkverify
from sdkverify.report import render
from tests.support import real

PICTURE = Path(__file__).absolute().with_name("report.png")
LARGEST = 120_000


def main():
    source = Path(sys.argv[1]) if sys.argv[1:] else real.wheel("bm3d")
    result = replace(sdkverify.inspect(source), source=source.name)
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    flags += ["--hide-scrollbars", "--disable-lcd-text", "--window-size=1000,700"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        page.write_text(render(result, "html"))
        flags += [f"--user-data-dir={folder}/profile", f"--screenshot={PICTURE}"]
        subprocess.run(["chromium", *flags, page.as_uri()], check=True, capture_output=True)
    if PICTURE.stat().st_size > LARGEST:
        sys.exit(f"{PICTURE} is over {LARGEST} bytes")


if __name__ == "__main__":
    main()
