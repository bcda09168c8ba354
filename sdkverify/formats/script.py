"""Absolute paths in scripts and pkg-config files."""

import re

_START = r"(?:(?<![\w./\\}%)$:~*\]-])|(?<=-[IL])|(?<=[A-Za-z]{2}:))"
_REST = r"[^\s\"';,<>|)]*"
_ABSOLUTE = re.compile(rf"{_START}(?:[A-Za-z]:[/\\](?!/)|/(?=[\w.-]+/[\w.-])){_REST}")
_EVERY_MACHINE = re.compile(
    r"/(?:usr|s?bin|lib|lib64|etc|dev|proc|sys|var|run|tmp)/|[a-z]:[/\\]+(?:windows\b|$)",
    re.IGNORECASE,
)
# Scripts are full of slashes that are not paths, so only build and install roots count there.
_BUILD_ROOT = re.compile(
    r"[a-z]:(?![/\\]+program)|/(?:opt/rocm|home/|__w/|github/|build|work|therock|mnt/|[a-z]/a/)",
    re.IGNORECASE,
)
_NOT_A_NEED = re.compile(
    r"^(?:#(?!!)|::|\s|@?(?:rem|echo|print|printf|write-\w+|if|elif|else|elsif|for|unless)\b)"
    r"|:[-=]|\|\||\s(?://|or|unless|if)\s|\.get\(|getenv\(|default",
    re.IGNORECASE,
)


def absolute_paths(text: str) -> list[str]:
    """The absolute paths in `text` that a user's machine need not have."""
    return [path for path in _ABSOLUTE.findall(text) if not _EVERY_MACHINE.match(path)]


def read_pkg_config(text: str) -> tuple[str, ...]:
    lines = (line.partition("#")[0] for line in text.split("\n"))
    fields = (line for line in lines if not re.match(r"\s*(Description|URL|Name)\s*:", line))
    return tuple(dict.fromkeys(path for line in fields for path in absolute_paths(line)))


def read_script(text: str) -> tuple[str, ...]:
    """The builder's paths on lines that always run: not comments, messages, defaults, or
    indented lines, which are usually conditional."""
    prose = r'(?s)""".*?(?:"""|\Z)|<#.*?(?:#>|\Z)|\n=(?:head|pod).*?(?:\n=cut|\Z)'
    lines = (line.partition(" #")[0] for line in re.sub(prose, "", text).split("\n"))
    code = (line for line in lines if "/" in line or "\\" in line)
    paths = (path for line in code if not _NOT_A_NEED.search(line) for path in absolute_paths(line))
    return tuple(dict.fromkeys(filter(_BUILD_ROOT.match, paths)))
