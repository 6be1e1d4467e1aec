"""Conversion between masks and closed curves. A curve is (points, 2) as (x, y), with pixel centres at whole numbers."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

type Curve = NDArray[np.float64]


def compute_area_and_centroid(curve: Curve) -> tuple[float, NDArray[np.float64]]:
    """The unsigned area that `curve` encloses, and its centroid as (x, y)."""
    next_points = np.roll(curve, -1, axis=0)
    cross = curve[:, 0] * next_points[:, 1] - next_points[:, 0] * curve[:, 1]
    double_area = cross.sum()
    centroid = cross @ (curve + next_points) / (3 * double_area) if double_area else curve.mean(0)
    return float(abs(double_area) / 2), centroid


def compute_area(curve: Curve) -> float:
    """The unsigned area that `curve` encloses."""
    return cv2.contourArea(curve.astype(np.float32))


def rasterise_polygons(curves: Iterable[Curve], shape: tuple[int, int]) -> NDArray[np.bool_]:
    """The pixels whose centres lie inside any curve.

    OpenCV's fill also takes every pixel that a curve touches, which makes regions half a pixel too wide.
    """
    rows, columns = shape
    mask = np.zeros(shape, bool)
    for curve in curves:
        start, end = curve, np.roll(curve, -1, axis=0)
        first_rows, end_rows = np.sort(np.clip(np.ceil([start[:, 1], end[:, 1]]), 0, rows).astype(int), axis=0)
        counts = end_rows - first_rows
        edge_indices = np.repeat(np.arange(len(curve)), counts)
        y = first_rows[edge_indices] + np.arange(len(edge_indices)) - (np.cumsum(counts) - counts)[edge_indices]
        (x0, y0), (x1, y1) = start[edge_indices].T, end[edge_indices].T
        x = np.clip(np.ceil(x0 + (y - y0) * (x1 - x0) / (y1 - y0)), 0, columns).astype(int)
        order = np.lexsort((x, y))
        for row, (left, right) in zip(y[order][::2].tolist(), x[order].reshape(-1, 2).tolist(), strict=True):
            mask[row, left:right] = True
    return mask


def find_contours(region: NDArray[np.bool_], *, include_holes: bool = False) -> list[Curve]:
    """The outer boundary of each connected component, along the edges of its pixels; the largest first.

    With `include_holes`, the boundaries of holes and of the components inside them are listed too.
    """
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(region).view(np.uint8))
    if not width:
        return []
    window = region[top : top + height, left : left + width]
    doubled = cv2.resize(window.astype(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    # After the dilation, each boundary pixel of the doubled grid is centred on an edge or corner of the original.
    dilated = cv2.dilate(cv2.copyMakeBorder(doubled, 0, 1, 0, 1, cv2.BORDER_CONSTANT), np.ones((2, 2), np.uint8))
    contours, _ = cv2.findContours(
        dilated, cv2.RETR_LIST if include_holes else cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    offset = (left - 0.5, top - 0.5)
    return [contour[:, 0] / 2 + offset for contour in sorted(contours, key=cv2.contourArea, reverse=True)]


def fill_holes(region: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The region with everything that it encloses."""
    outer_contours, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(region.shape, np.uint8), outer_contours, -1, 1, cv2.FILLED).astype(bool)


def select_highest_weight_component(weights: NDArray[np.floating], region: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The connected component of `region` with the highest sum of `weights`; empty if the region is."""
    count, labels = cv2.connectedComponents(region.view(np.uint8))
    return region if count <= 2 else labels == np.bincount(labels[region].astype(int), weights[region]).argmax()


def compute_dice(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    """2·|first ∩ second| / (|first| + |second|). Two empty masks agree, and give 1."""
    total = int(np.count_nonzero(first) + np.count_nonzero(second))
    return 2 * int(np.count_nonzero(np.logical_and(first, second))) / total if total else 1.0
