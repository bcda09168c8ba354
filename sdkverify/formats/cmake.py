"""CMake package files: what `find_package` is certain to need on Windows.

This follows variables and `if` just far enough to read generated config and export files. What
depends on the user's settings is unknown, and nothing unknown is reported.
"""

import posixpath
import re
from collections.abc import Iterator

from sdkverify.errors import FormatError
from sdkverify.formats.plain_text import absolute_paths, build_paths
from sdkverify.model import CMakeFile

IMPORT_PREFIX = "${_IMPORT_PREFIX}"

_HERE, _UNKNOWN = "\x01", "\x02"  # stand for the file's folder, and for an unknown value
_FIXED = {
    "WIN32": "1",
    "UNIX": "",
    "APPLE": "",
    "CMAKE_SYSTEM_NAME": "Windows",
    "HIP_PLATFORM": "amd",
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
    """What a file needs, and the absolute paths that it relies on."""
    reader = _Reader()
    for command, arguments in _commands(text):
        reader.run(command, arguments)
    if len(reader.blocks) > 1:
        raise FormatError("it is cut short: an if() or another block is never closed")
    facts = CMakeFile(
        tuple(dict.fromkeys(reader.paths)),
        tuple(dict.fromkeys(reader.packages)),
        reader.config_glob,
        reader.prefix or _relative(reader.variables["PACKAGE_PREFIX_DIR"]) or "",
        tuple(dict.fromkeys(reader.optional)),
    )
    settled = (path for paths in reader.assigned.values() for path in paths)
    return facts, tuple(dict.fromkeys([*reader.absolute, *settled]))


def _commands(text: str) -> Iterator[tuple[str, list[str]]]:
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
        depth += (word == "(") - (word == ")")
        if depth:
            arguments.append(value)
        else:
            yield name, arguments
    if depth:
        raise FormatError(f"it is cut short: {name[:40]}( is never closed")


def _relative(value: str) -> str | None:
    """A value as a path of CMakeFile, if it is inside the package's tree and wholly known."""
    for base, spelling in ((_HERE, "."), (IMPORT_PREFIX, IMPORT_PREFIX)):
        rest = value.removeprefix(base)
        if rest != value and rest[:1] in ("", "/") and not re.search(r"[\x01\x02$]", rest):
            return posixpath.normpath("." + rest) if base == _HERE else spelling + rest
    return None


class _Reader:
    def __init__(self) -> None:
        self.variables = {
            "CMAKE_CURRENT_LIST_DIR": _HERE,
            "CMAKE_CURRENT_LIST_FILE": f"{_HERE}/file",
            "_IMPORT_PREFIX": IMPORT_PREFIX,
            "PACKAGE_PREFIX_DIR": IMPORT_PREFIX,
        }
        # For each open block: whether it runs, and whether an earlier branch did. None is maybe.
        self.blocks: list[tuple[bool | None, bool | None]] = [(True, True)]
        self.paths: list[str] = []
        self.optional: list[str] = []
        self.packages: list[str] = []
        self.absolute: list[str] = []
        self.assigned: dict[str, list[str]] = {}  # the builder's paths that variables end up with
        self.config_glob = self.prefix = ""
        self.imports_binaries = self.has_targets = self.returned = False

    def run(self, command: str, arguments: list[str]) -> None:
        words = [self._expand(argument) for argument in arguments]
        if command == "if" or command in _BLOCKS:
            self._open(self._truth(words) if command == "if" else None, False)
        elif command in ("else", "elseif") and len(self.blocks) > 1:
            self._open(command == "else" or self._truth(words), self.blocks.pop()[1])
        elif command in _ENDS and len(self.blocks) > 1:
            self.blocks.pop()
        elif command == "return":
            self.returned |= bool(self.blocks[-1][0])
        elif words and self.blocks[-1][0] is not False and not self.returned:
            self._assign(command, words)
            if command == "include" and (path := _relative(words[0])):
                self.has_targets = True
                if not self.blocks[-1][0] or "OPTIONAL" in words:
                    self.optional.append(path)
            self.has_targets |= command == "add_library"
            if self.blocks[-1][0]:
                self._record(command, words)

    def _open(self, truth: bool | None, taken: bool | None) -> None:
        runs = _all([self.blocks[-1][0], _not(taken), truth])
        self.blocks.append((runs, _any([taken, truth])))

    def _value(self, name: str) -> str:
        return _FIXED.get(name, self.variables.get(name, _UNKNOWN))

    def _expand(self, word: str) -> str:
        if word.count("${") > 64:
            return _UNKNOWN
        word = re.sub(r"\$ENV\{[^{}]*\}", _UNKNOWN, word)
        return re.sub(r"\$\{([^${}]*)\}", lambda found: self._value(found[1]), word)

    def _truth(self, words: list[str]) -> bool | None:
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
                value = left if _HERE in left or left in _FIXED.values() else self._value(left)
                return None if _UNKNOWN in value + right else value == right
            case [word]:
                value = _FIXED.get(word, self.variables.get(word, word)).upper()
                if value in ("1", "ON", "YES", "TRUE"):
                    return True
                if value in ("", "0", "OFF", "NO", "FALSE"):
                    return False
        return None

    def _assign(self, command: str, words: list[str]) -> None:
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
        known = self.blocks[-1][0] and len(value) <= _LONGEST_VARIABLE
        self.variables[words[0]] = value if known else _UNKNOWN

    def _record(self, command: str, words: list[str]) -> None:
        match command, words:
            case "include", [path, *options] if "OPTIONAL" not in options:
                self._need(path)
            case "set_and_check", [_, path]:
                self._need(path)
            case "list", ["APPEND", name, *paths] if "import_check_files" in name.lower():
                self._need(*paths)
            case (("set_target_properties" | "set_property"), _):
                for name, value in zip(["", *words], words, strict=False):
                    if _LOCATION.match(name):
                        self._need(*value.split(";"))
                    self._note_absolute(value)
            case "set", [name, *values] if "CACHE" not in values and not _OPTIONAL.search(name):
                self.assigned[name] = build_paths(_masked(" ".join(values)))
            case (("target_include_directories" | "target_link_libraries" | "execute_process"), _):
                self._note_absolute(*words)
            case (("find_dependency" | "find_package"), [package, *options]):
                if (
                    command == "find_dependency" or "REQUIRED" in options
                ) and _UNKNOWN not in package:
                    self.packages.append(package)
            case (("add_library" | "add_executable"), _) if "IMPORTED" in words:
                self.imports_binaries |= "INTERFACE" not in words
            case "file", ["GLOB", _, pattern] if self.imports_binaries:
                if pattern.endswith("-*.cmake"):
                    self.config_glob = _relative(pattern) or ""
                    self.prefix = _relative(self._value("_IMPORT_PREFIX")) or ""

    def _need(self, *values: str) -> None:
        self.paths += filter(None, map(_relative, values))
        self._note_absolute(*values)

    def _note_absolute(self, *values: str) -> None:
        for value in values:
            self.absolute += absolute_paths(_masked(value))


def _masked(value: str) -> str:
    """So that what follows a variable is not taken for the start of a path."""
    return re.sub("[\x01\x02]", "${}", value)


def _not(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _all(truths: list[bool | None]) -> bool | None:
    return False if False in truths else None if None in truths else True


def _any(truths: list[bool | None]) -> bool | None:
    return _not(_all([_not(truth) for truth in truths]))
