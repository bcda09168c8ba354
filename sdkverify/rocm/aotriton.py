"""Says what the paths of AOTriton's files mean."""

import re

IMAGES = "aotriton.images"
CONFIG = "include/aotriton/config.h"

_IMAGE = re.compile(rf"(?:^|/){re.escape(IMAGES)}/", re.IGNORECASE)


def images_folder(path: str) -> str | None:
    """Return the aotriton.images folder that holds a file, at any depth."""
    found = _IMAGE.search(path)
    return path[: found.end() - 1] if found else None


def is_signature(path: str) -> bool:
    """Say whether this is the file that states which release some images are of."""
    return path.lower().endswith("/__signature__") and images_folder(path) is not None


def is_kernel_zip(path: str) -> bool:
    """Say whether this is the zip of one kernel's images, which AOTriton itself opens."""
    return path.lower().endswith(".zip") and images_folder(path) is not None


def is_config(path: str) -> bool:
    """Say whether this is the header that states the library's own release."""
    return f"/{path.lower()}".endswith(f"/{CONFIG}")
