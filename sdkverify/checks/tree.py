"""Checks of the tree or the archive as a whole."""

import re
from collections.abc import Iterator, Sequence

from sdkverify.analysis import Analysis
from sdkverify.base import limits, names
from sdkverify.base.text import format_size
from sdkverify.checks.plans import WrittenArchive
from sdkverify.checks.registry import COMMON, Problem, check
from sdkverify.rocm.layout import PREFIX_FOLDERS
from sdkverify.rocm.platforms import WINDOWS

_GITHUB_ASSET_LIMIT = 2 * limits.GIB
_PYPI_LIMIT = 100 << 20  # unless a project has asked for more
_PYPI_RATIO, _PYPI_RATIO_FROM = 50, 64 << 20  # PyPI takes more of both for a zip bomb
_BAD_NAMES = {
    "has a name that Windows reserves for a device": re.compile(
        r"(^|/)(con|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\.[^/]*)?(/|\Z)", re.IGNORECASE
    ),
    "has a character that Windows does not allow in names": re.compile(r'[<>:"|?*\x00-\x1f]'),
    "has a name that ends in a dot or a space, which Windows drops": re.compile(r"[. ](/|\Z)"),
}


@check(
    "windows-path",
    """A Windows tree has paths that do not unpack on Windows.

    These are symlinks, names that differ only in case, reserved names and forbidden characters.
    A path longer than `budget.path_length` is a warning. `pack` stores a symlink as its target.

    Users see: tar fails or silently loses files; or a long path cannot be opened

    Fix: rename the files, and replace symlinks with copies
    """,
)
def windows_path(analysis: Analysis) -> Iterator[Problem]:
    if not analysis.inventory.modules or analysis.inventory.platform is not WINDOWS:
        return
    links = [file.link for file in analysis.files if file.link]
    yield Problem(COMMON, "is a symlink, which Windows creates only with a privilege", paths=links)
    paths = [*(file.path for file in analysis.files), *analysis.inventory.empty_folders]
    for message, pattern in _BAD_NAMES.items():
        yield Problem(COMMON, message, paths=list(filter(pattern.search, paths)))
    spellings: dict[str, str] = {}
    for path in (*sorted(analysis.inventory.folders), *paths):
        if (first := spellings.setdefault(path.lower(), path)) != path:
            yield Problem(COMMON, "differs from another name only in case", paths=[first, path])
    if long := [path for path in paths if len(path) > analysis.rules.budget.path_length]:
        message = f"has a path of more than {analysis.rules.budget.path_length} characters"
        yield Problem(COMMON, message, "shorten it, or raise budget.path_length", "warning", long)


@check(
    "archive-layout",
    """An SDK tarball does not have exactly one leading component, such as `rocm/` or `./`.

    It is a warning for a tarball with `bin/` and none of `lib/`, `include/` and `share/`. With
    `package.flat` it is not judged.

    Users see: tar --strip-components=1 exits 0 and unpacks the wrong tree

    Fix: pack the prefix itself, the folder that holds bin/; with tar, use -C PARENT rocm
    """,
    of="archive",
)
def archive_layout(analysis: Analysis) -> Iterator[Problem]:
    if not analysis.rules.package.flat and (fault := analysis.inventory.layout_fault):
        kinds = {names.name_of(folder).lower() for folder in analysis.tree.folders} & PREFIX_FOLDERS
        yield Problem(analysis.tree.name, fault, severity="error" if len(kinds) > 1 else "warning")


@check(
    "unsafe-member",
    """A member could write outside the tree or is not a file, so it is never opened or written.

    These are paths with `..`, absolute and drive paths, duplicate names, devices and pipes, and
    links that leave the tree, dangle or loop.

    Users see: an extractor refuses the archive, or overwrites files outside its folder

    Fix: remove the member, or replace the link with a copy
    """,
    of="files",
    also_in=["bundles", "dlls", "inspect", "no-verify"],
)
def unsafe_member(analysis: Analysis) -> Iterator[Problem]:
    for hazard in analysis.inventory.hazards:
        yield Problem(COMMON, hazard.reason, paths=[hazard.path])


@check(
    "overlay-conflict",
    """A `--with` companion holds the same path as the tree or another companion, with other bytes.

    Users see: whichever they unpack last wins, and the other's kernels or functions are lost

    Fix: ship the file in one archive only, or give it a name for each arch
    """,
    also_in=["dlls"],
)
def overlay_conflict(analysis: Analysis) -> Iterator[Problem]:
    for number, companion in enumerate(analysis.companions):
        earlier = (analysis.tree, *analysis.companions[:number])
        paths = [
            twin.path
            for file in companion.files
            for twin in (tree.find(file.path) for tree in earlier)
            if twin and twin.sha256 != file.sha256
        ]
        yield Problem(COMMON, f"differs in {companion.name}", paths=paths)


@check(
    "size-budget",
    """A size is over its `[budget]`, or grew by more than `diff --max-growth`.

    With no budget, an archive of 2 GiB or more, GitHub's limit for an asset, is a warning, and a
    wheel over PyPI's default limit of 100 MiB is a note. It is always a warning when a wheel
    unpacks to over 64 MiB and over 50 times its size, since PyPI refuses that.

    Users see: a failed upload, or a slower download

    Fix: find the cause with sdkverify diff or inspect; then trim, or raise the budget
    """,
    of="archive",
)
def size_budget(analysis: Analysis) -> Iterator[Problem]:
    tree, budget = analysis.tree, analysis.rules.budget
    if tree.download_size is not None:
        yield from _archive_size(tree.name, tree.download_size, tree.size, budget.archive)
    yield from _over_budget(".", "the unpacked tree is", tree.size, budget.unpacked)
    for glob, most in budget.files.items():
        total = sum(file.size for file in tree.files if glob.matches(file.path))
        yield from _over_budget(glob, "the matching files add up to", total, most)


@size_budget.also_of("written")
def _written_size(written: Sequence[WrittenArchive]) -> Iterator[Problem]:
    for key, plan, archive in written:
        budget = plan.rules.budget.archive
        for problem in _archive_size(archive.name, archive.size, plan.tree.size, budget):
            yield problem._replace(archive=key)


def _archive_size(name: str, size: int, unpacked: int, budget: int | None) -> Iterator[Problem]:
    is_wheel = name.endswith(".whl")
    yield from _over_budget(name, "the archive is", size, budget)
    if budget is None and size >= _GITHUB_ASSET_LIMIT:
        message = f"the archive is {format_size(size)}; GitHub takes assets only under 2 GiB"
        yield Problem(name, message, severity="warning")
    elif budget is None and is_wheel and size > _PYPI_LIMIT:
        message = f"the wheel is {format_size(size)}; by default PyPI takes at most 100 MiB"
        yield Problem(name, message, "try --shrink, or ask PyPI to raise the limit", "note")
    if is_wheel and unpacked > max(_PYPI_RATIO_FROM, _PYPI_RATIO * size):
        message = f"unpacks to {unpacked // size} times its size; PyPI refuses over {_PYPI_RATIO}"
        fix = "compress its GPU code with --shrink, or store its largest files compressed"
        yield Problem(name, message, fix, "warning", causes=["ratio"])


def _over_budget(path: str, what: str, size: int, budget: int | None) -> Iterator[Problem]:
    if budget is not None and size > budget:
        over = f"{format_size(size - budget)} over the budget of {format_size(budget)}"
        yield Problem(path, f"{what} {format_size(size)}, {over}")
