"""The exceptions of sdkverify."""

from collections.abc import Iterable


class SdkVerifyError(Exception):
    """A command could not run. The message names the file and the cause; the CLI exits 2."""


class FormatError(Exception):
    """A parser met bytes that are not what they claim to be. The caller knows which file."""


def cause_of(error: BaseException) -> str:
    """Return an exception's own words, without an errno or a repeated file name."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def nearest(word: str, valid: Iterable[str]) -> str:
    """Return the valid word that is most like a mistyped one."""
    import difflib

    return difflib.get_close_matches(word.lower(), list(valid), n=1, cutoff=0)[0]
