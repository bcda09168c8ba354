"""Checks that the archives of a release are all there, and belong together."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from sdkverify.analysis.release import Release, parts_with
from sdkverify.base.names import name_of
from sdkverify.base.text import short_list
from sdkverify.checks.registry import ARCHS, Problem, check
from sdkverify.checks.runtime import version_mismatch
from sdkverify.checks.served import arch_missing
from sdkverify.model import Inventory
from sdkverify.rocm.archs import runs_on
from sdkverify.rocm.series import series_of


@check(
    "release-incomplete",
    """An archive is absent that a manifest or a checksum of the release describes or names.

    In a folder, every archive that was packed with one that is there must be there too. A single
    archive needs only the parts that it is unpacked with, beside it. A part whose own manifest is
    absent gets a warning, since it is then judged as if it stood alone. Where no part has one, they
    are known by their names and files, and a note says so.

    Users see: a download that is not there, or a part that does not work without it

    Fix: publish every archive that pack wrote, each with its manifest
    """,
    of="release",
    also_in=["bundles", "dlls", "inspect"],
)
def release_incomplete(release: Release) -> Iterator[Problem]:
    for sidecar, reason in release.unread.items():
        yield Problem(sidecar, reason)
    for name, users in _absent(release).items():
        message = f"was packed with {short_list(users, 1)}, and is not there"
        yield from _about(users, Problem(name, message))
    for path in _without_manifest(release):
        message = "was packed with others, but without its manifest it is judged alone"
        symptom = "a part that cannot be verified"
        yield Problem(path, message, severity="warning", symptom=symptom, archive=path)
    for base, *parts in dict.fromkeys(map(tuple, release.undescribed_splits.values())):
        message = f"has no manifest; it is taken to be unpacked with {short_list(parts)}"
        message += ", and whether a part is absent is unknown"
        yield from _about([base, *parts], Problem(base, message, severity="note"))


def _about(archives: Iterable[str], problem: Problem) -> Iterator[Problem]:
    """Yield a problem for each of some archives, so that no other archive fails by it."""
    return (problem._replace(archive=archive) for archive in archives)


def _without_manifest(release: Release) -> list[str]:
    """Return the archives that have no manifest, though another part's manifest lists them."""
    vouched = {each for tree in release.trees.values() for each in tree.packing.digests.items()}
    return [
        path
        for path, tree in release.trees.items()
        if not tree.release and (name_of(path), tree.sha256) in vouched
    ]


def _absent(release: Release) -> dict[str, list[str]]:
    """Return each part that is there in no version, with the archives whose manifests name it."""
    absent = defaultdict(list)
    for path, tree in release.trees.items():
        for name in _parts_of(release, tree):
            if not release.path_of(name, path) and not _stand_in(release, name, path):
                absent[name].append(path)
    return absent


def _parts_of(release: Release, tree: Inventory) -> tuple[str, ...]:
    """Return the archives that must be there with this one."""
    return parts_with(tree) if release.is_folder else tree.packing.over


def _stand_in(release: Release, absent: str, user: str) -> str | None:
    """Return an archive that is another version of the part `absent`, which `user` needs."""
    series = series_of(absent, release.trees[user].release_version)
    for path, tree in release.all_trees.items():
        if series_of(path, tree.release_version) == series and release.may_go_with(path, user):
            return path
    return None


@version_mismatch.also_of("release")
def _archives_of_other_versions(release: Release) -> Iterator[Problem]:
    yield from _parts_of_other_builds(release)
    yield from _wheels_of_other_versions(release)


def _parts_of_other_builds(release: Release) -> Iterator[Problem]:
    """Yield each part that is of another version or build than most of those that it is with."""
    fix = "publish the archives of one run of pack, and remove the others"
    symptom = "parts of two builds unpacked together, which crash or find no kernels"
    outliers = defaultdict[str, list[str]](list)
    for path, tree in release.trees.items():
        for name in _parts_of(release, tree):
            found = release.path_of(name, path) or _stand_in(release, name, path)
            if found and (name_of(found) != name or _differ(tree, name, release.all_trees[found])):
                outliers[found].append(path)
    for outlier, others in outliers.items():
        if all(len(others) >= len(outliers.get(other, ())) for other in others):
            own = release.all_trees[outlier].release_version
            theirs = release.trees[others[0]].release_version
            how = f"is of {own}, but {name_of(others[0])} is of {theirs}"
            if not own or own == theirs:
                how = f"was not packed together with {name_of(others[0])}"
            yield from _about([outlier, *others], Problem(outlier, how, fix, symptom=symptom))


def _wheels_of_other_versions(release: Release) -> Iterator[Problem]:
    """Yield each wheel whose version is not one that another wheel of the release accepts."""
    for wheel, requirement, offered in release.wheels.unmet_pins():
        problem = Problem(
            offered.path,
            f"is of {offered.version}, but {name_of(wheel.path)} requires {requirement.specifier}",
            "build all of the release's wheels at one version",
            symptom="pip finds no version that fits, or takes another from the index",
        )
        yield from _about([offered.path, wheel.path], problem)


def _differ(tree: Inventory, name: str, other: Inventory) -> bool:
    """Say whether a part that has the right name is not the one that was packed with this."""
    expected = tree.packing.digests.get(name)
    return bool(expected and other.sha256) and expected != other.sha256


@arch_missing.also_of("release")
def _archs_of_no_archive(release: Release) -> Iterator[Problem]:
    """Yield the promised archs that no archive was packed for.

    Each archive of a split is checked only for its own share, so none of them would report these.
    """
    judged = defaultdict[str, set[str]](set)
    for install in release.installs:
        tree, wanted = install.analysis.tree, install.analysis.rules.package.archs
        if release.is_whole and install.standing != "host":
            judged[tree.platform.title].update(wanted)
        elif install.is_base and tree.release and not release.covers(install):
            # Its other parts are not here to show whether they have code for these archs.
            for problem in _not_packed_for(wanted, tree.release.archs, tree.platform.title):
                yield from _about(install.archives, problem)
    for platform, archs in judged.items():
        yield from _not_packed_for(release.rules.package.archs, archs, platform)


def _not_packed_for(
    wanted: Collection[str], packed: Collection[str], platform: str
) -> Iterator[Problem]:
    if absent := [arch for arch in wanted if not runs_on(packed, arch)]:
        yield Problem(".", f"no {platform} archive here was packed for {ARCHS}", archs=absent)
