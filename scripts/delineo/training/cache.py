"""Labelled images resampled once to near the network's scale, so that sampling a patch is quick."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.config import ModelConfig
from delineo.datasets.cases import MAIN_CLASS, LabelledImage, Mask
from delineo.geometry.ellipse import Ellipse
from delineo.geometry.grid import Box, GridTransform, resize_image
from delineo.geometry.polygons import Curve, find_contours, rasterise_polygons
from delineo.inference.roi import compute_roi_transform
from delineo.inference.task import Task
from delineo.preprocessing.intensity import ChannelStatistics, compute_channel_statistics, preprocess_image

type Plane = NDArray[np.uint8]
"""From 0 to 255. A constant plane has the shape (1, 1)."""

OVERSAMPLING = 1.5
"""Cached pixels to a grid pixel. Above 1, so that resampling the cache blurs no more than resizing the image does."""
ROI_MARGIN = 1.5
"""A cached region of interest is this much wider than the pipeline's, for rotation and zoom."""
EMPTY_PLANE, FULL_PLANE = np.zeros((1, 1), np.uint8), np.full((1, 1), 255, np.uint8)


class CachedLabel(NamedTuple):
    coverage: Plane
    """The fraction of each pixel that belongs to the class."""
    unknown: Plane
    """The fraction of each pixel that is unlabelled."""


class CachedImage(NamedTuple):
    pixels: NDArray[np.uint8]
    """(rows, columns, channels), centred on the pipeline's view."""
    labels: tuple[CachedLabel, ...]
    """One for each class of the model."""
    statistics: ChannelStatistics
    """By which the pipeline would standardise its view."""
    grid_shape: tuple[int, int]
    """Of the pipeline's view."""


class CachedCase(NamedTuple):
    full_view: CachedImage
    roi_view: CachedImage | None = None
    hard_negative: CachedImage | None = None


def _resample_mask(mask: Mask | None, transform: GridTransform) -> Plane:
    if mask is None or not mask.any():
        return EMPTY_PLANE
    return FULL_PLANE if mask.all() else transform.resample_to_grid(mask * np.uint8(255))


def _rasterise_coverage(outlines: tuple[Curve, ...], transform: GridTransform) -> Plane:
    rows, columns = transform.shape
    polygons = [(transform.map_to_grid(outline) + 0.5) * 3 - 0.5 for outline in outlines]
    return resize_image(rasterise_polygons(polygons, (3 * rows, 3 * columns)) * np.uint8(255), (columns, rows))


def _cache_labels(labelled: LabelledImage, transform: GridTransform, config: ModelConfig) -> tuple[CachedLabel, ...]:
    outlines, labels = labelled.outlines, []
    main = _rasterise_coverage(outlines, transform) if outlines else _resample_mask(labelled.mask, transform)
    for name in (MAIN_CLASS, *config.classes[1:]):
        mask = labelled.mask if name == MAIN_CLASS else labelled.class_masks.get(name)
        coverage = main if mask is labelled.mask else _resample_mask(mask, transform)
        unknown = FULL_PLANE if mask is None else _resample_mask(labelled.ignore_masks.get(name), transform)
        labels.append(CachedLabel(coverage, unknown))
    return tuple(labels)


def _cache_image(
    labelled: LabelledImage, view: GridTransform, cached: GridTransform, fov_contour: Curve | None, config: ModelConfig
) -> CachedImage:
    """`view` is the pipeline's transform, and `cached` the oversampled one."""
    viewed, oversampled = (
        preprocess_image(labelled.frame.pixels, transform, fov_contour, config.preprocessing)
        for transform in (view, cached)
    )
    labels = _cache_labels(labelled, cached, config)
    return CachedImage(oversampled.pixels, labels, compute_channel_statistics(*viewed), view.shape)


def _cache_roi(labelled: LabelledImage, outline: Curve, foreground_box: Box, config: ModelConfig) -> CachedImage:
    view = compute_roi_transform(outline, labelled.frame, foreground_box, config.preprocessing)
    side = round(view.shape[0] * OVERSAMPLING * ROI_MARGIN)
    x, y = view.map_to_image((np.array([view.shape[::-1]]) - 1) / 2)[0]
    cached = GridTransform.from_centre((x, y), tuple(view.step / OVERSAMPLING), (side, side), foreground_box)
    return _cache_image(labelled, view, cached, None, config)


def _draw_circle(box: Box, image: CachedImage) -> Curve:
    """A small circle in `box`, at a random position that depends only on the image."""
    rng = np.random.default_rng(int(image.pixels.sum()))
    (x, y), radius = box[:2] + rng.uniform(0.2, 0.8, 2) * box.size, rng.uniform(0.04, 0.13) * max(box.size)
    return Ellipse(x, y, radius, radius, 0).sample_points(16)


def cache_case(
    labelled: LabelledImage, task: Task[Any], config: ModelConfig, *, with_hard_negative: bool = False
) -> CachedCase:
    """The whole image and, for a coarse-to-fine model, the region of interest around the main class.

    An image without an object gets a random region of interest, because the pipeline also zooms in on faint responses.
    """
    view, fov_contour = task.find_roi(labelled.frame, config.preprocessing)
    rows, columns = (round(side * OVERSAMPLING) for side in view.shape)
    cached = GridTransform(view.source, Box(*(round(edge * OVERSAMPLING) for edge in view.target)), (rows, columns))
    full_view = _cache_image(labelled, view, cached, fov_contour, config)
    if not (config.preprocessing.close_grid and labelled.has_background_label):
        return CachedCase(full_view)
    if not labelled.mask.any():
        return CachedCase(full_view, _cache_roi(labelled, _draw_circle(view.source, full_view), view.source, config))
    outline = labelled.outlines[0] if labelled.outlines else find_contours(labelled.mask)[0]
    roi_view, coverage = _cache_roi(labelled, outline, view.source, config), full_view.labels[0].coverage
    if not with_hard_negative:
        return CachedCase(full_view, roi_view)
    distance = cv2.distanceTransform((coverage == 0).view(np.uint8), cv2.DIST_L1, 3)
    is_distant = distance > np.sqrt(np.count_nonzero(coverage)) * 2
    brightest = cv2.minMaxLoc(cv2.blur(full_view.pixels.mean(2), (9, 9)) * is_distant)[3]
    moved_outline = outline - outline.mean(0) + cached.map_to_image(np.array([brightest], float))
    return CachedCase(full_view, roi_view, _cache_roi(labelled, moved_outline, view.source, config))
