"""The metrics of one result against its label. A metric that does not apply is None or absent."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from delineo.contours.snake import resample_contours
from delineo.core.result import Result
from delineo.datasets.cases import MAIN_CLASS, LabelledImage, Mask
from delineo.geometry.ellipse import fit_ellipse
from delineo.geometry.polygons import compute_dice
from delineo.measures.biometry import compute_ellipse_circumference
from delineo.measures.overlap import compute_circumference_errors, compute_hausdorff_distance, compute_overlap_scores
from delineo.measures.vessel_scores import compute_vessel_scores

type Metrics = dict[str, float | None]

LARGE_POCKET_FRACTION = 200 / (630 * 420)
"""The fraction of a scan above which a single pocket is categorised as large."""
_OVERLAP_METRICS = ("aol", "dsc", "f1", "f1_fov", "f1_thin", "cldice")
_RECALL_METRICS = ("tpf", "sensitivity", "sensitivity_fov")


def is_error_metric(name: str) -> bool:
    """Whether lower values of the metric are better."""
    return name.endswith(("_px", "_mm"))


def get_scored_mask(result: Result[Any], reference: LabelledImage) -> Mask:
    """The predicted mask that corresponds to `reference.mask`."""
    return result.masks.get(reference.scored_class or MAIN_CLASS, result.mask)


def _compute_ellipse_metrics(result: Result[Any], reference: LabelledImage) -> Metrics:
    """Hausdorff distances and circumference errors."""
    metrics: Metrics = dict.fromkeys(("hd_px", "hd_mm", "df_mm", "adf_mm", "reference_mm"))
    if not reference.outlines:
        return metrics
    size = reference.frame.pixel_size
    contours = (reference.outlines[0], *result.contours)
    expected, *predicted = (resample_contours(contour[None], 1500)[0] for contour in contours)
    for key, scale in [("hd_px", (1, 1)), *([("hd_mm", (size.x, size.y))] if size else [])]:
        diagonal = float(np.hypot(*np.multiply(reference.frame.shape[::-1], scale)))
        points = predicted[0] * scale if predicted else None
        metrics[key] = compute_hausdorff_distance(points, expected * scale, miss=diagonal)
    ellipse = fit_ellipse(reference.outlines[0] * (size.x, size.y)) if size else None
    if expected_mm := reference.circumference_mm or (ellipse and compute_ellipse_circumference(ellipse.a, ellipse.b)):
        errors = compute_circumference_errors(result.measurements.head_circumference_mm, expected_mm)
        metrics |= {"reference_mm": expected_mm, "df_mm": errors[0], "adf_mm": errors[1]}
    return metrics


def compute_main_metrics(result: Result[Any], reference: LabelledImage, label_type: str) -> Metrics:
    """The metrics of the main class.

    Overlap does not apply when label and prediction are both empty, nor recall when the label is. A label that does
    not state the background is scored by `sensitivity` alone.
    """
    mask, has_label = get_scored_mask(result, reference), reference.mask.any()
    if not (reference.has_background_label or reference.scored_class):
        return {"sensitivity": compute_overlap_scores(mask, reference.mask)["tpf"] if has_label else None}
    metrics: Metrics = {}
    if label_type.startswith("vessels"):
        assert result.probability is not None
        metrics |= compute_vessel_scores(result.probability, mask, reference.mask, reference.field_of_view)
    else:
        metrics |= compute_overlap_scores(mask, reference.mask)
    if label_type == "ellipse":
        metrics |= _compute_ellipse_metrics(result, reference)
    if label_type == "pockets":
        metrics["called_dry"] = None if has_label else float(not mask.any())
    undefined = () if has_label else _RECALL_METRICS + (() if mask.any() else _OVERLAP_METRICS)
    return {name: None if name in undefined else value for name, value in metrics.items()}


def compute_class_metrics(result: Result[Any], reference: LabelledImage, class_names: Sequence[str]) -> Metrics:
    """`<class>_dsc` for each of the further `class_names` that is labelled and that the model has."""
    pairs = {
        name: (result.masks[name], reference.class_masks[name])
        for name in class_names
        if name in result.masks and name in reference.class_masks
    }
    return {f"{name}_dsc": compute_dice(*pair) if any(map(np.any, pair)) else None for name, pair in pairs.items()}


def get_case_category(reference: LabelledImage, label_type: str) -> str | None:
    """The category of a label, under which a summary also reports its case."""
    if label_type != "pockets":
        return None
    pocket_count = cv2.connectedComponents(reference.mask.view(np.uint8))[0] - 1
    if pocket_count == 1:
        return "one large pocket" if reference.mask.mean() > LARGE_POCKET_FRACTION else "one small pocket"
    return "several pockets" if pocket_count else "empty label"
