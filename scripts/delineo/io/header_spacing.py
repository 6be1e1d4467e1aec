"""Validates the spacings that file headers state."""

import math
from typing import NamedTuple

from delineo.core.frame import PixelSize

PIXEL_SIZE_HINT = "Give the pixel size to get millimetres."
_MM_PER_INCH = 25.4
_SCREEN_DPIS = (72, 96)
_PRINT_DPIS = (*_SCREEN_DPIS, 100, 120, 144, 150, 200, 240, 300, 400, 600, 1200)
_DEFAULT_DPIS = (*_SCREEN_DPIS, 300)
"""These are also recognised when rounded to three significant digits."""


class HeaderSpacing(NamedTuple):
    """A pixel size or None, with the `Frame` fields that qualify it."""

    size: PixelSize | None = None
    review_reasons: tuple[str, ...] = ()
    calibrated_boxes: tuple[tuple[int, int, int, int], ...] = ()


def create_header_spacing(
    x: float, y: float, source: str, *, mm_per_unit: float = 1.0, is_measured: bool = False
) -> HeaderSpacing:
    """The size that `source` states, unless it is invalid, a converter's placeholder or a print resolution.

    `is_measured` marks an attribute that scanners write, whose value may equal a print resolution by chance: it is
    only compared with the two screen resolutions.
    """
    size = PixelSize(x * mm_per_unit, y * mm_per_unit, source)
    if not (0 < size.x < math.inf and 0 < size.y < math.inf):
        problem = "is not a positive number"
    elif x == y == 1:
        problem = f"is exactly {mm_per_unit:g} mm, a common placeholder"
    elif is_close_spacing(x, y) and (dpi := _find_print_dpi(size.x, is_measured)):
        problem = f"is {size.x:.4g} mm, which is a print resolution of {dpi} dots per inch"
    else:
        return HeaderSpacing(size)
    return HeaderSpacing(review_reasons=(f"The pixel size in {source} {problem}. {PIXEL_SIZE_HINT}",))


def reconcile_spacings(*spacings: HeaderSpacing) -> HeaderSpacing:
    """The first valid size, unless another valid size contradicts it. Without any, the first reason for review."""
    valid_spacings = [spacing for spacing in spacings if spacing.size]
    sizes = [spacing.size for spacing in spacings if spacing.size]
    if not sizes:
        return next((spacing for spacing in spacings if spacing.review_reasons), HeaderSpacing())
    if all(is_close_size(size, sizes[0]) for size in sizes):
        boxes = tuple(box for spacing in valid_spacings for box in spacing.calibrated_boxes)
        return valid_spacings[0]._replace(calibrated_boxes=boxes)
    values = " and ".join(dict.fromkeys(f"{size.x:.4g} × {size.y:.4g} mm ({size.source})" for size in sizes))
    return HeaderSpacing(review_reasons=(f"The header's pixel sizes disagree: {values}. {PIXEL_SIZE_HINT}",))


def convert_slice_spacing(step: float, mm_per_unit: float = 1.0) -> float | None:
    """A header's slice step in millimetres, or None if it is invalid or the placeholder 1."""
    is_valid = 0 < abs(step) < math.inf and not math.isclose(abs(step), 1, rel_tol=1e-6)
    return abs(step) * mm_per_unit if is_valid else None


def is_close_spacing(first: float, second: float) -> bool:
    """Whether two lengths or ratios differ by at most 0.5%, as rounding can cause."""
    return math.isclose(first, second, rel_tol=0.005)


def is_close_size(first: PixelSize, second: PixelSize) -> bool:
    """Whether `is_close_spacing` holds for both axes."""
    return is_close_spacing(first.x, second.x) and is_close_spacing(first.y, second.y)


def _find_print_dpi(size_mm: float, is_measured: bool) -> int | None:
    for dpi in _SCREEN_DPIS if is_measured else _PRINT_DPIS:
        dot_mm = _MM_PER_INCH / dpi
        rounded_mm = float(f"{dot_mm:.{3 if dpi in _DEFAULT_DPIS and not is_measured else 4}g}")
        if math.isclose(size_mm, dot_mm, rel_tol=2e-4) or math.isclose(size_mm, rounded_mm, rel_tol=1e-6):
            return dpi
    return None
