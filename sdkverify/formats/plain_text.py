"""Reads small facts out of plain text: absolute paths, included headers and versions."""

import re

from sdkverify.errors import FormatError

_START = r"(?:(?<![\w./\\}%)$:~*^\]-])|(?<=-[IL])|(?<=[A-Za-z]{2}:))"
_REST = r"[^\s\"';,<>|)]*"
_ABSOLUTE = re.compile(rf"{_START}(?:[A-Za-z]:[/\\](?!/)|/(?=[\w.-]+/[\w.-])){_REST}")
_EVERY_MACHINE = re.compile(
    r"/(?:usr|s?bin|lib|lib64|etc|dev|proc|sys|var|run|tmp)/|[a-z]:[/\\]+(?:windows\b|$)",
    re.IGNORECASE,
)
_BUILD_ROOT = re.compile(
    r"[a-z]:(?![/\\]+program)|/(?:opt/rocm|home/|__w/|github/|build|work|therock|mnt/|[a-z]/a/)",
    re.IGNORECASE,
)
# What, before a path on its line, makes it a comment, a message, a test or a fallback.
_NOT_A_NEED = re.compile(
    r"^\s*(?:#(?!!)|::|\[|@?(?:rem|echo|printf?|write-\w+|if|elif|else|elsif|for|unless|test)\b)"
    r"|:[-=]|\|\||&&|[=!]~|\s(?://|or)\s|\.get\(|getenv\(|default\w{0,40} *=",
    re.IGNORECASE,
)
_LONGEST_LINE = 1000
_PROSE = re.compile(
    r"""(\"{3}|'{3}).*?(?:\1|\Z)|<#.*?(?:#>|\Z)|\n=(?:head|pod).*?(?:\n=cut|\Z)"""
    r"""|<<[-~]?['"]?(\w{1,40}).*?(?:\n\2|\Z)""",
    re.DOTALL,
)

_COMMENT = re.compile(r"/(?:/[^\n]*+|\*(?:[^*]++|\*(?!/))*+(?:\*/)?)")
_INCLUDE = re.compile(r'#[ \t]*+include[ \t]*+(?:<(hip/[^>\n]{1,200})>|"([^"\n]{1,200})")')
_OPTIONAL = re.compile(r'__has_include[ (]{1,9}[<"]([^>"\n]{1,200})')


def absolute_paths(text: str) -> list[str]:
    """Return the absolute paths in `text` that a user's machine need not have."""
    return [path for path in _ABSOLUTE.findall(text) if not _EVERY_MACHINE.match(path)]


def build_paths(text: str) -> list[str]:
    """Return the absolute paths in `text` below a folder where SDKs are built or installed.

    This is for text that is full of slashes which are not paths.
    """
    return list(filter(_BUILD_ROOT.match, absolute_paths(text)))


def read_pkg_config(text: str) -> tuple[str, ...]:
    """Return the absolute paths in a .pc file, outside its comments and descriptions."""
    lines = (line.partition("#")[0] for line in text.split("\n"))
    fields = (line for line in lines if not re.match(r"\s*(Description|URL|Name)\s*:", line))
    return tuple(dict.fromkeys(path for line in fields for path in absolute_paths(line)))


def read_script(text: str) -> tuple[str, ...]:
    """Return the builder's paths on those lines of a script that always run.

    An indented line is taken as conditional once the script has had an `if` or the like.
    """
    found, branched = [], False
    for line in _PROSE.sub("", text).split("\n"):
        code = line[:_LONGEST_LINE].partition(" #")[0]
        branched = branched or bool(re.match(r"(?i)\s*@?(if|unless|case|for|def|sub|try)\b", code))
        if "/" not in code and "\\" not in code:
            continue
        if (branched and code[:1].isspace()) or re.search(r"\s(if|unless)\s", code):
            continue
        for path in build_paths(code)[:8]:
            if not _NOT_A_NEED.search(code.partition(path)[0]):
                found.append(path)
    return tuple(dict.fromkeys(found))


def read_includes(text: str) -> tuple[str, ...]:
    """Return the headers that one of HIP's includes in quotes or from hip/.

    Any that it tests for with `__has_include` are left out.
    """
    text = _COMMENT.sub("", text)
    named = dict.fromkeys(angled or quoted for angled, quoted in _INCLUDE.findall(text))
    optional = set(_OPTIONAL.findall(text))
    return tuple(name for name in named if name not in optional)


def read_version(text: str) -> str:
    """Return the version in a header, a KEY=value file, HIP's VERSION file or a one-line file."""
    fields = dict(
        re.findall(
            r"^[ \t]*(?:#[ \t]*define[ \t]+)?(?:HIP|ROCM)_VERSION_(MAJOR|MINOR|PATCH)"
            r"[ \t=]+[(\"]?([0-9]{1,18})",
            text,
            re.MULTILINE,
        )
    )
    if "MAJOR" in fields and "MINOR" in fields:
        return f"{fields['MAJOR']}.{fields['MINOR']}.{fields.get('PATCH', 0)}"
    numbers = re.findall(r"^[ \t]*([0-9][\w.+-]{0,63})", text, re.MULTILINE | re.ASCII)
    if numbers and re.match(r"\d+\.\d", numbers[0]):
        return str(numbers[0])
    if len(numbers) >= 3 and numbers[0].isdigit() and numbers[1].isdigit():
        return ".".join(numbers[:3])
    raise FormatError("it states no version")


def read_fields(text: str, name: str) -> tuple[str, ...]:
    """Return the values of one field of a wheel's METADATA or WHEEL."""
    from email.parser import HeaderParser  # its imports would slow every start

    return tuple(str(value).strip() for value in HeaderParser().parsestr(text).get_all(name, ()))
