"""CMake and version files."""

import pytest

from sdkverify.errors import FormatError
from sdkverify.formats.cmake import read_cmake
from sdkverify.formats.plain_text import read_version


def test_files_that_cmake_wrote(sdk):
    def read(name):
        facts, absolute = read_cmake(sdk[f"lib/cmake/hip/hip-{name}.cmake"].decode())
        assert absolute == ()
        return facts

    assert read("config").paths == ("../../../bin/hipcc.exe", "hip-targets.cmake")
    assert (read("targets").config_glob, read("targets").prefix) == (
        "hip-targets-*.cmake",
        "../../..",
    )
    assert read("targets-release").paths == (
        "${_IMPORT_PREFIX}/lib/amdhip64.lib",
        "${_IMPORT_PREFIX}/bin/amdhip64_7.dll",
    )


@pytest.mark.parametrize(
    ("template", "needed"),
    [
        ("if(WIN32)\n@\nendif()", True),
        ("IF(NOT WIN32)\nELSE()\n@\nENDIF()", True),
        ('if(HIP_PLATFORM STREQUAL "amd")\n@\nendif()', True),
        ("if(ON AND NOT TARGET a::b)\n@\nendif()", True),
        ("if(X OR WIN32)\n@\nendif()", True),
        ("if(X)\nendif()\n@", True),
        ('if(HIP_PLATFORM STREQUAL "amd")\nelseif(1)\n@\nendif()', False),
        ("if(X)\nelse()\n@\nendif()", False),
        ("if(UNIX)\nif(WIN32)\n@\nendif()\nendif()", False),
        ("if(X)\nset(DIR other)\nendif()\n@", False),
        ("function(f)\n@\nendfunction()", False),
        ('message("\n@\n")', False),
        ("#[=[\n@\n]=]", False),
    ],
)
def test_only_what_always_runs_is_needed(template, needed):
    text = "set(DIR ${CMAKE_CURRENT_LIST_DIR})\n" + template.replace("@", "include(${DIR}/a.cmake)")
    assert read_cmake(text)[0].paths == ("a.cmake",) * needed


@pytest.mark.parametrize(
    ("text", "version"),
    [
        (
            "#HIP_VERSION_MAJOR\n7\n#HIP_VERSION_MINOR\n16\n#HIP_VERSION_PATCH\n0\n#GIT\n1a2b",
            "7.16.0",
        ),
        (
            "#define ROCM_VERSION_MAJOR   7\n# define\tROCM_VERSION_MINOR 2\n"
            "#define ROCM_VERSION_PATCH 4",
            "7.2.4",
        ),
        (
            "# HIP_VERSION_MAJOR=1\nHIP_VERSION_MAJOR=6\n"
            "HIP_VERSION_MINOR=4\nHIP_VERSION_PATCH=43482",
            "6.4.43482",
        ),
        ("7.14.0a20260101\n", "7.14.0a20260101"),
    ],
)
def test_version_files(text, version):
    assert read_version(text) == version


@pytest.mark.parametrize("text", ["", "7\n16\n", "#define HIP_VERSION_MAJOR 7", "<html>"])
def test_no_version_is_not_guessed(text):
    with pytest.raises(FormatError):
        read_version(text)
