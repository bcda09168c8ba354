"""Works out the oldest glibc and libstdc++ on which a Linux release runs, and what it promises."""

from sdkverify.analysis import Analysis
from sdkverify.base.text import format_version
from sdkverify.results import Floor
from sdkverify.rocm import linux
from sdkverify.rocm.layout import wheel_metadata
from sdkverify.rocm.linux import Version


def system_versions(analysis: Analysis) -> dict[str, list[str]]:
    """Return the symbol versions, such as GLIBC_2.34, that each module needs of the system.

    Only the tree's own modules count, not those of its companions.
    """
    found = {}
    for file, module in analysis.tree.modules:
        of_system = {need.name for need in analysis.graph.of(file.path) if need.kind == "system"}
        imports = (wanted for wanted in module.imports if wanted.name in of_system)
        found[file.path] = [version for wanted in imports for version in wanted.versions]
    return found


def needed_versions(analysis: Analysis, family: str) -> dict[str, Version]:
    """Return the highest version of a family, such as GLIBC, that each module needs."""
    needed = system_versions(analysis).items()
    return {path: most for path, versions in needed if (most := linux.highest(versions, family))}


def floor_of(*analyses: Analysis) -> Floor:
    """Return the oldest glibc and libstdc++ that have all that these trees need."""

    def highest(family: str) -> str | None:
        versions = [v for each in analyses for v in needed_versions(each, family).values()]
        return format_version(max(versions)) if versions else None

    return Floor(highest("GLIBC"), highest("GLIBCXX"))


def promised_glibc(analysis: Analysis) -> tuple[Version, str] | None:
    """Return the oldest glibc that the release claims to run on, and where it claims that."""
    tree, promises = analysis.tree, []
    if stated := analysis.rules.package.glibc:
        promises.append((linux.parse_version(stated), "package.glibc"))
    metadata = wheel_metadata(file.path for file in tree.files)
    if metadata and (file := tree.find(f"{metadata}/WHEEL")):
        # pip goes by the file's name, and other tools by its metadata.
        in_name = tree.name.rpartition("-")[2] if tree.name.endswith(".whl") else ""
        if glibc := linux.glibc_of_tags([*file.tags, in_name]):
            promises.append((glibc, "the wheel's tag"))
    return min(promises, default=None)
