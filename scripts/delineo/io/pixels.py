"""Converts decoded samples of any dtype and channel count to 8-bit grey or RGB."""

import math

import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError

_CLIPPED_FRACTION = 0.001
"""Of the samples, at each end of the intensity range."""
_MAX_STATISTICS_SAMPLES = 2**20
# The factors by which programs multiply 8-bit values to store them as floats, or in 8, 12 or 16 bits.
_STORAGE_FACTORS = (1 / 255, 1, 16, 257, 256)


def convert_to_uint8_image(samples: NDArray) -> NDArray[np.uint8]:
    """Convert (rows, columns) or (rows, columns, 1 to 4 channels) to grey or RGB. uint8 input is not copied.

    The second of two channels and the last of four are alpha. RGB with equal channels becomes grey.
    """
    if samples.ndim == 2:
        return np.ascontiguousarray(convert_to_uint8(samples))
    colour = samples[..., :3] if samples.shape[2] >= 3 else samples[..., 0]
    if colour.ndim == 3 and _is_grey(colour[::16, ::16]) and _is_grey(colour):
        colour = colour[..., 0]
    pixels = convert_to_uint8(colour)
    if samples.shape[2] in (2, 4):
        pixels = _composite_over_black(pixels, samples[..., -1])
    return np.ascontiguousarray(pixels)


def convert_to_uint8(samples: NDArray) -> NDArray[np.uint8]:
    """Scale `compute_intensity_range` linearly to 0 to 255. 8-bit values in a deeper dtype are restored exactly."""
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype == np.bool_:
        return samples.astype(np.uint8) * np.uint8(255)
    if samples.dtype.kind == "f" and not np.isfinite(samples).all():
        raise InputError("The image holds NaN or infinite values. Replace them, for example with 0.")
    low, high = compute_intensity_range(samples)
    if factor := _find_storage_factor(samples, low, high):
        low, high = 0, 255 * factor
    elif low == high:
        return np.full(samples.shape, 255 if high > 0 else 0, np.uint8)
    scaled = samples.astype(np.result_type(samples.dtype, np.float32))
    scaled -= low
    scaled *= 255 / (high - low)
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def compute_intensity_range(samples: NDArray) -> tuple[float, float]:
    """The 0.1th and 99.9th percentiles, or the minimum and maximum of an image in which those are equal."""
    low, high = np.quantile(_subsample_image(samples), (_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION), method="nearest")
    return (float(low), float(high)) if low < high else (float(samples.min()), float(samples.max()))


def _find_storage_factor(samples: NDArray, low: float, high: float) -> float | None:
    """The factor of which all samples from `low` to `high` are multiples from 0 to 255, if there is one."""
    subsample = _subsample_image(samples)
    values = np.append(subsample[(subsample >= low) & (subsample <= high)], (low, high))
    for factor in _STORAGE_FACTORS[samples.dtype.kind != "f" :]:
        if low >= 0 and high <= 255.001 * factor and np.abs(values / factor - np.rint(values / factor)).max() < 1e-3:
            return factor
    return None


def _subsample_image(samples: NDArray) -> NDArray:
    step = math.ceil(math.sqrt(samples.size / _MAX_STATISTICS_SAMPLES))
    return samples[::step, ::step]


def _is_grey(rgb: NDArray) -> bool:
    return np.array_equal(rgb[..., 0], rgb[..., 1]) and np.array_equal(rgb[..., 0], rgb[..., 2])


def _composite_over_black(pixels: NDArray[np.uint8], alpha: NDArray) -> NDArray[np.uint8]:
    if alpha.min() == alpha.max():  # Opaque, or an unused channel that is 0 everywhere.
        return pixels
    opacity = convert_to_uint8(alpha)
    if not pixels.any():  # A black drawing on a transparent layer: only the alpha channel holds the image.
        return opacity
    weight = opacity.astype(np.uint16) * (255 // int(opacity.max()))
    return ((pixels * (weight[..., None] if pixels.ndim == 3 else weight) + 127) // 255).astype(np.uint8)
