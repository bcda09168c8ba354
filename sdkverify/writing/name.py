"""The archive's name and format."""

import re

from sdkverify.base import disk, limits
from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError, SdkVerifyError
from sdkverify.formats.plain_text import read_version
from sdkverify.planning.plan import Plan
from sdkverify.planning.split import archs_served
from sdkverify.policy.rules import Package
from sdkverify.rocm.archs import arch_tag
from sdkverify.rocm.layout import PREFIX_FOLDERS
from sdkverify.rocm.platforms import PLATFORMS
from sdkverify.scan.manifest import products_of
from sdkverify.scan.roles import Role, role_of
from sdkverify.writing.destinations import FORMATS

_DEFAULT = "{what}-dist-{platform}-{archs}-{version}-{variant}"
_PLACEHOLDER = re.compile(r"\{(what|platform|archs|version|variant)\}")
_FILE_NAME = re.compile(r'[^<>:"/\\|?*\x00-\x1f\ud800-\udfff]{1,200}')
_ANY_ARCH = "multiarch"  # as TheRock calls it


def format_in(name: str) -> str | None:
    """Return the format that a file name's extension stands for."""
    return next((kind for kind, f in FORMATS.items() if name.lower().endswith(f.extensions)), None)


def without_extension(name: str) -> str:
    """Return a name without the extension of any archive format."""
    endings = (end for f in FORMATS.values() for end in f.extensions if name.lower().endswith(end))
    return name[: len(name) - len(next(endings, ""))]


def has_default_name(name: str) -> bool:
    """Say whether a file is named as `pack` names an archive or a sidecar by default."""
    endings = (product for f in FORMATS.values() for product in products_of(f.extensions[0]))
    return any(f"-dist-{platform}-" in name for platform in PLATFORMS) and name.endswith(
        tuple(endings)
    )


def choose_format(package: Package) -> str:
    """Return the format that the rules ask for, once the name's template is known to fit it."""
    template, kind = package.name, package.archive
    if kind is not None and kind not in FORMATS:
        raise SdkVerifyError(f"the archive format is '{kind}', not one of {', '.join(FORMATS)}")
    literal = _PLACEHOLDER.sub("x", template)
    if unknown := re.search(r"\{[^{}]*\}?|\}", literal):
        raise SdkVerifyError(
            f"the name '{template}' has {unknown[0]}; the placeholders are {{what}}, {{archs}}, "
            "{platform}, {version} and {variant}"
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
    """Return the version in the file of --version-file."""
    try:
        return read_version(decode_text(disk.read_small(path, limits.TEXT_BYTES)))
    except FormatError as error:
        raise SdkVerifyError(f"{path}: {error}") from None


def root_folder(package: Package) -> str:
    """Return the archive's leading directory."""
    return package.root or package.what


def validate_parts(package: Package, version: str | None) -> None:
    """Refuse a part that cannot be in a file name, or a root that cannot be the user's folder."""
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


def archive_name(plan: Plan, variant: str, kind: str) -> str:
    """Return the file name of a plan's archive. A part that it does not use need not be known."""
    package = plan.rules.package
    template = package.name or _DEFAULT
    if not variant:  # it takes its separator with it
        template = re.sub(r"[-_.]\{variant\}|\{variant\}[-_]?", "", template)
    parts = {"what": package.what, "platform": plan.tree.platform.name, "variant": variant}
    if "{version}" in template:
        parts["version"] = _version(plan)
    if "{archs}" in template:
        parts["archs"] = package.arch_tag or arch_tag(archs_served(plan)) or _any_arch(plan)
    name = _PLACEHOLDER.sub(lambda found: parts[found[1]], template)
    name = name if format_in(name) else name + FORMATS[kind].extensions[0]
    if not without_extension(name):
        raise SdkVerifyError(f"the name '{package.name}' comes out as {name}; pass --variant")
    return name


def _version(plan: Plan) -> str:
    if version := plan.label.version if plan.label else plan.versions.rocm or plan.versions.hip:
        return version
    raise SdkVerifyError(
        f"{plan.tree.name} states no version in rocm_version.h, .info/version, hip_version.h, "
        ".hipVersion or a HIP DLL; pass --version or --version-file"
    )


def _any_arch(plan: Plan) -> str:
    if plan.analysis.needs_no_device_code:
        return _ANY_ARCH
    raise SdkVerifyError(f"{plan.tree.name} has no arch to name the archive by; pass --arch-tag")
