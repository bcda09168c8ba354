"""The archive's name: <what>-dist-windows-<archs>-<version>-<variant>.tar.gz."""

import re

from sdkverify.base import disk, limits
from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError, SdkVerifyError
from sdkverify.formats.version import read_version
from sdkverify.policy.rules import Package
from sdkverify.rocm.archs import arch_tag
from sdkverify.rocm.layout import PREFIX_FOLDERS
from sdkverify.sdk import Sdk

ARCHIVE, CHECKSUM, MANIFEST = ".tar.gz", ".tar.gz.sha256", ".manifest.json"


def is_product(name: str) -> bool:
    """Whether `pack` could have written a file of this name."""
    return "-dist-windows-" in name and name.endswith((ARCHIVE, CHECKSUM, MANIFEST))


def read_version_file(path: disk.StrPath) -> str:
    try:
        return read_version(decode_text(disk.read_small(path, limits.TEXT_BYTES)))
    except FormatError as error:
        raise SdkVerifyError(f"{path}: {error}") from None


def root_folder(package: Package) -> str:
    return package.root or package.what


def validate_parts(package: Package, version: str | None) -> None:
    """Each part becomes a piece of a file name, and the root a folder on the user's machine."""
    optional = {"variant": package.variant, "arch tag": package.arch_tag, "root": package.root}
    parts = {"what": package.what, "version": version} | {k: v for k, v in optional.items() if v}
    for part, text in parts.items():
        if text is not None and not re.fullmatch(r"\w([\w.+-]{0,99}[\w+])?", text, re.ASCII):
            raise SdkVerifyError(
                f"the {part} '{text}' cannot be part of an archive's name; use letters and "
                "digits, with . _ + - between them"
            )
    if root_folder(package).lower() in PREFIX_FOLDERS:
        raise SdkVerifyError(
            f"'{root_folder(package)}' cannot be the archive's leading directory; set package.root"
        )


def base_name(sdk: Sdk) -> str:
    """The name without its extension."""
    package = sdk.rules.package
    archs = package.arch_tag or arch_tag(package.archs or sdk.coverage.concrete_archs)
    version = sdk.label or sdk.versions.rocm or sdk.versions.hip
    if not version:
        raise SdkVerifyError(
            f"{sdk.own.name} states no version in rocm_version.h, .info/version, hip_version.h or "
            ".hipVersion; pass --version or --version-file"
        )
    if not archs:
        raise SdkVerifyError(f"{sdk.own.name} has no arch to name the archive by; pass --arch-tag")
    return "-".join(filter(None, (package.what, "dist-windows", archs, version, package.variant)))
