"""Lays out a squarified treemap (Bruls, Huizing and van Wijk)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Box(NamedTuple):
    """A rectangle, by its top left corner and its size."""

    x: float
    y: float
    width: float
    height: float


def _worst_ratio(areas: Sequence[float], side: float) -> float:
    """Return the aspect ratio of the least square box, if these areas are laid along one side."""
    thickness = sum(areas) / side
    return max(thickness**2 / areas[-1], areas[0] / thickness**2)


def squarify(sizes: Sequence[int], box: Box) -> Iterator[Box]:
    """Fill a box with one box for each size. The sizes are positive and falling."""
    scale = box.width * box.height / (sum(sizes) or 1)
    areas = [size * scale for size in sizes]
    x, y, width, height = box
    while areas:
        side, count = max(min(width, height), 1e-9), 1
        while count < len(areas) and (
            _worst_ratio(areas[: count + 1], side) <= _worst_ratio(areas[:count], side)
        ):
            count += 1
        row, areas = areas[:count], areas[count:]
        thickness, along = sum(row) / side, 0.0
        for area in row:
            length = area / thickness
            if width >= height:
                yield Box(x, y + along, thickness, length)
            else:
                yield Box(x + along, y, length, thickness)
            along += length
        if width >= height:
            x, width = x + thickness, width - thickness
        else:
            y, height = y + thickness, height - thickness
