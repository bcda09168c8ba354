"""The archive's name and format."""

import re

from sdkverify.analysis import Analysis
from sdkverify.base import disk, limits
from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError, SdkVerifyError
from sdkverify.formats.plain_text import read_version
from sdkverify.policy.rules import Package
from sdkverify.rocm.archs import arch_tag
from sdkverify.rocm.layout import PREFIX_FOLDERS
from sdkverify.scan.manifest import products_of
from sdkverify.scan.roles import Role, role_of
from sdkverify.writing.destinations import FORMATS

_DEFAULT = "{what}-dist-windows-{archs}-{version}-{variant}"
_PLACEHOLDER = re.compile(r"\{(what|archs|version|variant)\}")
_FILE_NAME = re.compile(r'[^<>:"/\\|?*\x00-\x1f\ud800-\udfff]{1,200}')
_ANY_ARCH = "multiarch"  # as TheRock calls it


def format_in(name: str) -> str | None:
    """The format that a file name's extension stands for."""
    return next((kind for kind, f in FORMATS.items() if name.lower().endswith(f.extensions)), None)


def without_extension(name: str) -> str:
    endings = (end for f in FORMATS.values() for end in f.extensions if name.lower().endswith(end))
    return name[: len(name) - len(next(endings, ""))]


def is_product(name: str) -> bool:
    """Whether `pack` could have written this file under the default name."""
    endings = (product for f in FORMATS.values() for product in products_of(f.extensions[0]))
    return "-dist-windows-" in name and name.endswith(tuple(endings))


def choose_format(package: Package) -> str:
    """Checks the template too."""
    template, kind = package.name, package.archive
    if kind is not None and kind not in FORMATS:
        raise SdkVerifyError(f"the archive format is '{kind}', not one of {', '.join(FORMATS)}")
    literal = _PLACEHOLDER.sub("x", template)
    if unknown := re.search(r"\{[^{}]*\}?|\}", literal):
        raise SdkVerifyError(
            f"the name '{template}' has {unknown[0]}; the placeholders are {{what}}, {{archs}}, "
            "{version} and {variant}"
        )
    if template and (not _FILE_NAME.fullmatch(literal) or literal.startswith((".", " "))):
        raise SdkVerifyError(f"the name '{template}' is not a file name; --out gives the folder")
    named = format_in(template)
    if not named and role_of(literal) is Role.ARCHIVE:
        usual = ", ".join(each.extensions[0] for each in FORMATS.values())
        raise SdkVerifyError(f"the name '{template}' is of no format that pack writes ({usual})")
    if named and kind and named != kind:
        raise SdkVerifyError(f"the name '{template}' is that of a {named}, not of a {kind}")
    return named or kind or "tar.gz"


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


def archive_name(sdk: Analysis, archs: tuple[str, ...], variant: str, kind: str) -> str:
    """A part that the template does not use need not be known."""
    package = sdk.rules.package
    if not package.name and not sdk.tree.modules and any(f.is_host_elf for f in sdk.tree.files):
        raise SdkVerifyError(
            f"{sdk.tree.name} has Linux binaries and none for Windows, so it cannot be named "
            "-dist-windows-; pass --name"
        )
    template = package.name or _DEFAULT
    if not variant:  # it takes its separator with it
        template = re.sub(r"[-_.]\{variant\}|\{variant\}[-_]?", "", template)
    parts = {"what": package.what, "variant": variant}
    if "{version}" in template:
        parts["version"] = _version(sdk)
    if "{archs}" in template:
        parts["archs"] = package.arch_tag or arch_tag(archs) or _any_arch(sdk)
    name = _PLACEHOLDER.sub(lambda found: parts[found[1]], template)
    name = name if format_in(name) else name + FORMATS[kind].extensions[0]
    if not without_extension(name):
        raise SdkVerifyError(f"the name '{package.name}' comes out as {name}; pass --variant")
    return name


def _version(sdk: Analysis) -> str:
    if version := sdk.label or sdk.versions.rocm or sdk.versions.hip:
        return version
    raise SdkVerifyError(
        f"{sdk.tree.name} states no version in rocm_version.h, .info/version, hip_version.h, "
        ".hipVersion or a HIP DLL; pass --version or --version-file"
    )


def _any_arch(sdk: Analysis) -> str:
    if sdk.needs_no_device_code:
        return _ANY_ARCH
    raise SdkVerifyError(f"{sdk.tree.name} has no arch to name the archive by; pass --arch-tag")
