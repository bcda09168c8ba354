"""Where a tree is written: a folder, or an archive in one of FORMATS."""

from sdkverify.writing.destinations.destination import Destination
from sdkverify.writing.destinations.tar import TarGz, TarZst
from sdkverify.writing.destinations.wheel import Wheel
from sdkverify.writing.destinations.zip import Zip

FORMATS: dict[str, type[Destination]] = {
    "tar.gz": TarGz,
    "tar.zst": TarZst,
    "zip": Zip,
    "wheel": Wheel,
}
