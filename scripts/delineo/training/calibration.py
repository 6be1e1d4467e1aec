"""Fitting a model's `Calibration` to the checks and Dice coefficients of validation results."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from delineo.core.calibration import Calibration
from delineo.quality.calibration import CheckValues, compute_features, predict_logit

CALIBRATED_CHECKS = (
    *("expected_error", "boundary_width", "stray_probability", "low_contrast", "snake_region_distance", "weak_field"),
    *(
        "overview_distance",
        "ellipse_misfit",
        "non_standard_plane",
        "low_density",
        "fragmentation",
        "expected_dice_distance",
    ),
)
"""The checks that depend on the weights. They are features, and their thresholds may be raised."""
FIXED_CHECKS = ("low_resolution", "truncation", "elongation", "image_quality")
"""Further features, whose thresholds stay."""
MIN_DICE_FLOOR = 0.3
ERROR_LIMITS = (0.005, 0.9)
"""1 − Dice is clipped to this range before its logit is taken."""
RIDGE_PENALTY = 0.05
"""On the coefficients of standardised features, relative to the mean squared error."""
PASS_PERCENTILE, THRESHOLD_MARGIN, LOGIT_MARGIN = 99.5, 1.1, 0.25
"""A threshold lies this factor, or this logit, beyond this percentile of the results that should pass."""
STRICT_PERCENTILES = {"non_standard_plane": 98.0}
"""Checks that alone catch a kind of wrong input, and so may fail more of the right ones."""


def degrade_image(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """A random mix of blur, faint detail, shadows and noise, which gives the fit some poor outlines to learn from."""
    rows, columns = pixels.shape[:2]
    image, strengths = pixels.astype(np.float32).reshape(rows, columns, -1), rng.random(4) * (rng.random(4) < 0.6)

    def resample(values: NDArray[np.floating], width: float) -> NDArray[np.float32]:
        size = max(round(width), 2), max(round(width * rows / columns), 2)
        reduced = cv2.resize(values.astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA)
        return np.asarray(cv2.resize(reduced, (columns, rows)), np.float32).reshape(rows, columns, -1)

    image = resample(image, min(600, columns) * 0.25 ** strengths[0]) if strengths[0] else image
    image += 0.7 * strengths[1] * (resample(image, 16) - image) * (image > 8)
    image *= 1 - 0.8 * strengths[2] * resample(rng.random((5, 5)), 5)
    image *= 1 + 0.2 * strengths[3] * resample(rng.normal(size=(384, 384)), 384)
    return image.clip(0, 255).astype(np.uint8).reshape(pixels.shape)


def fit_calibration(
    samples: Sequence[CheckValues], dice: Sequence[float], passing: Sequence[CheckValues]
) -> Calibration:
    """Fit the `dice` of `samples`, and raise thresholds until nearly all of the results `passing` pass.

    The fit is a ridge regression with non-negative coefficients, so a worse check never predicts a better Dice.
    """
    names = [name for name in (*CALIBRATED_CHECKS, *FIXED_CHECKS) if any(name in sample for sample in samples)]
    features = compute_features([[sample.get(name, np.nan) for name in names] for sample in samples])
    centres, deviations = np.nanmean(features, 0), np.nanstd(features, 0) + 0.05
    error = np.clip(1 - np.array(dice), *ERROR_LIMITS)
    target = np.log(error / (1 - error))
    penalty = np.sqrt(RIDGE_PENALTY * len(samples)) * np.eye(len(names))
    design = np.vstack([np.nan_to_num((features - centres) / deviations), penalty])
    weights = nnls(design, np.pad(target - target.mean(), (0, len(names))))[0] / deviations
    rows = zip(names, weights.round(4).tolist(), centres.round(4).tolist(), strict=True)
    intercept, terms = (
        round(float(target.mean()), 4),
        {name: (weight, centre) for name, weight, centre in rows if weight},
    )
    max_logit = np.percentile([predict_logit(intercept, terms, values) for values in passing], PASS_PERCENTILE)
    percentiles = dict.fromkeys(names, PASS_PERCENTILE) | STRICT_PERCENTILES
    limits = {name: np.percentile([values.get(name, 0) for values in passing], percentiles[name]) for name in names}
    scales = {name: round(float(THRESHOLD_MARGIN * limit), 3) for name, limit in limits.items()}
    return Calibration(
        intercept=intercept,
        terms=terms,
        min_dice=max(round(float(1 / (1 + np.exp(max_logit + LOGIT_MARGIN))), 4), MIN_DICE_FLOOR),
        threshold_scales={name: scale for name, scale in scales.items() if scale > 1 and name in CALIBRATED_CHECKS},
    )
