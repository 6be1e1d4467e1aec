"""The automatic initial contours of Rong et al. 2019, derived from the magnitude of a field (2, rows, columns)."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.geometry.ellipse import Ellipse, fit_moment_ellipse
from delineo.geometry.polygons import Curve, fill_holes, rasterise_polygons, select_highest_weight_component

MIN_FIELD_MAGNITUDE = 0.1
"""A field whose magnitude stays below this indicates no object. At a distinct boundary it exceeds 1."""


def threshold_field_magnitude(field: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Where the magnitude exceeds Otsu's threshold, with the line of zero force along the boundary closed."""
    magnitude = np.hypot(*field)
    if magnitude.max() < MIN_FIELD_MAGNITUDE:
        return np.zeros(magnitude.shape, bool)
    _, mask = cv2.threshold((magnitude * (255 / magnitude.max())).astype(np.uint8), 0, 1, cv2.THRESH_OTSU)
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)).astype(bool)


def _compute_circle_votes(mask: NDArray[np.bool_], radius: int) -> NDArray[np.float32]:
    """For each centre, the fraction of the circle of `radius` pixels that lies in `mask`."""
    ring = cv2.circle(np.zeros((2 * radius + 1, 2 * radius + 1), np.float32), (radius, radius), radius, 1)
    return np.asarray(cv2.filter2D(mask.astype(np.float32), -1, ring / ring.sum(), borderType=cv2.BORDER_CONSTANT))


def fit_hough_circle(field: NDArray[np.floating]) -> Curve | None:
    """The circle that overlaps the thresholded field most, by the circle Hough transform."""
    mask = threshold_field_magnitude(field)
    if not mask.any():
        return None
    radii = np.arange(max(min(mask.shape) // 16, 3), min(mask.shape) // 2)
    votes = np.stack([_compute_circle_votes(mask, int(radius)) for radius in radii])
    # The band is thick, so many circles fit inside it: average those that tie with the maximum.
    peak = np.array(np.unravel_index(votes.argmax(), votes.shape))
    tied_indices = np.argwhere(votes >= 0.98 * votes.max())
    index, y, x = tied_indices[np.abs(tied_indices - peak).max(1) <= 8].mean(0)
    return Ellipse(x, y, radii[0] + index, radii[0] + index, 0).sample_points()


def fit_rotated_ellipse(field: NDArray[np.floating]) -> Curve | None:
    """The moment ellipse of the largest thresholded component, rotated in steps of 10° to maximum overlap.

    The component is a ring around all but thin objects. Its hole is filled first, because a ring's moments give an
    ellipse √2 times too large, outside the field's capture range.
    """
    mask = threshold_field_magnitude(field)
    if not mask.any():
        return None
    filled = fill_holes(select_highest_weight_component(np.ones(mask.shape), mask))
    ellipse = fit_moment_ellipse(filled)
    candidates = [
        replace(ellipse, angle=ellipse.angle + np.radians(degrees)).sample_points() for degrees in range(0, 180, 10)
    ]
    return max(candidates, key=lambda curve: np.count_nonzero(rasterise_polygons([curve], filled.shape) & filled))
