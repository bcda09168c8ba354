"""The paths on a command line: patterns in sources, and where a report may go."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from sdkverify.base import disk
from sdkverify.base.text import decode_text
from sdkverify.errors import SdkVerifyError
from sdkverify.scan.manifest import CHECKSUM, MANIFEST
from sdkverify.scan.roles import Role, role_of

_INPUTS = ("source", "old", "new", "rules", "version_file", "with_", "from_")
_TREES = ("source", "old", "new", "with_", "from_")
# How a report starts, or how one in text ends.
_REPORT = re.compile(
    r'\A([\[\s]*\{\s*"command":|<!-- sdkverify:|# Drafted by sdkverify|\Z)'
    r'|\A<(!doctype|\?xml).{0,500}(<title>|name=")sdkverify|examined\s[\d,]+\sPE\sfile[^\n]*\n[^\n]*\n?\Z',
    re.DOTALL,
)


def expand(sources: Sequence[str]) -> list[str]:
    """PowerShell and cmd pass `dist/*.whl` on as it is."""
    found = []
    for source in sources or ["."]:
        matches = [] if os.path.lexists(source) else sorted(glob.glob(source))
        found += matches or [source]
    return found


def _paths(options: Mapping[str, object], keys: Sequence[str]) -> Iterator[str]:
    for key in keys:
        value = options.get(key)
        yield from filter(None, value if isinstance(value, tuple) else [value])


def refuse_to_overwrite(output: str, options: Mapping[str, object]) -> None:
    """--output may replace an earlier report, but no input and nothing that pack writes."""
    if any(disk.same_file(path, output) for path in _paths(options, _INPUTS)):
        raise SdkVerifyError(f"--output {output} would replace an input")
    name = os.path.basename(output).lower()
    if role_of(name) is Role.ARCHIVE or name.endswith((CHECKSUM, MANIFEST)):
        raise SdkVerifyError(
            f"--output is for the report, and {output} is named as an archive or its sidecar; "
            "pack takes the archive's folder from --out and its name from --name"
        )
    real = disk.real_path(output)
    for tree in _paths(options, _TREES):
        is_inside = disk.relative_to(disk.real_path(tree), real) is not None
        if is_inside and os.path.isfile(real) and not _is_report(real):
            raise SdkVerifyError(
                f"--output {output} would replace a file of {tree}; name a new file for the report"
            )


def _is_report(path: str) -> bool:
    with disk.failing_as(f"cannot read {path}"), open(path, "rb") as file:
        head = file.read(1024)
        file.seek(max(file.seek(0, 2) - 1024, len(head)))
        return bool(_REPORT.search(decode_text(head + file.read())))
