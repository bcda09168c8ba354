"""The one place that decides whether a path may be written.

sdkverify replaces only what it wrote itself, which it knows by the bytes and never by the name.
"""

import os
import re
import stat
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from sdkverify.base import disk, limits, names
from sdkverify.base.text import decode_text
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.policy.draft import is_unedited_draft
from sdkverify.policy.file import presets
from sdkverify.scan.manifest import CHECKSUM, MANIFEST
from sdkverify.scan.roles import Role, role_of

_REPORT_START = re.compile(
    r"""
      [\[\s]*\{\s*"command":\s*"\w+",\s*"schema":\s*\d+,\s*"ok":          # JSON
    | <!--\ sdkverify:\w+\ -->\n\#\#\#\ sdkverify\s                       # Markdown
    | <!doctype\ html>.{0,500}default-src.{0,100}<title>sdkverify\ \w+:   # HTML
    | <\?xml.{0,500}<testsuite\ name="sdkverify\ \w+[\ "]                 # JUnit
    | absolute-path:\ A\ `\.cmake`\ file                                  # explain, of all checks
    """,
    re.DOTALL | re.VERBOSE,
)
# A text report may be wrapped at any space, so this is for text whose white space is single spaces.
_REPORT_END = re.compile(
    r"""
    ( examined\ ([\d,]+\ archives?,\ )?([\d,]+\ (PE\ file|ELF\ file|module)s?,\ )+  # the footer
      [\d,]+\ bundles?,\ [\d,]+\ Tensile\ index(es)?(,\ [\d,]+\ kernels?)?
      (\ ==\ \w+\ (passed|failed)[\w\ ,]*)?                               # of several sources
    | To\ waive\ it,\ add\ to\ the\ rules\ file:\ \[\[waive]]             # explain, of one check
      \ check\ =\ \S+\ path\ =\ "PATTERN"\ reason\ =\ "why\ it\ is\ safe"
    )\Z
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Guard:
    """Knows the paths that one command reads, and those that its caller is going to write."""

    inputs: Sequence[disk.StrPath] = ()
    reserved: Sequence[disk.StrPath] = ()

    def require_writable(
        self, path: disk.StrPath, is_replaceable: Callable[[str], bool] = lambda path: False
    ) -> None:
        """Raise unless nothing is at `path`, or only a file that `is_replaceable` accepts."""
        place = disk.long_path(path)
        if not os.path.lexists(place):
            return
        self._require_no_input(path)
        if not stat.S_ISREG(os.lstat(place).st_mode):
            raise SdkVerifyError(f"cannot write {path}: something of that name is in the way")
        with disk.failing_as(f"cannot read {path}"):
            if not is_replaceable(place):
                raise SdkVerifyError(
                    f"cannot write {path}: a file that sdkverify did not write, or that was edited "
                    "since, is in the way; remove it, or pick another name"
                )

    def _require_no_input(self, path: disk.StrPath) -> None:
        if any(disk.same_file(path, source) for source in self.inputs):
            raise SdkVerifyError(f"cannot write {path}: it would replace an input of this command")

    def require_inputs_stay(self, root: str, removed: Collection[str]) -> None:
        """Raise if removing these paths of a folder would take an input, or a part of one."""
        for given in self.inputs:
            inside = disk.relative_to(root, disk.real_path(given))
            places = (place for path in removed for place in (path, *names.parents(path)))
            if inside and os.path.normcase(inside) in map(os.path.normcase, places):
                raise SdkVerifyError(
                    f"the rules drop {given}, which is an input of this command; "
                    "move it out of the source, or keep it in the rules"
                )

    def require_unreserved(self, folder: disk.StrPath, tree: Inventory) -> None:
        """Raise if writing a tree into a folder would take a path that is reserved."""
        for reserved in self.reserved:
            path = disk.relative_to(disk.real_path(folder), disk.real_path(reserved))
            if path is not None and (tree.find(path) or tree.has_folder(path)):
                raise SdkVerifyError(
                    f"--output {reserved} would replace what this command writes; name another file"
                )

    def require_report_writable(self, path: str) -> None:
        """Raise unless a report can be written to `path`. Ask before any work is done."""
        name = os.path.basename(path).lower()
        self._require_no_input(path)
        if role_of(name) is Role.ARCHIVE or name.endswith((CHECKSUM, MANIFEST)):
            raise SdkVerifyError(
                f"--output is for the report, and {path} is named as an archive or its sidecar; "
                "pack takes the archive's folder from --out and its name from --name"
            )
        if disk.is_stream(path):
            return
        real = disk.real_path(path)
        self.require_writable(real if os.path.islink(path) else path, _is_report)
        with disk.failing_as(f"cannot write {path}"), disk.staging(real) as temporary:
            disk.write_new(temporary, [])

    def require_unchanged(self, place: str, file: File) -> None:
        """Raise unless a file that is to be changed in place still has the bytes that were read."""
        digest = disk.sha256_of(place, file.path) if os.path.isfile(place) else None
        if digest != file.sha256:
            raise SdkVerifyError(f"{file.path} changed after it was read; run the command again")


def _is_report(path: str) -> bool:
    """Say whether a file is an earlier report, an unedited draft or preset, or is empty, as mktemp
    leaves one."""
    with open(path, "rb") as file:
        start = file.read(limits.TEXT_BYTES)
        file.seek(max(file.seek(0, 2) - 1024, len(start)))
        text = decode_text(start + file.read())
    ending = " ".join(text[-1024:].split())
    is_report = _REPORT_START.match(text) or _REPORT_END.search(ending)
    is_preset = any(text == preset.read_text(encoding="utf-8") for preset in presets().values())
    return not start or bool(is_report) or is_preset or is_unedited_draft(text)
