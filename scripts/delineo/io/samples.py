"""The stored values of one frame, before any intensity scaling."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class StoredSamples(NamedTuple):
    """A frame in display orientation, with the values and the dtype of its file."""

    values: NDArray
    """(rows, columns), or (rows, columns, channels) for grey and alpha, RGB or RGBA."""
    palette: NDArray[np.uint8] | None = None
    """For a palette image, whose `values` are indices: the RGB or RGBA colour of each index, (entries, 3 or 4)."""

    def apply_palette(self) -> NDArray:
        """`values`, with each index replaced by its colour if there is a palette."""
        return self.values if self.palette is None else self.palette.take(self.values, axis=0, mode="clip")


def apply_orientation(values: NDArray, orientation: int) -> NDArray:
    """A view of (rows, columns, ...) in display orientation, for an EXIF or TIFF `orientation` from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    return values
