"""From closed contours to disjoint objects, and the size of each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.geometry.polygons import Curve, compute_area, rasterise_polygons

STAIRCASE_SIGMA = 1.5
"""The Gaussian, in pixels along a contour, that removes the steps of one traced along the edges of pixels."""


@dataclass(eq=False)
class Instance:
    index: int
    """Of `contour` among the input contours."""
    contour: Curve
    pixel_count: int
    """Without holes, and without the pixels that a larger object already holds."""
    holes: list[Curve] = field(default_factory=list)


def rasterise_instances(
    contours: Sequence[Curve], shape: tuple[int, int], *, allow_holes: bool = False
) -> tuple[NDArray[np.int32], list[Instance]]:
    """A label image of `shape`, in which object i has the value i + 1, and the objects, largest first.

    A contour that lies mostly within larger objects duplicates them, and is dropped. With `allow_holes`, one that
    lies wholly within one object, and is clearly smaller, is a hole in it.
    """
    labels, instances = np.zeros(shape, np.int32), list[Instance]()
    for index in sorted(range(len(contours)), key=lambda index: -compute_area(contours[index])):
        contour = contours[index]
        left, top = np.maximum(np.floor(contour.min(0)), 0).astype(int)
        right, bottom = np.maximum(contour.max(0) + 1, 0).astype(int)
        window = labels[top:bottom, left:right]
        inside = rasterise_polygons([contour - (left, top)], (window.shape[0], window.shape[1]))
        covered = window[inside]
        if (pixel_count := int(np.count_nonzero(covered == 0))) > len(covered) / 2:
            instances.append(Instance(index, contour, pixel_count))
            window[inside & (window == 0)] = len(instances)
        elif allow_holes and len(covered) and covered.min() == covered.max():
            parent = instances[covered[0] - 1]
            if len(covered) < 0.9 * parent.pixel_count:
                window[inside] = 0
                parent.pixel_count -= len(covered)
                parent.holes.append(contour)
    return labels, instances


def compute_perimeter(contour: Curve, scale: tuple[float, float] = (1, 1)) -> float:
    """The length of `contour` (in pixels) with x and y multiplied by `scale`.

    A contour whose points are less than a pixel apart is smoothed first: the steps of a mask would add up to 41%.
    """
    spacing = np.hypot(*(contour - np.roll(contour, 1, axis=0)).T).mean()
    if 0 < spacing < 1:
        sigma = min(STAIRCASE_SIGMA / spacing, len(contour) / 24)
        gains = np.exp(-2 * (np.pi * sigma * np.fft.rfftfreq(len(contour))) ** 2)
        contour = np.fft.irfft(np.fft.rfft(contour, axis=0) * gains[:, None], len(contour), axis=0)
    return float(np.hypot(*((contour - np.roll(contour, 1, axis=0)) * scale).T).sum())


def compute_feret_diameters(contour: Curve) -> tuple[float, float]:
    """The largest and the smallest width of `contour` between two parallel lines, over directions 0.5° apart."""
    hull = contour[cv2.convexHull(contour.astype(np.float32), returnPoints=False).ravel().astype(int)]
    angles = np.linspace(0, np.pi, 360, endpoint=False)
    widths = np.ptp(hull @ np.array([np.cos(angles), np.sin(angles)]), axis=0)
    return float(widths.max()), float(widths.min())
