"""Scores of a vessel map against its reference, over the whole image and in the field of view."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError
from delineo.measures.overlap import compute_overlap_scores, divide_or_one, validate_shapes
from delineo.measures.thinning import thin_mask


def compute_vessel_scores(
    probability: NDArray[np.uint8],
    mask: NDArray[np.bool_],
    reference: NDArray[np.bool_],
    field_of_view: NDArray[np.bool_] | None,
    *,
    thorough: bool = True,
) -> dict[str, float]:
    """`sensitivity`, `specificity`, `f1`, `accuracy` and `auc`, and each again with the suffix `_fov`.

    `probability` runs from 0 to 255 and gives the AUC; `mask` gives the rest. Without a field of view, both sets
    cover the whole image. `thorough` adds the slower `f1_thin` and `cldice`, both in the field of view.
    """
    validate_shapes(reference, probability=probability, mask=mask, field_of_view=field_of_view)
    if probability.dtype != np.uint8:
        raise InputError(f"Expected probabilities from 0 to 255 as uint8, but got {probability.dtype}.")
    mask, reference = np.asarray(mask, bool), np.asarray(reference, bool)
    image_scores = fov_scores = _compute_pixel_scores(probability, mask, reference)
    if field_of_view is not None:
        fov_mask = np.asarray(field_of_view, bool)
        fov_scores = _compute_pixel_scores(probability[fov_mask], mask[fov_mask], reference[fov_mask])
        mask, reference = mask & fov_mask, reference & fov_mask
    scores = image_scores | {f"{name}_fov": value for name, value in fov_scores.items()}
    if thorough:
        scores |= {"f1_thin": _compute_thin_f1(mask, reference), "cldice": _compute_cldice(mask, reference)}
    return scores


def _compute_pixel_scores(
    probability: NDArray[np.uint8], mask: NDArray[np.bool_], reference: NDArray[np.bool_]
) -> dict[str, float]:
    overlap = compute_overlap_scores(mask, reference)
    return {
        "sensitivity": overlap["tpf"],
        "specificity": 1 - overlap["fpf"],
        "f1": overlap["dsc"],
        "accuracy": overlap["accuracy"],
        "auc": _compute_auc(probability, reference),
    }


def _compute_auc(probability: NDArray[np.uint8], reference: NDArray[np.bool_]) -> float:
    """The probability that a vessel pixel outranks a background pixel, a tie counting half. 0.5 if either is absent."""
    vessel = np.bincount(probability[reference], minlength=256).astype(np.float64)
    background = np.bincount(probability.ravel(), minlength=256) - vessel
    pair_count = vessel.sum() * background.sum()
    return float(vessel @ (np.cumsum(background) - background / 2) / pair_count) if pair_count else 0.5


def _compute_thin_f1(mask: NDArray[np.bool_], reference: NDArray[np.bool_]) -> float:
    """F1 without the reference's vessels of 3 px and wider, and without a margin of 2 px around them."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    # An isolated core pixel is only the crossing of two thin vessels.
    cores = cv2.erode(reference.astype(np.uint8), cross, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    cores[cv2.boxFilter(cores, -1, (3, 3), normalize=False) < 2] = 0
    thick_neighbourhood = cv2.dilate(cores, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    return compute_overlap_scores(mask, reference, within=thick_neighbourhood == 0)["dsc"]


def _compute_cldice(mask: NDArray[np.bool_], reference: NDArray[np.bool_]) -> float:
    """The harmonic mean of the fractions of each skeleton that lie in the other mask (Shit et al. 2021)."""
    padded_mask, padded_reference = (np.ascontiguousarray(np.pad(array, 1)) for array in (mask, reference))
    precision, sensitivity = (
        divide_or_one(int(np.count_nonzero(other.ravel()[skeleton])), len(skeleton))
        for skeleton, other in ((thin_mask(padded_mask), padded_reference), (thin_mask(padded_reference), padded_mask))
    )
    return 2 * precision * sensitivity / (precision + sensitivity) if precision + sensitivity else 0.0
