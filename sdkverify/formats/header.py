"""The headers that one of HIP's headers includes."""

import re

_COMMENT = re.compile(r"/(?:/[^\n]*+|\*(?:[^*]++|\*(?!/))*+(?:\*/)?)")
_INCLUDE = re.compile(r'#[ \t]*+include[ \t]*+(?:<(hip/[^>\n]{1,200})>|"([^"\n]{1,200})")')
_OPTIONAL = re.compile(r'__has_include[ (]{1,9}[<"]([^>"\n]{1,200})')


def read_includes(text: str) -> tuple[str, ...]:
    """Those in quotes or under hip/, without any that the file tests for first."""
    text = _COMMENT.sub("", text)
    named = dict.fromkeys(angled or quoted for angled, quoted in _INCLUDE.findall(text))
    optional = set(_OPTIONAL.findall(text))
    return tuple(name for name in named if name not in optional)
