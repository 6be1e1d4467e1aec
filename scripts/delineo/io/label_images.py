"""Label images: selecting classes by their stored values, and reading a binary label without ambiguity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError
from delineo.io.formats import is_jpeg
from delineo.io.images import read_stored_samples
from delineo.io.pixels import convert_to_uint8_image

JPEG_TOLERANCE = 32
"""The largest difference between two values of a JPEG that is attributed to compression."""
MAX_INDEX = 64
"""A lossless label whose values all lie below this holds class indices, and no antialiased edges."""
MIN_RAMP_LENGTH = 5
"""An antialiased edge has at least this many values."""
_WHITE = 0xFFFFFF
_ADVICE = "Map its values to classes with the setting `label_values`."


def _pack_colours(samples: NDArray[Any]) -> NDArray[Any]:
    """(rows, columns) of grey values, or of 0xRRGGBB."""
    return samples if samples.ndim == 2 else samples.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


@dataclass(frozen=True, eq=False)
class LabelImage:
    samples: NDArray[Any]
    """Grey values (rows, columns) or 8-bit colours (rows, columns, 3)."""
    is_lossy: bool = False
    indices: NDArray[Any] | None = None
    """The palette indices of `samples`, in a palette image."""

    def _format_value(self, value: Any) -> str:
        return f"{value:g}" if self.samples.ndim == 2 else f"#{value:06x}"

    def select_values(self, values: int | str | Sequence[int | str]) -> NDArray[np.bool_]:
        """The pixels that hold any of `values`: grey values, palette indices, or colours such as "#ff0000"."""
        mask = np.zeros(self.samples.shape[:2], bool)
        for value in [values] if isinstance(values, int | str) else values:
            if isinstance(value, int) and self.indices is not None:
                mask |= self.indices == value
                continue
            if isinstance(value, int) and self.samples.ndim == 3:
                colours = ", ".join(map(self._format_value, self._find_class_values()))
                raise InputError(f"`label_values` has the number {value}, but the label has the colours {colours}.")
            expected = np.array([value] if isinstance(value, int) else list(bytes.fromhex(value[1:])), np.float32)
            difference = np.abs(np.atleast_3d(self.samples) - expected).max(2)
            mask |= difference <= (JPEG_TOLERANCE if self.is_lossy else 0)
        return mask

    def _find_class_values(self) -> list[Any]:
        """The values that mark regions, without those of antialiased edges and of compression noise."""
        packed = _pack_colours(self.samples)
        is_byte = packed.dtype == np.uint8
        values = np.flatnonzero(cv2.calcHist([packed], [0], None, [256], [0, 256])) if is_byte else np.unique(packed)
        is_indexed = self.samples.ndim == 2 and 1 < values[-1] < MAX_INDEX
        if not self.is_lossy and (len(values) < MIN_RAMP_LENGTH or is_indexed):
            return values.tolist()
        samples = np.atleast_3d(self.samples).astype(np.float32)
        tolerance = np.ptp(samples) * JPEG_TOLERANCE / 255
        local_range = np.atleast_3d(cv2.morphologyEx(samples, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))).max(2)
        remaining, class_values = local_range <= (tolerance / 4 if self.is_lossy else 0), list[Any]()
        while np.count_nonzero(remaining) >= max(9, packed.size / 20_000) and len(class_values) < MAX_INDEX:
            candidates, counts = np.unique(packed[remaining], return_counts=True)
            class_values.append(candidates[counts.argmax()].item())
            colour = samples[np.unravel_index((packed == class_values[-1]).argmax(), packed.shape)]
            remaining &= np.abs(samples - colour).max(2) > tolerance
        return sorted(class_values)

    def convert_to_mask(self, *, is_bright: bool = False) -> tuple[NDArray[np.bool_], str | None]:
        """The foreground of a binary label, and its stored value if that is exact.

        Raises `InputError` if the label has several classes, or if its brighter value lines the image's border and
        so may be the background. `is_bright` states that the brighter value is the foreground.
        """
        brightness = self.samples if self.samples.ndim == 2 else self.samples.max(2)
        if self.is_lossy and brightness.max() < JPEG_TOLERANCE:
            return np.zeros(brightness.shape, bool), None
        values = self._find_class_values()
        listed = ", ".join(map(self._format_value, values))
        if len(values) > 2:
            raise InputError(f"The label has the values {listed}, which may be several classes. {_ADVICE}")
        if self.samples.ndim == 3 and np.median(self.samples[[0, -1]].min(2)) > 255 - JPEG_TOLERANCE:
            brightness = 255 - self.samples.min(2)  # A coloured drawing on white.
        low, high = float(brightness.min()), float(brightness.max())
        mask = brightness >= (low + high) / 2 if high > low else brightness > 0
        if not is_bright and np.concat([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > 0.5:
            raise InputError(
                f"The label has the values {listed}, and the brightest lines its border, so it may be either the "
                f"structure or the background. {_ADVICE}"
            )
        is_exact = not self.is_lossy and len(values) == 2
        return mask, self._format_value(values[0 if values[1] == _WHITE else 1]) if is_exact else None


def read_label_images(path: Path) -> Iterator[LabelImage]:
    """One label image for each page, frame or slice of a file."""
    is_lossy = is_jpeg(path)
    for values, palette in read_stored_samples(path):
        samples = values if palette is None else palette[values]
        samples = convert_to_uint8_image(samples) if samples.ndim == 3 else samples
        if not np.isfinite(samples).all():
            raise InputError("The label holds NaN or infinite values.")
        samples = np.ascontiguousarray(samples, np.uint8 if samples.dtype == bool else None)
        yield LabelImage(samples, is_lossy, None if palette is None else values)
