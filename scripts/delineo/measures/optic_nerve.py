"""The geometry of the optic disc, its cup and its rim. Contours are (points, 2) as (x, y), in square pixels."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from delineo.geometry.polygons import Curve, compute_area_and_centroid

QUADRANTS = ("right", "inferior", "left", "superior")
"""The sectors of 90° around the disc's centre, clockwise in the image."""
_RAY_COUNT = 120


class CupGeometry(NamedTuple):
    vertical_ratio: float
    horizontal_ratio: float
    area_ratio: float
    rim_widths: dict[str, float]
    """The mean radial width of the rim in each of `QUADRANTS`."""


def compute_equivalent_diameter(contour: Curve) -> float:
    """The diameter of the circle that has the area of `contour`."""
    return 2 * math.sqrt(compute_area_and_centroid(contour)[0] / math.pi)


def clip_contour(contour: Curve, boundary: Curve) -> Curve:
    """`contour`, with each point outside `boundary` moved onto it, toward the centroid of `boundary`."""
    centre = compute_area_and_centroid(boundary)[1]
    offsets = contour - centre
    distance = np.maximum(np.hypot(*offsets.T), 1e-9)
    limit = _intersect_rays(boundary - centre, offsets / distance[:, None])[1]
    return centre + offsets * np.minimum(limit / distance, 1)[:, None]


def measure_cup(disc: Curve, cup: Curve) -> CupGeometry:
    """The ratios and rim widths of a `cup` that lies inside `disc`."""
    disc_area, centre = compute_area_and_centroid(disc)
    horizontal_ratio, vertical_ratio = (np.ptp(cup, axis=0) / np.ptp(disc, axis=0)).tolist()
    angles = (np.arange(_RAY_COUNT) + 0.5) * 2 * np.pi / _RAY_COUNT - np.pi / 4
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    cup_entry, cup_exit = _intersect_rays(cup - centre, directions)
    rim = np.maximum(_intersect_rays(disc - centre, directions)[1] - (cup_exit - cup_entry), 0)
    rim_widths = dict(zip(QUADRANTS, rim.reshape(len(QUADRANTS), -1).mean(axis=1).tolist(), strict=True))
    return CupGeometry(vertical_ratio, horizontal_ratio, compute_area_and_centroid(cup)[0] / disc_area, rim_widths)


def _intersect_rays(contour: Curve, directions: Curve) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The distances at which rays from the origin along the unit `directions` first enter and last leave `contour`.

    The first is 0 for a ray that starts inside, and both are 0 for a ray that misses.
    """
    along = directions @ contour.T
    across = directions[:, :1] * contour[:, 1] - directions[:, 1:] * contour[:, 0]
    next_along, next_across = np.roll(along, -1, axis=1), np.roll(across, -1, axis=1)
    is_crossed = (across > 0) != (next_across > 0)
    distance = along + (next_along - along) * across / np.where(is_crossed, across - next_across, 1)
    is_crossed &= distance > 0
    last = np.where(is_crossed, distance, 0).max(axis=1)
    first = np.where(is_crossed, distance, last[:, None]).min(axis=1)
    return np.where(is_crossed.sum(axis=1) % 2, 0, first), last
