"""The Dice coefficient that a result's checks predict, and the doubt that follows from it."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from delineo.core.calibration import Calibration
from delineo.quality.checks import QualityCheck

PREDICTED_DICE = "predicted_dice"
RATIO_LIMITS = (0.01, 10)
"""Ratios are clipped to this range before their logarithm is taken."""

type CheckValues = Mapping[str, float]


def compute_features(ratio: ArrayLike) -> NDArray[np.float64]:
    return np.log(np.clip(np.asarray(ratio, float), *RATIO_LIMITS))


def predict_logit(intercept: float, terms: Mapping[str, tuple[float, float]], values: CheckValues) -> float:
    """logit(1 − Dice) for the check ratios `values`. A missing check counts as its centre."""
    pairs = [(term, values[name]) for name, term in terms.items() if name in values]
    features = compute_features([ratio for _, ratio in pairs]).tolist()
    return intercept + sum(weight * (x - centre) for ((weight, centre), _), x in zip(pairs, features, strict=True))


def predict_dice(calibration: Calibration, values: CheckValues) -> float:
    """The Dice coefficient that the uncalibrated check ratios `values` predict."""
    return float(1 / (1 + np.exp(predict_logit(calibration.intercept, calibration.terms, values))))


def apply_calibration(
    calibration: Calibration, checks: Sequence[QualityCheck]
) -> tuple[list[QualityCheck], float | None]:
    """`checks` with calibrated thresholds and a check of the predicted Dice, and that Dice; None without features."""
    values = {check.name: check.threshold_ratio for check in checks}
    scales = calibration.threshold_scales
    calibrated = [check._replace(threshold_ratio=check.threshold_ratio / scales.get(check.name, 1)) for check in checks]
    if not values.keys() & calibration.terms.keys():
        return calibrated, None
    dice = predict_dice(calibration, values)
    reason = f"The outline is likely to be inaccurate (predicted Dice {dice:.2f}): check it."
    return [*calibrated, QualityCheck(PREDICTED_DICE, (1 - dice) / (1 - calibration.min_dice), reason)], dice


def compute_doubt(checks: Sequence[QualityCheck]) -> float:
    """From 0 to 1, and above 0.5 exactly if a check fails. It rises with the predicted error, if there is one.

    Without a predicted Dice, it is r / (1 + r) for the highest threshold ratio r.
    """
    worst_ratio = max((check.threshold_ratio for check in checks), default=0)
    dice_ratios = [check.threshold_ratio for check in checks if check.name.endswith(PREDICTED_DICE)]
    doubt = 1 - 1 / (1 + float(max(dice_ratios, default=worst_ratio)))
    return 0.5 + doubt / 2 if dice_ratios and worst_ratio > 1 else doubt
