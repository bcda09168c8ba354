"""Checks of what a release must not hold, and of what it must not lose or keep by mistake."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sdkverify.analysis import Analysis
from sdkverify.base import names
from sdkverify.checks.registry import COMMON, Problem, check
from sdkverify.rocm.layout import wheel_metadata
from sdkverify.scan.private import credential_named

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.planning.plan import Plan

_IN_TESTS = re.compile(r"(^|/)_*(self|unit)?[-_]?test(s|ing|suite|[-_]?data)?_*/", re.IGNORECASE)
_NOT_COPIED = "belongs to version control, so it is not examined, and is left out of any copy"


@check(
    "secret-file",
    """A file holds credentials. In a folder of tests, this is a note.

    These are private keys in a text, DER, PVK or SNK file of any name, `.pfx` and `.p12` files,
    `.pypirc`, `.netrc`, `.git-credentials`, `.aws/credentials`, `.env`, and the likes of
    `.env.local` but not of `.env.example`.

    Users see: your keys and passwords

    Fix: remove the file or drop it in the rules; if it is meant to ship, waive it
    """,
    of="files",
    also_in=["no-verify"],
)
def secret_file(analysis: Analysis) -> Iterator[Problem]:
    tree = analysis.tree
    files = {file.path: file for file in tree.files}
    files |= {link.path: file for link in tree.links if (file := tree.find(link.path))}
    for path, file in files.items():
        if file.size and (kind := file.credential or credential_named(path)):
            if _IN_TESTS.search(path):
                yield Problem(path, f"is {kind}, in a folder of tests", severity="note")
            else:
                yield Problem(path, f"is {kind}")


@check(
    "version-control",
    """An archive holds `.git`, `.hg` or `.svn` (a warning).

    In a folder, and in the source of a command that writes, this is a note: they are never copied,
    changed or removed.

    Users see: your history, and any token in the repository's settings

    Fix: make the archive with sdkverify pack, which leaves them out
    """,
    of="archive",
    also_in=["no-verify"],
)
def version_control(analysis: Analysis) -> Iterator[Problem]:
    paths = analysis.tree.version_control
    if analysis.tree.kind == "directory":
        yield Problem(COMMON, _NOT_COPIED, severity="note", paths=paths)
    else:
        yield Problem(COMMON, "belongs to version control, and ships", "", "warning", paths)


@version_control.also_of("plan")
def _left_out(plan: "Plan") -> Iterator[Problem]:
    yield Problem(COMMON, _NOT_COPIED, severity="note", paths=plan.version_control)


@check(
    "wheel-license",
    """A wheel lacks a file that its METADATA names as a `License-File`.

    Users see: no licence; and PyPI refuses the upload

    Fix: keep the file in the wheel's .dist-info/licenses/, or take it out of license-files
    """,
)
def wheel_license(analysis: Analysis) -> Iterator[Problem]:
    tree = analysis.tree
    folder = wheel_metadata(file.path for file in tree.files)
    if not folder or not (metadata := tree.find(f"{folder}/METADATA")):
        return
    for name in metadata.license_files:
        # The first is the standard's place. Before it, each build tool had one of its own.
        places = f"licenses/{name}", f"license_files/{name}", name, names.name_of(name)
        paths = [names.join(folder, place) for place in places]
        if not any(map(tree.find, paths)):
            yield Problem(paths[0], "is a License-File of the wheel's METADATA, and does not ship")


@check(
    "deploy-stale",
    """The application has another build of a ROCm library or of its data than `--from` has.

    The application's file is kept. With `--in-place`, where an earlier deploy probably left it,
    this is a warning, and otherwise a note.

    Users see: the old runtime, or a mix of two, after you upgraded the SDK

    Fix: remove the file and deploy again; if it is your own build, waive it
    """,
    of="plan",
)
def deploy_stale(plan: "Plan") -> Iterator[Problem]:
    message = "differs from the file of --from, and is kept in its place"
    for path, item in plan.items.items():
        if item.rival and item.rival.file.sha256 != item.origin.file.sha256:
            yield Problem(COMMON, message, "", "warning" if plan.only_adds else "note", [path])
