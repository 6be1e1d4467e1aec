"""Finding the scan or photograph within an image, apart from margins, window frames, text and other pictures."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.geometry.grid import Box
from delineo.geometry.polygons import Curve
from delineo.preprocessing.panels import find_panels
from delineo.preprocessing.sampling import (
    compute_brightness,
    convert_to_grey,
    remove_thin_strokes,
    subsample_image,
    threshold_black,
)


class Foreground(NamedTuple):
    """A scan or photograph within an image."""

    box: Box
    fov_contour: Curve | None = None
    """The convex outline of the field of view, in image coordinates; None if it is all of `box`."""
    panel: Box | None = None
    """`box` with the black border around it."""
    image_count: int = 1
    """How many scans or photographs of one modality the image holds."""


def get_image_box(pixels: NDArray[np.uint8]) -> Box:
    return Box(0, 0, pixels.shape[1], pixels.shape[0])


def find_foregrounds(pixels: NDArray[np.uint8], *, has_circular_fov: bool = False) -> list[Foreground]:
    """The picture in each panel of `pixels` (rows, columns[, 3]), largest first. There is at least one."""
    panels, is_margin_level = find_panels(pixels)
    return [
        _find_circular_field(pixels, panel, is_margin_level) if has_circular_fov else _find_scan(pixels, panel)
        for panel in panels
    ]


def merge_foregrounds(foregrounds: list[Foreground]) -> Foreground:
    """The smallest foreground that holds all of `foregrounds`."""
    boxes = np.array([foreground.box for foreground in foregrounds])
    contours = [foreground.fov_contour for foreground in foregrounds if foreground.fov_contour is not None]
    hull = cv2.convexHull(np.vstack(contours).astype(np.float32))[:, 0].astype(np.float64) if contours else None
    return Foreground(Box(*boxes.min(0)[:2].tolist(), *boxes.max(0)[2:].tolist()), hull)


def find_fov_contour(pixels: NDArray[np.uint8]) -> Curve:
    """The convex outline of the field of view of the largest fundus photograph in `pixels`."""
    contour = find_foregrounds(pixels, has_circular_fov=True)[0].fov_contour
    assert contour is not None
    return contour


def _find_large_components(mask: NDArray[np.bool_], min_fraction: float, min_width: int) -> list[NDArray[np.int32]]:
    """The boundary (points, 2) of each component with `min_fraction` of the largest one's area, thin strokes aside."""
    opened = remove_thin_strokes(mask, min_width).view(np.uint8)
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = np.array([cv2.contourArea(contour) for contour in contours])
    if not contours or areas.max() < mask.size / 400:
        return []
    return [
        np.asarray(contours[index][:, 0], np.int32)
        for index in np.flatnonzero(areas >= min_fraction * areas.max()).tolist()
    ]


def _compute_hull(components: list[NDArray[np.int32]], stride: int, padding: float, panel: Box) -> Curve:
    """The convex hull of sampled `components` in image coordinates, enlarged by `padding` pixels."""
    hull = cv2.convexHull(np.vstack(components))[:, 0].astype(np.float64) * stride
    return hull + np.sign(hull - hull.mean(0)) * padding + panel[:2]


def _compute_bounding_box(points: Curve, limit: Box) -> Box:
    """The smallest box within `limit` that holds `points`."""
    start = np.maximum(np.round(points.min(0)), limit[:2])
    end = np.minimum(np.round(points.max(0)) + 1, limit[2:])
    return Box(*map(int, (*start, *end)))


def _find_scan(pixels: NDArray[np.uint8], panel: Box) -> Foreground:
    """The large non-black areas of `panel`."""
    sample, stride = subsample_image(pixels[panel.slices], 256)
    components = _find_large_components(threshold_black(compute_brightness(sample)), 0.1, 3)
    if not components:
        return Foreground(panel, None, panel)
    hull = _compute_hull(components, stride, stride, panel)
    return Foreground(_compute_bounding_box(hull, panel), hull, panel)


def _find_circular_field(pixels: NDArray[np.uint8], panel: Box, is_margin_level: NDArray[np.bool_]) -> Foreground:
    """The illuminated field of a fundus photograph on any uniform background; all of `panel` if it has no rim."""
    window = pixels[panel.slices]
    sample, stride = subsample_image(window, 500)
    brightness = compute_brightness(sample)
    background, level = np.percentile(brightness[::4, ::4], [2, 90]).tolist()
    background = min(background, 40)
    mask = brightness > int(background + 0.1 * (level - background))
    corners = window[[0, 0, -1, -1], [0, -1, 0, -1]][None]
    if np.median(corners.reshape(4, -1).min(1)) > 235:
        mask &= np.atleast_3d(sample).min(2) < 225
    elif np.count_nonzero(is_margin_level[convert_to_grey(corners)]) >= 3:
        mask &= np.atleast_3d(np.abs(sample - np.median(corners[0], axis=0).astype(np.int16))).max(2) > 6
    components = _find_large_components(mask, 0.25, 7)
    corner_points = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.int32) * np.array(mask.shape[::-1], np.int32)
    # The true edge lies between the last illuminated sample and the first dark one.
    hull = _compute_hull(components or [corner_points], stride, stride / 2, panel)
    box = _compute_bounding_box(hull, panel)
    is_double = len(components) == 1 and max(box.size) > 1.35 * min(box.size) and _has_waist(components[0])
    return Foreground(box, hull, panel, 1 + is_double)


def _has_waist(contour: NDArray[np.int32]) -> bool:
    """Whether the middle of `contour` (points, 2) is indented on both long sides, as where two fields touch."""
    along, across = (contour - contour.min(0)).T[:: 1 if np.ptp(contour[:, 0]) > np.ptp(contour[:, 1]) else -1]
    middle = across[np.abs(along / along.max() - 0.5) < 0.05] / across.max()
    return bool(((middle > 0.08) & (middle < 0.5)).any() and ((middle < 0.92) & (middle >= 0.5)).any())
