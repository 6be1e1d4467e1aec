"""Features of a fundus photograph's sharpness, contrast and illumination, from which its quality is predicted.

Only the green channel counts, so a red-free photograph has the features of its colour original.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

WORKING_SIZE = 512
"""Pixels across the field of view."""
_BAND_COUNT = 4
_SAMPLE_STRIDE = 4
"""Statistics are taken on a grid with this spacing, in working pixels."""
_TILE_COUNT = 6
_LEVEL_OFFSET = 8.0
"""Added to the local mean before contrast is divided by it, so that noise in black areas is not contrast."""
_RING_EDGES = (0.35, 0.7)
"""The radii that divide the field of view into a centre, a middle ring and a periphery, as fractions of its radius."""


def _compute_percentiles(values: NDArray[np.float32], percents: tuple[float, ...]) -> NDArray[np.float32]:
    """Nearest-rank percentiles. One sort is several times faster than `np.percentile` at these sizes."""
    return np.sort(values)[(np.array(percents) / 100 * (len(values) - 1)).astype(int)]


def compute_quality_features(green: NDArray[np.uint8], fov_mask: NDArray[np.bool_]) -> NDArray[np.float32] | None:
    """The feature vector of a (rows, columns) image at the working scale; None if its field of view is too small."""
    samples = np.s_[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE]
    # The edge of the field of view would dominate every band.
    is_interior = cv2.erode(fov_mask[samples].astype(np.uint8), np.ones((7, 7), np.uint8), borderValue=0).view(bool)
    if np.count_nonzero(is_interior) < 100:
        return None
    image = green.astype(np.float32)
    half = cv2.pyrDown(image)
    quarter = cv2.pyrDown(half)
    # Gaussian levels of σ = 0, 1, 2, 4 and 8 working pixels, at the sample points.
    levels = [image[samples], half[::2, ::2], quarter, *(cv2.GaussianBlur(quarter, (0, 0), s) for s in (0.85, 1.9))]
    values = np.stack([level[is_interior] for level in levels])
    background = values[-1]
    bands = np.diff(values, axis=0) / (background + _LEVEL_OFFSET)  # Positive on dark lines.
    y, x = (axis / size for axis, size in zip(np.nonzero(is_interior), is_interior.shape, strict=True))
    radius = np.hypot(*((axis - 0.5) * size for axis, size in zip((y, x), green.shape, strict=True)))
    radius /= max(green.shape) / 2

    contrasts = []
    for band in bands:
        contrasts += [*_compute_percentiles(band, (75, 90, 97, 99.5)), *-_compute_percentiles(band, (0.5, 10))]
    vessel_contrast = np.maximum(bands[1] + bands[2], 0)
    tiles = (y * _TILE_COUNT).astype(int) * _TILE_COUNT + (x * _TILE_COUNT).astype(int)
    tile_sizes = np.bincount(tiles)
    is_full = tile_sizes > tile_sizes.max() / 3
    for band in (bands[1], vessel_contrast):
        tile_contrast = np.sqrt(np.bincount(tiles, band**2)[is_full] / tile_sizes[is_full])
        contrasts += [*_compute_percentiles(tile_contrast, (0, 15, 50, 85))]
    rings = np.digitize(radius, _RING_EDGES)
    ring_sizes = np.maximum(np.bincount(rings, minlength=3), 1)
    contrasts += [*np.sqrt(np.bincount(rings, vessel_contrast**2, 3) / ring_sizes)]

    # The regression of a band on a coarser one, on vessels, measures sharpness apart from contrast and noise.
    sharpness = []
    for coarse in range(1, _BAND_COUNT):
        for limit in _compute_percentiles(bands[coarse], (90, 98)):
            on_vessels = bands[: coarse + 1, bands[coarse] >= limit]
            sharpness += [*(on_vessels[:-1] @ on_vessels[-1] / (on_vessels[-1] @ on_vessels[-1] + 1e-9))]

    brightness = np.log(_compute_percentiles(background, (50, 1, 10, 25, 75, 90, 97, 99.8)) + _LEVEL_OFFSET)
    ring_brightness = np.log(np.bincount(rings, background, 3) / ring_sizes + _LEVEL_OFFSET)
    illumination = [brightness[0], *(brightness[1:] - brightness[0]), *(ring_brightness - brightness[0])]
    # The disc is where strong vessels meet a bright background. Its eccentricity shows how the eye was centred.
    disc_map = np.zeros(is_interior.shape, np.float32)
    disc_map[is_interior] = np.abs(bands[2] + bands[3]) * background
    disc_index = cv2.blur(disc_map, (15, 15))[is_interior].argmax()
    position = [radius[disc_index], abs(y[disc_index] - 0.5)]
    return np.array([*np.log(np.maximum(contrasts, 0) + 1e-3), *sharpness, *illumination, *position], np.float32)
