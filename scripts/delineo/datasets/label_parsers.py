"""Converts labels as they were drawn, such as outlines, to the regions that training and evaluation use."""

import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from delineo.core.errors import InputError
from delineo.datasets.cases import Case, LabelledImage, LoadedCase
from delineo.geometry.ellipse import fit_ellipse
from delineo.geometry.polygons import fill_holes, find_contours, rasterise_polygons
from delineo.preprocessing.foreground import find_fov_contour


def fill_outline_label(labelled: LabelledImage) -> LabelledImage:
    """Replace a thin closed line by the region inside its centre line. A filled label is returned unchanged."""
    filled = fill_holes(labelled.mask)
    if np.count_nonzero(labelled.mask) >= np.count_nonzero(filled) / 2:
        return labelled
    to_outside, to_inside = (
        cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3) for mask in (filled, ~filled | labelled.mask)
    )
    return replace(labelled, mask=filled & (to_inside <= to_outside))


def fit_ellipse_label(labelled: LabelledImage) -> LabelledImage:
    """Replace a label by the ellipse through a drawn line or a region's boundary. It may extend past the image."""
    mask, shape = labelled.mask, labelled.frame.shape
    if not mask.any():
        return labelled
    if labelled.outlines:
        points = labelled.outlines[0]
    elif cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L1, 3).max() < math.sqrt(mask.sum()) / 6:
        points = np.argwhere(mask)[:, ::-1].astype(float)
    else:
        points = find_contours(mask)[0]
        points = points[((points > 0) & (points < np.subtract(shape[::-1], 1))).all(1)]
    ellipse = fit_ellipse(points)
    if ellipse is None:
        raise InputError(f"no ellipse fits the {len(points)} boundary points of its label")
    outline = ellipse.sample_points()
    return replace(labelled, mask=rasterise_polygons([outline], shape), outlines=(outline,))


def add_fov_mask(labelled: LabelledImage) -> LabelledImage:
    """Detect the field of view, unless the data set provides it."""
    if labelled.field_of_view is not None:
        return labelled
    frame = labelled.frame
    return replace(labelled, field_of_view=rasterise_polygons([find_fov_contour(frame.pixels)], frame.shape))


LABEL_PARSERS: dict[str, Callable[[LabelledImage], LabelledImage]] = {
    "ellipse": fit_ellipse_label,
    "region": fill_outline_label,
    "pockets": fill_outline_label,
    "vessels": lambda labelled: labelled,
    "vessels-in-fov": add_fov_mask,
}


def load_case(case: Case, label_type: str) -> LoadedCase:
    """Read a case and parse its label. An `InputError` names the case."""
    try:
        return LoadedCase(case, LABEL_PARSERS[label_type](case.load()))
    except InputError as error:
        raise InputError(f"{case.name}: {error}") from None
