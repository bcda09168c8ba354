"""Rewrite the docs that come from the code: python docs/generate.py"""

import json
import textwrap
from pathlib import Path

import sdkverify
from sdkverify.report import json_schema

HEAD = """\
# Checks

<!-- Written by docs/generate.py from the checks' docstrings. Edit those. -->

`sdkverify explain CHECK` prints the same text. A finding is an error unless its check says
otherwise. A note says what cannot be known, and never fails. Any check can be
[waived](rules.md#waivers).
"""


def checks_page():
    parts = [HEAD.rstrip()]
    for info in sdkverify.explain().checks:
        parts.append(f"## {info.check}")
        wrap = textwrap.TextWrapper(100, break_on_hyphens=False, break_long_words=False)
        parts += [wrap.fill(text) for text in (info.summary, info.details) if text]
        wrap.subsequent_indent = "  "
        parts.append(
            f"{wrap.fill(f'- Users see: {info.symptom}')}\n{wrap.fill(f'- Fix: {info.fix}')}"
        )
    return "\n\n".join(parts) + "\n"


def pages():
    return {"checks.md": checks_page(), "schema.json": json.dumps(json_schema(), indent=1) + "\n"}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_bytes(text.encode())
