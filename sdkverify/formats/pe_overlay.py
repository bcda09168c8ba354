"""Reads what follows a PE file's last section: a pip launcher's script, a payload, a signature."""

import re
import threading

from sdkverify.base.buffers import Buffer

_REACH = 8192
_LAUNCHER = re.compile(rb'#!"?([^\0\r\n"]{1,1024})[^\0\n]{0,99}[\r\n]{1,3}PK\x03\x04')
# The archives that an exe may carry. Their readers may seek by file offset.
PAYLOADS = {
    b"MEI\x0c\x0b\x0a\x0b\x0e": "PyInstaller",
    b"7z\xbc\xaf\x27\x1c": "7-Zip",
    b"Rar!\x1a\x07": "RAR",
    b"NullsoftInst": "NSIS",
    b"Inno Setup": "Inno Setup",
    b"zlb\x1a": "Inno Setup",
    b"MSCF\0\0\0\0": "cabinet",
    b"PK\x05\x06": "zip",
}

_one_at_a_time = threading.Lock()


def launcher_python(buffer: Buffer, overlay: range) -> str | None:
    """Return the Python that a console script made by pip starts, or None for any other exe."""
    found = _LAUNCHER.match(buffer[overlay.start : min(overlay.start + _REACH, overlay.stop)])
    return found[1].decode(errors="replace").strip() if found else None


def payload_kind(buffer: Buffer, overlay: range) -> str | None:
    """Return the kind of archive that an exe carries, judged by both ends of its overlay."""
    ends = b"".join(buffer[end.start : end.stop] for end in (overlay[:64], overlay[-_REACH:]))
    return next((kind for magic, kind in PAYLOADS.items() if magic in ends), None)


def is_signature_intact(buffer: Buffer) -> bool:
    """Return whether a PE file is signed, and still has the digest that was signed.

    The signer is not judged. lief takes about four times the file's size, so threads take turns.
    """
    with _one_at_a_time:
        import lief

        lief.logging.disable()
        config = lief.PE.ParserConfig()
        config.parse_exports = config.parse_imports = config.parse_reloc = config.parse_rsrc = False
        binary = lief.PE.parse(buffer[:], config)
        signatures = list(binary.signatures) if binary else []
        return bool(signatures) and all(
            bytes(each.content_info.digest) == bytes(binary.authentihash(each.digest_algorithm))
            for each in signatures
        )
