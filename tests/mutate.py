"""Changes one condition of a source file at a time, and prints the changes that no test notices.

    python -m tests.mutate FILE TEST... [--sample N] [--lines N...]

An `and` or an `or` loses one operand, and any other condition is negated. This is done in a
temporary copy of the checkout. The exit code is 1 if a mutant survives.
"""

import argparse
import ast
import importlib.util
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[1]
SEED = 0


class Mutant(NamedTuple):
    old: ast.expr
    new: ast.expr

    def __str__(self):
        return f"{self.old.lineno}: {ast.unparse(self.old)}  ->  {ast.unparse(self.new)}"

    def applied_to(self, source):
        """Return the bytes of a source file with this change."""
        old, lines = self.old, source.splitlines(keepends=True)
        start = sum(map(len, lines[: old.lineno - 1])) + old.col_offset
        end = sum(map(len, lines[: old.end_lineno - 1])) + old.end_col_offset
        return source[:start] + f"({ast.unparse(self.new)})".encode() + source[end:]


def conditions(source):
    """Return each `and`, `or` and comparison of a source file, and whatever else decides an `if`
    or a `while`."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.BoolOp | ast.Compare):
            found.add(node)
        elif isinstance(node, ast.If | ast.IfExp | ast.While):
            found.add(node.test)
        elif isinstance(node, ast.comprehension):
            found.update(node.ifs)
    operands = {each for node in found if isinstance(node, ast.BoolOp) for each in node.values}
    found -= {node for node in operands if isinstance(node, ast.Compare)}  # these get dropped
    real = (node for node in found if ast.unparse(node) not in ("True", "TYPE_CHECKING"))
    return sorted(real, key=lambda node: (node.lineno, node.col_offset, ast.unparse(node)))


def mutants_of(condition):
    if not isinstance(condition, ast.BoolOp):
        return [Mutant(condition, ast.UnaryOp(ast.Not(), condition))]
    return [
        Mutant(condition, ast.BoolOp(condition.op, [v for v in condition.values if v is not gone]))
        for gone in condition.values
    ]


def choose(source, lines, sample):
    """Return all mutants, or for a sample, one each of that many conditions."""
    groups = [mutants_of(c) for c in conditions(source) if not lines or c.lineno in lines]
    if sample is None:
        return [mutant for group in groups for mutant in group]
    dice = random.Random(SEED)
    numbers = sorted(dice.sample(range(len(groups)), min(sample, len(groups))))
    return [dice.choice(groups[number]) for number in numbers]


class KillersFirst:
    """A pytest plugin that notes each failing test in a file, and runs the latest ones first."""

    def __init__(self, notes):
        self._notes = notes

    def pytest_collection_modifyitems(self, items):
        killers = self._notes.read_text("utf-8").splitlines() if self._notes.exists() else []
        rank = {name: number for number, name in enumerate(killers, 1)}
        items.sort(key=lambda item: -rank.get(item.nodeid, 0))

    def pytest_runtest_logreport(self, report):
        if report.failed:
            with self._notes.open("a", encoding="utf-8") as notes:
                print(report.nodeid, file=notes)


def run_pytest(copy, tests):
    """Turn this child process into a silent run of the copy's tests."""
    os.chdir(copy)
    os.environ["PYTHONPATH"] = sys.path[0] = str(copy)
    del sys.modules["tests"]  # it is the checkout's
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    options = ["-x", "--tb=no", "--assert=plain", f"--basetemp={copy.parent / 'temporary'}"]
    sys.exit(pytest.main([*options, *tests], [KillersFirst(copy.parent / "killers.txt")]))


def passes(copy, tests, timeout=None):
    """Say whether the tests pass in time. Where the child is forked, it has pytest loaded."""
    child = multiprocessing.Process(target=run_pytest, args=(copy, tests))
    child.start()
    child.join(timeout)
    child.kill()
    child.join()
    return child.exitcode == 0


def survivors(file, mutants, tests):
    """Yield the mutants of a file under which the tests still pass."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "checkout")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", ".*cache*", "*venv"))
        started = time.monotonic()
        if not passes(copy, tests):
            sys.exit("the tests do not pass even without a mutant")
        timeout = 30 + 3 * (time.monotonic() - started)
        target = copy / file.resolve().relative_to(ROOT)
        source = target.read_bytes()
        for mutant in mutants:
            target.write_bytes(mutant.applied_to(source))
            # Python would trust the bytecode of a mutant of the same size and second.
            Path(importlib.util.cache_from_source(target)).unlink(missing_ok=True)
            if passes(copy, tests, timeout):
                yield mutant


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutate")
    parser.add_argument("file", type=Path, help="the source file to change")
    parser.add_argument("tests", nargs="+", help="the tests, as pytest names them from the root")
    parser.add_argument("--sample", type=int, help="try this many conditions, always the same")
    parser.add_argument("--lines", type=int, nargs="+", help="try only conditions that start here")
    arguments = parser.parse_args()
    mutants = choose(arguments.file.read_bytes(), arguments.lines, arguments.sample)
    alive = 0
    for mutant in survivors(arguments.file, mutants, arguments.tests):
        print(f"survived {arguments.file}:{mutant}", flush=True)
        alive += 1
    killed = len(mutants) - alive
    print(f"{arguments.file}: {len(mutants)} mutants, {killed} killed, {alive} survived")
    return 1 if alive else 0


if __name__ == "__main__":
    sys.exit(main())
