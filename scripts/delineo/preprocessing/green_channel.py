"""The green channel of a fundus photograph, which has the most contrast and equals a red-free photograph."""

import numpy as np
from numpy.typing import NDArray

from delineo.core.frame import Frame
from delineo.geometry.grid import GridTransform, resize_image
from delineo.geometry.polygons import rasterise_polygons
from delineo.preprocessing.foreground import Foreground


def resample_green_channel(
    frame: Frame, foreground: Foreground, transform: GridTransform
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """The green channel and the mask of the field of view, each (rows, columns) of the grid of `transform`.

    A grid pixel averages two to four image pixels along each axis, so the time does not grow with the image's size.
    """
    assert foreground.fov_contour is not None
    stride = max(int(transform.step.min() / 2), 1)
    pixels = frame.pixels[transform.source.slices][stride // 2 :: stride, stride // 2 :: stride]
    green = np.zeros(transform.shape, np.uint8)
    green[transform.target.slices] = resize_image(pixels if pixels.ndim == 2 else pixels[..., 1], transform.target.size)
    return green, rasterise_polygons([transform.map_to_grid(foreground.fov_contour)], transform.shape)
