"""Authenticode signatures, through lief, which takes about four times the file's size."""

import threading

from sdkverify.base.buffers import Buffer

_one_at_a_time = threading.Lock()


def is_intact(buffer: Buffer) -> bool:
    """Whether a PE file is signed, and has the digest that was signed. The signer is not judged."""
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
