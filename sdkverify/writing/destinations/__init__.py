"""Where a tree is written: a folder, or an archive. A new format is one more line of FORMATS."""

from sdkverify.writing.destinations.destination import Destination
from sdkverify.writing.destinations.folder import Folder
from sdkverify.writing.destinations.publication import CHECKSUM, Publication
from sdkverify.writing.destinations.tar import TarGz, TarZst
from sdkverify.writing.destinations.wheel import Wheel, with_record
from sdkverify.writing.destinations.zip import Zip

__all__ = ["CHECKSUM", "FORMATS", "Destination", "Folder", "Publication", "with_record"]

FORMATS: dict[str, type[Destination]] = {
    "tar.gz": TarGz,
    "tar.zst": TarZst,
    "zip": Zip,
    "wheel": Wheel,
}
