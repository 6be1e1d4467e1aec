"""One 2D image with its calibration, as every reader returns it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError


@dataclass(frozen=True)
class PixelSize:
    """The column spacing `x` and the row spacing `y` in millimetres, and the `source` that stated them."""

    x: float
    y: float
    source: str = "option"
    is_scalar: bool = field(default=False, compare=False, repr=False)
    """Whether the user gave one number, which states nothing about the pixel's aspect ratio."""


type Size = float | tuple[float, float] | PixelSize | None


def convert_to_pixel_size(size: Size) -> PixelSize | None:
    """Validate a pixel size in millimetres: one number for square pixels, or (x, y)."""
    if size is None:
        return None
    try:
        x, y = np.broadcast_to(np.asarray((size.x, size.y) if isinstance(size, PixelSize) else size, float), 2).tolist()
    except (TypeError, ValueError):
        x = y = np.nan
    if not (0 < x < np.inf and 0 < y < np.inf):
        raise InputError(f"pixel_size must be a positive number of millimetres, or two as (x, y); got {size!r}.")
    return size if isinstance(size, PixelSize) else PixelSize(x, y, is_scalar=np.size(size) == 1)


@dataclass(frozen=True, eq=False)
class Frame:
    """An image in display orientation, in which larger values are brighter."""

    pixels: NDArray[np.uint8]
    """Greyscale (rows, columns) or RGB (rows, columns, 3)."""
    pixel_size: PixelSize | None = None
    index: int = 0
    """The zero-based index of this page, frame or slice in its file."""
    review_reasons: tuple[str, ...] = ()
    """Calibration problems, such as regions with different scales. Each gives the result the status `review`."""
    stated_aspect: float = 1.0
    """The pixel height divided by the pixel width, from a file that states this ratio but no size."""
    slice_mm: float | None = None
    """The slice spacing in millimetres, in a volume of parallel slices that states it."""
    slice_problem: str = ""
    """Why the file's frames form no volume at any slice spacing, as for radial or repeated B-scans."""
    modality: str | None = None
    """The DICOM Modality code, such as US, XA, OP or OPT. None for other formats and for generic codes such as OT."""
    calibrated_boxes: tuple[tuple[int, int, int, int], ...] = ()
    """The regions in which `pixel_size` is valid, as (left, top, right, bottom) with exclusive ends. Empty if it is
    valid everywhere."""

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def aspect(self) -> float:
        """The pixel height divided by the pixel width."""
        return self.pixel_size.y / self.pixel_size.x if self.pixel_size else self.stated_aspect
