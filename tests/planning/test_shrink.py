"""When --shrink says that it left something undone."""

import pytest

import sdkverify
from tests.support.build import code, fat, pe, plain
from tests.support.elf import elf
from tests.support.tree import Tree


def skipped(files, **options):
    result = sdkverify.trim(Tree(files).zip(), shrink=True, **options)
    return {finding.path for finding in result.findings if finding.check == "shrink-skipped"}


@pytest.mark.parametrize(("assume_zstd", "expected"), [(True, set()), (False, {"a.co"})])
def test_zstd_is_missed_only_where_it_is_not_used(assume_zstd, expected):
    assert skipped({"a.co": plain("gfx1151")}, assume_zstd=assume_zstd) == expected


def test_raw_code_is_mentioned_in_a_dll_and_not_as_a_file():
    files = {"a.dll": pe(sections=fat(code("gfx1151"))), "b.co": code("gfx1151")}
    assert skipped(files, assume_zstd=True) == {"a.dll"}


@pytest.mark.parametrize(
    ("version", "expected"), [("hip_6.2", set()), ("hip_6.1", {"a.so"}), ("hip_7.1", {"a.so"})]
)
def test_a_needed_symbol_version_dates_the_users_runtime(version, expected):
    """Another library's need says nothing about this one's runtime."""
    sections = {".hip_fatbin": plain("gfx1151")}
    files = {
        "a.so": elf(needs={"libamdhip64.so.6": [f"hipMalloc@{version}"]}, sections=sections),
        "b.so": elf(needs={"libamdhip64.so.6": ["hipMalloc@hip_6.2"]}),
    }
    findings = sdkverify.trim(Tree(files).zip(), shrink=True, assume_zstd=True).findings
    assert {each.path for each in findings if "with --with" in each.message} == expected
