"""The map between part of an image and the grid of a network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.geometry.polygons import Curve


class Box(NamedTuple):
    """Whole pixels: columns `left` to `right` and rows `top` to `bottom`, the ends excluded."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        """(width, height)."""
        return self.right - self.left, self.bottom - self.top

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right - 1) / 2, (self.top + self.bottom - 1) / 2

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


def resize_image(pixels: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """Resize to (width, height), averaging along each axis that shrinks so that thin lines survive."""
    height, width = pixels.shape[:2]
    reduced_size = min(size[0], width), min(size[1], height)
    if reduced_size != (width, height):
        pixels = cv2.resize(pixels, reduced_size, interpolation=cv2.INTER_AREA)
    return pixels if reduced_size == size else cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)


@dataclass(frozen=True)
class GridTransform:
    """The image's box `source` fills the box `target` of a grid of `shape` (rows, columns). The rest is black."""

    source: Box
    target: Box
    shape: tuple[int, int]

    @classmethod
    def from_centre(
        cls, centre: tuple[float, float], step: tuple[float, float], shape: tuple[int, int], limit: Box
    ) -> GridTransform:
        """A grid centred on (x, y), whose pixels span about `step` (x, y) image pixels, showing only `limit`."""
        grid_size = np.array(shape[::-1])
        corner = np.add(centre, 0.5) - grid_size * step / 2
        source_start = np.clip(np.round(corner), limit[:2], np.subtract(limit[2:], 1))
        source_end = np.clip(np.round(corner + grid_size * step), source_start + 1, limit[2:])
        start = np.clip(np.round((source_start - corner) / step), 0, grid_size - 1)
        end = np.clip(np.round((source_end - corner) / step), start + 1, grid_size)
        return cls(Box(*map(int, (*source_start, *source_end))), Box(*map(int, (*start, *end))), shape)

    @classmethod
    def from_box(cls, box: Box, shape: tuple[int, int], aspect: float, *, tight: bool = False) -> GridTransform:
        """All of `box` with square pixels, given the image's pixel `aspect`. A `tight` grid shrinks to fit."""
        width, height = box.size
        step = max(width / shape[1], height * aspect / shape[0])
        if tight:
            shape = max(round(height * aspect / step), 1), max(round(width / step), 1)
            return cls(box, Box(0, 0, shape[1], shape[0]), shape)
        return cls.from_centre(box.centre, (step, step / aspect), shape, box)

    @property
    def step(self) -> NDArray[np.float64]:
        """Image pixels to a grid pixel, along x and y."""
        return np.divide(self.source.size, self.target.size)

    def resample_to_grid(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The image, or a map of its size, on the grid."""
        grid = np.zeros(self.shape + pixels.shape[2:], np.uint8)
        grid[self.target.slices] = resize_image(pixels[self.source.slices], self.target.size)
        return grid

    def resample_to_image(self, probability: NDArray[np.float32], shape: tuple[int, int]) -> NDArray[np.uint8]:
        """A map on the grid, from 0 to 255 at the image's size."""
        image = np.zeros(shape, np.uint8)
        values = cv2.convertScaleAbs(probability[self.target.slices], alpha=255)
        image[self.source.slices] = resize_image(values, self.source.size)
        return image

    def map_to_image(self, points: Curve) -> Curve:
        return (points + 0.5 - self.target[:2]) * self.step + self.source[:2] - 0.5

    def map_to_grid(self, points: Curve) -> Curve:
        return (points + 0.5 - self.source[:2]) / self.step + self.target[:2] - 0.5
