"""Scores of one outline against its reference (Rong et al. 2019, equations 8 to 15).

An empty prediction gets the score of a miss, never NaN, so that a mean cannot omit it.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError
from delineo.geometry.polygons import compute_dice

_FLANN_EXACT_KD_TREE = 4


def validate_shapes(reference: NDArray, /, **others: NDArray | None) -> None:
    """Raise `InputError` unless each of `others` has the shape of `reference`. Broadcasting would hide a mismatch."""
    for name, other in others.items():
        if other is not None and other.shape != reference.shape:
            raise InputError(f"Expected {name} of shape {reference.shape}, but got {other.shape}.")


def divide_or_one(numerator: float, denominator: float) -> float:
    """`numerator / denominator`, and 1 when `denominator` is 0."""
    return float(numerator / denominator) if denominator else 1.0


def compute_overlap_scores(
    prediction: NDArray[np.bool_], reference: NDArray[np.bool_], within: NDArray[np.bool_] | None = None
) -> dict[str, float]:
    """`aol`, `dsc`, `accuracy`, `tpf` and `fpf` of two masks, over the pixels of `within` or over all.

    For two empty masks, `fpf` is 0 and the others are 1.
    """
    validate_shapes(reference, prediction=prediction, within=within)
    total = reference.size
    if within is not None:
        prediction, reference = np.logical_and(prediction, within), np.logical_and(reference, within)
        total = int(np.count_nonzero(within))
    tp = int(np.count_nonzero(np.logical_and(prediction, reference)))
    fp = int(np.count_nonzero(prediction)) - tp
    fn = int(np.count_nonzero(reference)) - tp
    tn = total - tp - fp - fn
    return {
        "aol": divide_or_one(tp, tp + fp + fn),
        "dsc": compute_dice(prediction, reference),
        "accuracy": divide_or_one(tp + tn, total),
        "tpf": divide_or_one(tp, tp + fn),
        "fpf": fp / (fp + tn) if fp else 0.0,
    }


def compute_hausdorff_distance(prediction: NDArray | None, reference: NDArray, *, miss: float) -> float:
    """The largest distance from a point of either (n, 2) set to the other set, in the unit of the points.

    Only the points count, not the lines between them, so sample outlines densely. The result is `miss` when
    there is no prediction, or a prediction but no reference; it is 0 when there is neither.
    """
    if prediction is None or len(prediction) == 0:
        return float(miss) if len(reference) else 0.0
    if len(reference) == 0:
        return float(miss)
    predicted_points, reference_points = (
        _validate_points("prediction", prediction),
        _validate_points("reference", reference),
    )
    return max(
        _compute_directed_distance(predicted_points, reference_points),
        _compute_directed_distance(reference_points, predicted_points),
    )


def _compute_directed_distance(sources: NDArray[np.float64], targets: NDArray[np.float64]) -> float:
    """The largest distance from one of `sources` to the nearest of `targets`."""
    index = cv2.flann.Index(np.ascontiguousarray(targets, np.float32), {"algorithm": _FLANN_EXACT_KD_TREE})
    nearest = index.knnSearch(np.ascontiguousarray(sources, np.float32), 1, params={"checks": -1})[0][:, 0]
    return float(np.hypot(*(sources - targets[nearest.astype(np.intp)]).T).max())


def compute_circumference_errors(predicted: float | None, reference: float) -> tuple[float, float]:
    """DF, `predicted` minus `reference`, and ADF, its absolute value. A miss (`None`) has a circumference of 0."""
    difference = float((predicted or 0.0) - reference)
    return difference, abs(difference)


def _validate_points(name: str, points: NDArray) -> NDArray[np.float64]:
    points = np.asarray(points, dtype=np.float64)
    if points.ndim != 2 or points.shape[1] != 2:
        raise InputError(f"Expected {name} points of shape (n, 2), but got {points.shape}.")
    if not np.isfinite(points).all():
        raise InputError(
            f"Expected finite {name} points, but {np.count_nonzero(~np.isfinite(points))} values are not finite."
        )
    return points
