"""From a region of an image to the network's input."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.config import PreprocessingConfig
from delineo.geometry.grid import GridTransform
from delineo.geometry.polygons import Curve, rasterise_polygons
from delineo.preprocessing.sampling import convert_to_grey, subsample_image


def apply_clahe(
    plane: NDArray[np.uint8], fov_mask: NDArray[np.bool_] | None = None, *, clip_limit: float = 2.0, tiles: int = 8
) -> NDArray[np.uint8]:
    """Contrast-limited adaptive histogram equalisation of `plane` (rows, columns), which is 0 outside `fov_mask`.

    The 99.8th percentile is first scaled to 235, so that `clip_limit` acts alike on dim and on bright images.
    """
    plane = plane if fov_mask is None else plane * fov_mask
    scaled = cv2.convertScaleAbs(plane, alpha=235 / max(float(np.percentile(plane[::4, ::4], 99.8)), 1))
    equalised = np.asarray(cv2.createCLAHE(clip_limit, (tiles, tiles)).apply(scaled), np.uint8)
    return equalised if fov_mask is None else equalised * fov_mask


def select_single_channel(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The one channel of an RGB image whose other two are empty, as in some red-free exports; otherwise `pixels`."""
    if pixels.ndim == 2:
        return pixels
    means = np.array(cv2.mean(subsample_image(pixels, 32)[0])[:3])
    return np.ascontiguousarray(pixels[..., means.argmax()]) if np.sort(means)[1] < 0.03 * means.max() else pixels


class ChannelStatistics(NamedTuple):
    """Each channel's mean and standard deviation."""

    mean: NDArray[np.float32]
    deviation: NDArray[np.float32]

    def standardise(self, pixels: NDArray[np.uint8] | NDArray[np.float32]) -> NDArray[np.float32]:
        """(rows, columns) or (rows, columns, channels) as standardised (channels, rows, columns)."""
        planes = np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1), np.float32)
        return (planes - self.mean[:, None, None]) / self.deviation[:, None, None]


def compute_channel_statistics(
    pixels: NDArray[np.uint8] | NDArray[np.float32], mask: NDArray[np.bool_] | None = None
) -> ChannelStatistics:
    """The statistics of `pixels` (rows, columns[, channels]) within `mask`. Deviations are at least 1."""
    mean, deviation = cv2.meanStdDev(pixels, mask=None if mask is None else mask.view(np.uint8))
    return ChannelStatistics(mean[:, 0].astype(np.float32), np.maximum(deviation[:, 0], 1).astype(np.float32))


class PreprocessedImage(NamedTuple):
    """The pixels (rows, columns, channels) of a network's grid, and their field of view if they have one."""

    pixels: NDArray[np.uint8]
    fov_mask: NDArray[np.bool_] | None

    def standardise(self) -> NDArray[np.float32]:
        return compute_channel_statistics(self.pixels, self.fov_mask).standardise(self.pixels)


def preprocess_image(
    pixels: NDArray[np.uint8], transform: GridTransform, fov_contour: Curve | None, config: PreprocessingConfig
) -> PreprocessedImage:
    """Resample `pixels` to the grid of `transform`, with 0 outside `fov_contour`, which is in image coordinates."""
    grid = transform.resample_to_grid(pixels)
    if grid.ndim == 2:
        planes = [grid] * (3 if config.channel == "rgb" else 1)
    elif config.channel == "grey":
        planes = [convert_to_grey(grid)]
    else:
        planes = [grid[..., channel] for channel in ((1,) if config.channel == "green" else (0, 1, 2))]
    fov_mask = (
        None if fov_contour is None else rasterise_polygons([transform.map_to_grid(fov_contour)], transform.shape)
    )
    if config.clahe:
        planes = [apply_clahe(plane, fov_mask) for plane in planes]
    elif fov_mask is not None:
        planes = [plane * fov_mask for plane in planes]
    return PreprocessedImage(np.dstack(planes), fov_mask)
