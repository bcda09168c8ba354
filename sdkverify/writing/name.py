"""The archive's name and format."""

import re
from typing import NoReturn

from sdkverify.base import disk, limits
from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError, SdkVerifyError
from sdkverify.formats.plain_text import read_version
from sdkverify.planning.plan import Plan
from sdkverify.planning.split import archs_served
from sdkverify.policy.rules import Package, Rules
from sdkverify.rocm.archs import arch_tag, family_label
from sdkverify.rocm.layout import PREFIX_FOLDERS
from sdkverify.rocm.platforms import PLATFORMS
from sdkverify.scan.manifest import products_of
from sdkverify.scan.roles import Role, role_of
from sdkverify.writing.destinations import FORMATS

_DEFAULT = "{what}-dist-{platform}-{archs}-{version}-{variant}"
_PLACEHOLDER = re.compile(r"\{(what|platform|archs|family|version|variant)\}")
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
            "{family}, {platform}, {version} and {variant}"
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
    """Return the template of the archive's leading directory, or "" for none."""
    return "" if package.flat else package.root or package.what


def validate_parts(rules: Rules, version: str | None) -> None:
    """Refuse a part that cannot be in a file name, or a root that cannot be the user's folder."""
    package, components = rules.package, rules.component
    if "component" in package.split and not components:
        raise SdkVerifyError("--split component needs [[component]] tables in a rules file")
    root = "" if package.root == "." else _PLACEHOLDER.sub("x", package.root)
    optional = {"variant": package.variant, "arch tag": package.arch_tag, "root": root}
    optional |= {
        f"component {number}": each.name or " " for number, each in enumerate(components, 1)
    }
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
    """Return the file name of a plan's archive."""
    template = plan.rules.package.name
    name = fill_in(template or _DEFAULT, plan, variant)
    name = name if format_in(name) else name + FORMATS[kind].extensions[0]
    if not without_extension(name):
        raise SdkVerifyError(f"the name '{template}' comes out as {name}; pass --variant")
    return name


def fill_in(template: str, plan: Plan, variant: str) -> str:
    """Return a name or a root with its placeholders filled. Only those it has need be known."""
    package = plan.rules.package
    if not variant:  # it takes its separator with it
        template = re.sub(r"[-_.]\{variant\}|\{variant\}[-_]?", "", template)
    parts = {"what": package.what, "platform": plan.tree.platform.name, "variant": variant}
    if "{version}" in template:
        parts["version"] = version_of(plan) or _no_version(plan)
    if "{archs}" in template:
        # A tag stands for all of the release's archs, which a device part does not have.
        tag = package.arch_tag if package.archs == plan.whole.rules.package.archs else ""
        parts["archs"] = tag or arch_tag(archs_served(plan)) or _any_arch(plan)
    if "{family}" in template:
        parts["family"] = family_label(archs_served(plan)) or _ANY_ARCH
    return _PLACEHOLDER.sub(lambda found: parts[found[1]], template)


def version_of(plan: Plan) -> str | None:
    """Return the version that the user gave, or else the tree's ROCm or HIP version."""
    return plan.label.version if plan.label else plan.versions.rocm or plan.versions.hip


def _no_version(plan: Plan) -> NoReturn:
    if plan.tree.name.lower().endswith(".whl"):
        remedy = "pass --archive wheel to keep it a wheel, or else --version"
    else:
        remedy = "pass --version or --version-file"
    raise SdkVerifyError(
        f"{plan.tree.name} states no version in rocm_version.h, .info/version, hip_version.h, "
        f".hipVersion or a HIP library; {remedy}"
    )


def _any_arch(plan: Plan) -> str:
    """Return the arch part of the name of a release that has no device code."""
    if plan.whole.analysis.needs_no_device_code:
        return _ANY_ARCH
    raise SdkVerifyError(f"{plan.tree.name} has no arch to name the archive by; pass --arch-tag")
