"""Where `build` puts its result: nowhere, or in a folder. Other files have the other targets."""

import os
from collections.abc import Callable, Sequence

from sdkverify.base import disk
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError
from sdkverify.planning.plan import Plan
from sdkverify.results import Archive, Finding
from sdkverify.scan.roles import Role, role_of
from sdkverify.writing.destinations.folder import Folder
from sdkverify.writing.guard import Guard
from sdkverify.writing.staging import Staged


class Target:
    """The steps that `build` takes with a result. Here each does nothing, which is a dry run.

    copies_files: whether every kept file is written, and so needs a digest.
    only_adds: whether the source's own files must stay as they are.
    splits: whether `package.split` applies.
    left_out: the earlier output that `leaves_out` has met in the source.
    """

    copies_files = False
    only_adds = False
    splits = False
    left_out: Sequence[str] = ()

    @property
    def is_dry_run(self) -> bool:
        return type(self) is Target

    def leaves_out(self, path: str) -> bool:
        """Say whether a path in the source is this command's own output, and so is not read."""
        return False

    def prepare(self, staged: Staged) -> Staged:
        """Return what is to be checked and written for a plan."""
        return staged

    def names(self, plans: Sequence[Plan]) -> list[str]:
        """Return the file name of each plan's archive."""
        return []

    def write(self, outputs: Sequence[Staged], guard: Guard, progress: Progress) -> list[Archive]:
        """Write the archives under temporary names, and read them back."""
        return []

    def describe(self, findings: Sequence[Finding]) -> None:
        """Write the archives' sidecars under temporary names, once all findings are known."""

    def publish(self, outputs: Sequence[Staged], guard: Guard, progress: Progress) -> None:
        """Make the result appear under its own name."""

    def close(self) -> None:
        """Remove whatever was written and not published."""


class NewFolder(Target):
    """The folder of `trim --out` and `deploy --out`."""

    copies_files = True

    def __init__(self, source: disk.StrPath, out: disk.StrPath) -> None:
        self._out = out
        self._inside = out_within(source, out, "for that, run pack with")
        if self._inside == "":
            raise SdkVerifyError(f"--out {out} is the source itself; use --in-place")

    def leaves_out(self, path: str) -> bool:
        return path == self._inside

    def prepare(self, staged: Staged) -> Staged:
        if os.name == "nt":  # where few may make a symlink, and this one is not worth a failure
            staged = staged.without_release_links()
        return staged if staged.plan.rules.package.links else staged.without_links()

    def publish(self, outputs: Sequence[Staged], guard: Guard, progress: Progress) -> None:
        ((plan, store),) = outputs
        Folder(self._out, guard, plan.rules.package.links).write(plan.tree, store, progress)


def folder_target(
    source: disk.StrPath,
    out: disk.StrPath | None,
    in_place: Callable[[disk.StrPath], Target] | None,
) -> Target:
    """Return the target of `trim` or `deploy`: a new folder, the source itself, or a dry run."""
    if out is not None and in_place:
        raise SdkVerifyError("give --out or --in-place, not both")
    if in_place:
        return in_place(source)
    return Target() if out is None else NewFolder(source, out)


def out_within(source: disk.StrPath, out: disk.StrPath, remedy: str) -> str | None:
    """Check that --out names a folder, and return its path within the source if it is there."""
    if not os.fspath(out):
        raise SdkVerifyError("the path of --out is empty; is a variable unset?")
    folder, name = os.path.split(os.fspath(out))
    if role_of(name) is Role.ARCHIVE and not os.path.isdir(disk.long_path(out)):
        meant = f"--out {folder or '.'} --name {name}"
        raise SdkVerifyError(f"--out is a folder, and {name} is an archive; {remedy} {meant}")
    return disk.relative_to(disk.real_path(source), disk.real_path(out))
