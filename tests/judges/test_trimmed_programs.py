"""Random trees are trimmed by random rules, and the real ld.so starts their programs. After a trim
that passes, each kept program that started must still start, with the same files of the tree."""

import json
import os
import platform
import random
import shutil
from pathlib import Path

import pytest

from tests.judges.test_linux_loader import Linker, start
from tests.support.elf import elf
from tests.support.tree import fresh, rules

pytestmark = [
    pytest.mark.judge,
    pytest.mark.skipif(
        (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="it needs x64 Linux"
    ),
]

TREES = int(os.environ.get("SDKVERIFY_EXAMPLES", "50"))
OWN = ["liba.so.1", "libb.so.2"]
MACHINES = ["libxml2.so.2", "libz.so.1", "libstdc++.so.6"]
ROCMS = ["libamdhip64.so.7", "libhsa-runtime64.so.1"]
NAMES = [*OWN, *MACHINES, *ROCMS]
FOLDERS = ["lib", "lib/deep", "opt"]
FOLDER_LINKS = {"lib64": "lib"}


class RandomTree:
    """A folder with two programs, and one or two copies of each of a few libraries."""

    def __init__(self, linker, root, seed):
        self.root, self._random = root, random.Random(seed)
        self._names = self._random.sample(NAMES, 4)
        for folder in FOLDERS:
            (root / folder).mkdir(parents=True)
        for link, target in FOLDER_LINKS.items():
            (root / link).symlink_to(target)
        for number, name in enumerate(self._names):
            for folder in self._random.sample(FOLDERS, self._random.randint(1, 2)):
                self._add_library(root / folder / name, self._names[number + 1 :])
        for path in (root / "bin/app", root / "bin/tool"):
            linker.link(path, self._needs(self._names, 1), program=True, **self._run_path(path))
        self.paths = sorted(
            str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()
        )
        (root / "README").write_text("No rule drops this.")
        self.taken = {path: libraries_taken(root, path) for path in ("bin/app", "bin/tool")}

    def _add_library(self, path, may_need):
        """Write a library, at the end of a chain of symlinks that may leave its folder."""
        name = path.name
        if self._random.random() < 0.5:
            path.with_name(name.rpartition(".")[0]).symlink_to(name)
        for _ in range(self._random.randint(0, 2)):
            folder = self._random.choice([path.parent] * 5 + [self.root / f for f in FOLDERS])
            link, path = path, folder / f"{path.name}.{self._random.randrange(10**6)}"
            link.symlink_to(os.path.relpath(path, link.parent))
        tags = self._run_path(path) if self._random.random() < 0.7 else {}
        path.write_bytes(elf(needs=self._needs(may_need, 0), soname=name, **tags))

    def _needs(self, names, least):
        count = min(self._random.randint(least, 2), len(names))
        return dict.fromkeys(self._random.sample(names, count), ())

    def _run_path(self, path):
        folders = self._random.sample([*FOLDERS, *FOLDER_LINKS], self._random.randint(3, 4))
        ways = (os.path.relpath(self.root / folder, path.parent) for folder in folders)
        return {self._random.choice(["rpath", "runpath"]): ":".join(f"$ORIGIN/{w}" for w in ways)}

    def random_rules(self, chance):
        """Return the text of a [[keep]], a [[drop]], or both."""
        stems = [f"{name.partition('.')[0]}.so*" for name in self._names]
        patterns = [*self.paths, *stems, *stems, *(f"{folder}/*" for folder in FOLDERS)]
        within = chance.choice(["lib/**", "opt/**", "*.so*", "{bin,lib,opt}/**"])
        only = ["bin/app", *chance.sample(patterns, chance.randint(1, 8))]
        dropped = chance.sample([*patterns, "./lib64"], chance.randint(1, 2))
        keep = f'[[keep]]\nwithin = "{within}"\nonly = {json.dumps(only)}\n'
        drop = f"[[drop]]\npaths = {json.dumps(dropped)}\n"
        one = f'[[drop]]\npaths = ["{chance.choice(self.paths)}"]\n'
        return chance.choice([keep, drop, keep + drop, one, one])


def libraries_taken(root, program):
    """Return each need that a file of the tree met, as its importer, its name and that file.

    Return None if the program does not start, or if a library of the machine asks for one of the
    tree's names, which nothing in the tree foretells.
    """
    root, started, taken = root.resolve(), start(root / program), set()
    if started.returncode:
        return None
    for line in started.stdout.splitlines():
        importer, name, library = line.split("\t")
        importer, library = Path(importer).resolve(), Path(library).resolve()
        if name in NAMES and not importer.is_relative_to(root):
            return None
        if library.is_relative_to(root):
            taken.add((str(importer.relative_to(root)), name, str(library.relative_to(root))))
    return taken


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    linker = Linker(tmp_path_factory.mktemp("parts"))
    return [RandomTree(linker, tmp_path_factory.mktemp("tree"), seed) for seed in range(TREES)]


@pytest.mark.parametrize("place", ["--out", "--in-place"])
@pytest.mark.parametrize("follow", ["true", "false"], ids=["following", "not following"])
def test_a_kept_program_takes_the_same_libraries_after_a_trim(trees, cli, follow, place):
    faults, telling = [], 0
    for seed, tree in enumerate(trees):
        text = tree.random_rules(random.Random(f"{seed} {follow} {place}"))
        text += f"[trim]\nfollow_dependencies = {follow}\n"
        case, result = f"{tree.root} with {text!r}", fresh()
        if place == "--out":
            where = [tree.root, "--out", result]
        else:
            where = [shutil.copytree(tree.root, result, symlinks=True), "--in-place"]
        code, out, err = cli("trim", *where, "--rules", rules(text))
        assert code in (0, 1), f"{case}: {err}"
        if code:
            if follow == "true" and None not in tree.taken.values():
                faults.append(f"{case} is refused: {out}")
            continue

        kept = [path for path, taken in tree.taken.items() if taken and (result / path).exists()]
        for path in kept:
            if (now := libraries_taken(result, path)) != tree.taken[path]:
                lost = sorted(tree.taken[path] - (now or set()))
                faults.append(f"{case}: {path} no longer takes {lost}")
        drops = not all(os.path.lexists(result / path) for path in tree.paths)
        telling += bool(kept) and drops

    assert not faults, "\n".join([f"{len(faults)} faults, among them:", *faults[:3]])
    share = 0.4 if follow == "true" else 0.1
    assert telling >= share * TREES, "too few trims pass, drop a file and keep a program"
