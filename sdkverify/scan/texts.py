"""Reads the facts of CMake files, scripts, headers and version files."""

from msgspec.structs import replace

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, find_all
from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError
from sdkverify.formats import aotriton, cmake, plain_text, therock
from sdkverify.model import File
from sdkverify.scan.roles import Role

MAY_BE_EMPTY = (
    Role.CMAKE, Role.PKG_CONFIG, Role.SCRIPT, Role.HEADER, Role.HIP_HEADER, Role.PYTHON,
    Role.AOTRITON_CONFIG, Role.THEROCK_MANIFEST,
    Role.WHEEL_METADATA, Role.WHEEL_TAGS,
)  # fmt: skip
ROLES = (*MAY_BE_EMPTY, Role.CMAKE_PACKAGE, Role.VERSION, Role.AOTRITON_SIGNATURE)

_TAIL = bytes(8)  # more zeros than text has in any encoding


def read_text(file: File, buffer: Buffer, head: bytes, role: Role) -> File:
    """Add the facts of a text file. Raises FormatError if zeros stand where its text should."""
    file = replace(file, executable=head.startswith(b"#!"))
    if head and not any(head):
        raise FormatError("it holds zeros, not text, as after an interrupted copy")
    may_hold_data = role in (Role.NONE, Role.SCRIPT)  # a self-extracting script, say
    if not may_hold_data and buffer[max(len(buffer) - len(_TAIL), 0) :] == _TAIL:
        raise FormatError("its text ends in zeros, as after an interrupted copy")
    if role is Role.HEADER:
        return file
    if role is Role.PYTHON:
        file = replace(file, adds_dll_folders=bool(find_all(buffer, [b"add_dll_directory"])))
    shebang = buffer[: limits.NAME_LENGTH].partition(b"\n")[0] if file.executable else b""
    if role is Role.PYTHON or b"python" in shebang:  # paths in the code are seldom a user's need
        return replace(file, absolute_paths=plain_text.read_script(decode_text(shebang)))
    if role in (Role.WHEEL_METADATA, Role.WHEEL_TAGS):  # a long description may follow the fields
        return _parse(file, decode_text(buffer[: limits.TEXT_BYTES]), role)
    if len(buffer) > limits.TEXT_BYTES:
        return replace(file, unread=f"is over the limit of {limits.TEXT_BYTES:,} bytes for text")
    return _parse(file, decode_text(buffer[:]), role)


def _parse(file: File, text: str, role: Role) -> File:
    """Add the facts that the parser for this role finds."""
    match role:
        case Role.CMAKE | Role.CMAKE_PACKAGE:
            try:
                facts, absolute_paths = cmake.read_cmake(text)
            except FormatError:
                if role is Role.CMAKE:  # it may be a snippet or a template
                    return file
                raise
            return replace(file, cmake=facts, absolute_paths=absolute_paths)
        case Role.PKG_CONFIG:
            return replace(file, absolute_paths=plain_text.read_pkg_config(text))
        case Role.HIP_HEADER:
            return replace(file, includes=plain_text.read_includes(text))
        case Role.AOTRITON_CONFIG:
            return replace(file, version=aotriton.read_config(text))
        case Role.AOTRITON_SIGNATURE:
            return replace(file, version=aotriton.read_signature(text))
        case Role.THEROCK_MANIFEST:
            try:
                return replace(file, pins=therock.read_pins(text))
            except FormatError as error:  # no program needs this file, so it is only a note
                return replace(file, unread=f"is not read for its pins ({error})")
        case Role.WHEEL_METADATA:
            return replace(
                file,
                requires=plain_text.read_fields(text, "Requires-Dist"),
                license_files=plain_text.read_fields(text, "License-File"),
            )
        case Role.WHEEL_TAGS:
            return replace(file, tags=plain_text.read_fields(text, "Tag"))
        case Role.VERSION:
            is_wrapper = "#include" in text and "_VERSION_MAJOR" not in text
            return file if is_wrapper else replace(file, version=plain_text.read_version(text))
    return replace(file, absolute_paths=plain_text.read_script(text))
