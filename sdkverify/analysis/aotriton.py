"""Finds AOTriton's kernel images that are of another release than the library."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.base import names
from sdkverify.model import File, Inventory, Mismatch
from sdkverify.rocm.aotriton import CONFIG, images_folder, is_signature


def mismatched_images(tree: Inventory) -> Iterator[Mismatch]:
    """Yield each signature that states another release than the library's header.

    Where no header ships, the families in one folder must still agree with each other.
    """
    signatures = defaultdict[str, list[File]](list)
    for file in tree.files:
        if file.version and is_signature(file.path):
            signatures[images_folder(file.path) or ""].append(file)
    for folder, files in signatures.items():
        headers = (tree.find(names.join(folder, up, CONFIG)) for up in ("..", "../.."))
        reference = next((header for header in headers if header and header.version), files[0])
        for file in files:
            if file.version != reference.version:
                reason = f"says AOTriton {file.version}, but {reference.path} says "
                yield Mismatch(file.path, f"{reason}{reference.version}")
