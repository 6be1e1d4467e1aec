"""Validation of users' polygons and annotations, and conversion between an annotation's contours and masks."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from delineo.core.annotation import Annotation
from delineo.core.errors import InputError, validate_choice
from delineo.geometry.polygons import Curve, find_contours, rasterise_polygons


def validate_polygon(polygon: Curve, shape: tuple[int, int]) -> None:
    """Raise `InputError` unless `polygon` is (3 or more, 2), finite, and centred within an image of `shape`."""
    if polygon.ndim != 2 or polygon.shape[1] != 2 or len(polygon) < 3 or not np.isfinite(polygon).all():
        raise InputError(f"A polygon needs three or more finite points as (x, y); got shape {polygon.shape}.")
    size = np.array(shape[::-1])
    if (np.abs(polygon.mean(0) - size / 2) > size / 2 + 0.5).any() or (np.abs(polygon - size / 2) > size).any():
        raise InputError(f"The polygon lies outside the image, which is {size[0]}×{size[1]} pixels.")


def validate_annotation(annotation: Annotation, class_names: Collection[str], shape: tuple[int, int]) -> None:
    """Raise `InputError` unless the classes of `annotation` are among `class_names` and fit an image of `shape`."""
    for name in annotation.class_names:
        validate_choice("class", name, class_names)
    for contours in annotation.contours.values():
        for contour in contours:
            validate_polygon(contour, shape)
    for name, mask in annotation.masks.items():
        if mask.shape != shape or mask.dtype != bool:
            raise InputError(f"The mask of {name!r} must be boolean with shape {shape}; got {mask.dtype} {mask.shape}.")


def convert_to_contours(annotation: Annotation, *, include_holes: bool = False) -> dict[str, list[Curve]]:
    """The contours of each class. Those of a mask run along the edges of its pixels."""
    traced = {name: find_contours(mask, include_holes=include_holes) for name, mask in annotation.masks.items()}
    return traced | {name: list(contours) for name, contours in annotation.contours.items()}


def convert_to_masks(annotation: Annotation, shape: tuple[int, int]) -> dict[str, NDArray[np.bool_]]:
    """The mask of each class, of `shape` (rows, columns)."""
    rasterised = {name: rasterise_polygons(contours, shape) for name, contours in annotation.contours.items()}
    return rasterised | dict(annotation.masks)
