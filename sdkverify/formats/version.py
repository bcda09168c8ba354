"""The files that state a ROCm or HIP version."""

import re

from sdkverify.errors import FormatError


def read_version(text: str) -> str:
    """The version in a header, a KEY=value file, HIP's VERSION file or a one-line file."""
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
