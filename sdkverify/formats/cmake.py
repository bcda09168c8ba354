"""Reads from a CMake package file what `find_package` is certain to need on one system.

This follows variables and `if` just far enough to read generated config and export files. What
depends on the user's settings is unknown, and nothing unknown is reported.
"""

import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from sdkverify.errors import FormatError
from sdkverify.formats.plain_text import absolute_paths, build_paths
from sdkverify.model import CMakeBranch, CMakeFile
from sdkverify.rocm.platforms import PlatformName

IMPORT_PREFIX = "${_IMPORT_PREFIX}"

_HERE, _UNKNOWN = "\x01", "\x02"  # stand for the file's folder, and for an unknown value
_ANYWHERE = {"APPLE": "", "HIP_PLATFORM": "amd"}
_FIXED: dict[PlatformName, dict[str, str]] = {
    "windows": {"WIN32": "1", "UNIX": "", "CMAKE_SYSTEM_NAME": "Windows", **_ANYWHERE},
    "linux": {"WIN32": "", "UNIX": "1", "CMAKE_SYSTEM_NAME": "Linux", **_ANYWHERE},
}
_TOKEN = re.compile(
    r"#\[(=*)\[.*?(?:\]\1\]|\Z)|#[^\n]*"
    r'|\[(=*)\[(?P<bracket>.*?)(?:\]\2\]|\Z)|"(?P<quoted>(?:[^"\\]|\\.)*+)"?'
    r'|(?P<word>[()]|(?:[^\s()#"\\]|\\.)++)',
    re.DOTALL,
)
_LOCATION = re.compile(r"IMPORTED_(LOCATION|IMPLIB)|INTERFACE_(SYSTEM_)?INCLUDE_DIRECTORIES$")
_OPTIONAL = re.compile(r"hint|search|default|fallback|candidate", re.IGNORECASE)
_BLOCKS = ("foreach", "while", "function", "macro")
_ENDS = ("endif", *(f"end{block}" for block in _BLOCKS))
_LONGEST_VARIABLE = 512  # longer than any path; it stops a value that doubles on every line


def read_cmake(text: str) -> tuple[CMakeFile, tuple[str, ...]]:
    """Return what a file needs on Windows, and the absolute paths that it relies on there.

    Where either differs on Linux, the first has both as `on_linux`.
    """
    commands = list(_commands(text))
    facts, absolute = _follow(commands, "windows")
    if (on_linux := _follow(commands, "linux")) != (facts, absolute):
        facts = replace(facts, on_linux=CMakeBranch(*on_linux))
    return facts, absolute


def _follow(
    commands: Iterable[tuple[str, list[str]]], platform: PlatformName
) -> tuple[CMakeFile, tuple[str, ...]]:
    """Return what the commands need on one system, and the absolute paths that they rely on."""
    interpreter = _Interpreter(_FIXED[platform])
    for command, arguments in commands:
        interpreter.run(command, arguments)
    if len(interpreter.blocks) > 1:
        raise FormatError("it is cut short: an if() or another block is never closed")
    facts = CMakeFile(
        tuple(dict.fromkeys(interpreter.paths)),
        tuple(dict.fromkeys(interpreter.packages)),
        interpreter.config_glob,
        interpreter.prefix or _relative(interpreter.variables["PACKAGE_PREFIX_DIR"]) or "",
        tuple(dict.fromkeys(interpreter.optional)),
    )
    settled = (path for paths in interpreter.assigned.values() for path in paths)
    return facts, tuple(dict.fromkeys([*interpreter.absolute, *settled]))


def _commands(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each command's name in lower case, with its arguments unexpanded."""
    name, arguments, depth = "", list[str](), 0
    for token in _TOKEN.finditer(text):
        word = token["word"]
        value = next((v for v in (word, token["quoted"], token["bracket"]) if v is not None), None)
        if value is None:
            continue
        if not depth:
            if word == "(":
                arguments, depth = [], 1
            else:
                name = value.lower()
            continue
        if word == "(":
            depth += 1
        elif word == ")":
            depth -= 1
        if depth:
            arguments.append(value)
        else:
            yield name, arguments
    if depth:
        raise FormatError(f"it is cut short: {name[:40]}( is never closed")


def _relative(value: str) -> str | None:
    """Return a value as a path of CMakeFile, if it is in the package's tree and wholly known."""
    for base, spelling in ((_HERE, "."), (IMPORT_PREFIX, IMPORT_PREFIX)):
        rest = value.removeprefix(base)
        if rest != value and rest[:1] in ("", "/") and not re.search(r"[\x01\x02$]", rest):
            return posixpath.normpath("." + rest) if base == _HERE else spelling + rest
    return None


class _Block(NamedTuple):
    """An open if(), loop or function. In both fields, None means maybe."""

    runs: bool | None
    any_branch_taken: bool | None


class _Interpreter:
    """Follows one file's commands, and gathers what those that are certain to run need."""

    def __init__(self, fixed: dict[str, str]) -> None:
        self.fixed = fixed
        self.variables = {
            "CMAKE_CURRENT_LIST_DIR": _HERE,
            "CMAKE_CURRENT_LIST_FILE": f"{_HERE}/file",
            "_IMPORT_PREFIX": IMPORT_PREFIX,
            "PACKAGE_PREFIX_DIR": IMPORT_PREFIX,
        }
        self.blocks = [_Block(runs=True, any_branch_taken=True)]  # the file, then the open blocks
        self.paths: list[str] = []
        self.optional: list[str] = []
        self.packages: list[str] = []
        self.absolute: list[str] = []
        self.assigned: dict[str, list[str]] = {}  # the builder's paths that variables end up with
        self.config_glob = self.prefix = ""
        self.imports_binaries = self.has_targets = self.returned = False

    def run(self, command: str, arguments: list[str]) -> None:
        """Follow one command."""
        words = [self._expand(argument) for argument in arguments]
        if command == "if" or command in _BLOCKS:
            self._open(self._truth(words) if command == "if" else None, False)
        elif command in ("else", "elseif") and len(self.blocks) > 1:
            previous_branch = self.blocks.pop()
            self._open(command == "else" or self._truth(words), previous_branch.any_branch_taken)
        elif command in _ENDS and len(self.blocks) > 1:
            self.blocks.pop()
        elif command == "return":
            self.returned |= bool(self.blocks[-1].runs)
        elif words and self.blocks[-1].runs is not False and not self.returned:
            self._assign(command, words)
            if command == "include" and (path := _relative(words[0])):
                self.has_targets = True
                if not self.blocks[-1].runs or "OPTIONAL" in words:
                    self.optional.append(path)
            self.has_targets |= command == "add_library"
            if self.blocks[-1].runs:
                self._record(command, words)

    def _open(self, truth: bool | None, taken: bool | None) -> None:
        """Enter a branch whose condition is `truth`. `taken` is whether an earlier branch ran."""
        runs = _all([self.blocks[-1].runs, _not(taken), truth])
        self.blocks.append(_Block(runs, _any([taken, truth])))

    def _value(self, name: str) -> str:
        return self.fixed.get(name, self.variables.get(name, _UNKNOWN))

    def _expand(self, word: str) -> str:
        """Return a word with each variable replaced by its value, or by the mark for unknown."""
        if word.count("${") > 64:
            return _UNKNOWN
        word = re.sub(r"\$ENV\{[^{}]*\}", _UNKNOWN, word)
        return re.sub(r"\$\{([^${}]*)\}", lambda found: self._value(found[1]), word)

    def _truth(self, words: list[str]) -> bool | None:
        """Return the value of a condition, or None if it cannot be known."""
        if "(" in words or len(words) > 64:
            return None
        for operator, combine in (("OR", _any), ("AND", _all)):
            if operator in words:
                at = words.index(operator)
                return combine([self._truth(words[:at]), self._truth(words[at + 1 :])])
        match words:
            case ["NOT", *rest]:
                return _not(self._truth(rest))
            case ["TARGET", _]:  # until one can exist, this is a guard against a second run
                return None if self.has_targets else False
            case [left, "STREQUAL", right]:
                value = left if _HERE in left or left in self.fixed.values() else self._value(left)
                return None if _UNKNOWN in value + right else value == right
            case [word]:
                value = self.fixed.get(word, self.variables.get(word, word)).upper()
                if value in ("1", "ON", "YES", "TRUE"):
                    return True
                if value in ("", "0", "OFF", "NO", "FALSE"):
                    return False
        return None

    def _assign(self, command: str, words: list[str]) -> None:
        """Update the variable that a command sets, if it sets one."""
        match command, words:
            case (("set" | "set_and_check"), [_, value]):
                pass
            case "get_filename_component", [_, path, "PATH" | "DIRECTORY"]:
                value = f"{path}/.."
            case "get_filename_component", [_, value, "ABSOLUTE" | "REALPATH"]:
                pass
            case (("set" | "unset" | "get_filename_component"), _):
                value = _UNKNOWN
            case _:
                return
        self.assigned.pop(words[0], None)
        known = self.blocks[-1].runs and len(value) <= _LONGEST_VARIABLE
        self.variables[words[0]] = value if known else _UNKNOWN

    def _record(self, command: str, words: list[str]) -> None:
        """Note the files, packages and absolute paths of a command that is certain to run."""
        match command, words:
            case "include", [path, *options] if "OPTIONAL" not in options:
                self._need(path)
            case "set_and_check", [_, path]:
                self._need(path)
            case "list", ["APPEND", name, *paths] if "import_check_files" in name.lower():
                self._need(*paths)
            case (("set_target_properties" | "set_property"), _):
                for name, value in itertools.pairwise(["", *words]):
                    if _LOCATION.match(name):
                        self._need(*value.split(";"))
                    self._note_absolute(value)
            case "set", [name, *values] if "CACHE" not in values and not _OPTIONAL.search(name):
                self.assigned[name] = build_paths(_masked(" ".join(values)))
            case (("target_include_directories" | "target_link_libraries" | "execute_process"), _):
                self._note_absolute(*words)
            case (("find_dependency" | "find_package"), [package, *options]):
                is_required = command == "find_dependency" or "REQUIRED" in options
                if is_required and _UNKNOWN not in package:
                    self.packages.append(package)
            case (("add_library" | "add_executable"), _) if "IMPORTED" in words:
                self.imports_binaries |= "INTERFACE" not in words
            case "file", ["GLOB", _, pattern] if self.imports_binaries:
                if pattern.endswith("-*.cmake"):
                    self.config_glob = _relative(pattern) or ""
                    self.prefix = _relative(self._value("_IMPORT_PREFIX")) or ""

    def _need(self, *values: str) -> None:
        """Note that these paths must exist."""
        self.paths += filter(None, map(_relative, values))
        self._note_absolute(*values)

    def _note_absolute(self, *values: str) -> None:
        for value in values:
            self.absolute += absolute_paths(_masked(value))


def _masked(value: str) -> str:
    """Spell our marks as `${}`, so that what follows one is not taken for the start of a path."""
    return re.sub("[\x01\x02]", "${}", value)


def _not(truth: bool | None) -> bool | None:
    """Negate a truth that may be unknown."""
    return None if truth is None else not truth


def _all(truths: list[bool | None]) -> bool | None:
    """Return the AND of truths that may be unknown."""
    if False in truths:
        return False
    return None if None in truths else True


def _any(truths: list[bool | None]) -> bool | None:
    """Return the OR of truths that may be unknown."""
    return _not(_all([_not(truth) for truth in truths]))
