"""Checks of a predicted region on the network's grid. They need no further network pass.

Their default thresholds are lenient. Their main use is as the features from which a calibration predicts the Dice.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.geometry.polygons import compute_dice
from delineo.quality.checks import QualityCheck

MIN_REFERENCE_FRACTION = 0.01
"""Errors are relative to at least this fraction of the grid, so that those of a speck are not large fractions."""
MAX_BOUNDARY_WIDTH_PX = 8
MAX_EXPECTED_DICE_DISTANCE = 0.9
EMPTY_REGION_AREA = 20
"""Grid pixels added to the denominator of the expected Dice distance, so that a certainly empty region has none."""
MAX_STRAY_FRACTION = 0.5
MIN_CONTRAST = 0.02
"""In standard deviations of the image."""
MIN_FIELD_MAGNITUDE = 0.025
MAX_SECOND_OBJECT_RATIO = 0.5


def _compute_reference_area(region: NDArray[np.bool_]) -> float:
    return max(int(np.count_nonzero(region)), MIN_REFERENCE_FRACTION * region.size)


def _compute_band(region: NDArray[np.bool_], width: int) -> NDArray[np.uint8]:
    """1 within `width` pixels of the boundary of `region`, on both sides."""
    kernel = np.ones((2 * width + 1,) * 2, np.uint8)
    return np.asarray(cv2.morphologyEx(region.view(np.uint8), cv2.MORPH_GRADIENT, kernel), np.uint8)


def check_certainty(
    probability: NDArray[np.float32], threshold: float, max_expected_error: float, structure_name: str
) -> list[QualityCheck]:
    """Checks of Σ min(p, 1 − p), the expected number of misclassified pixels.

    They are its total over the reference area, the 1 − Dice that it implies, its part near the boundary over the
    boundary's length, and its part far outside the region over the reference area.
    """
    region, error = probability > threshold, np.minimum(probability, 1 - probability)
    area, band = _compute_reference_area(region), _compute_band(region, 3)
    # The band is 6 pixels wide, and a transition of width w contributes w / 4 for each pixel of its length.
    width = 24 * cv2.mean(error, band)[0]
    exterior = (band == 0) & ~region
    stray = cv2.mean(error, exterior.view(np.uint8))[0] * np.count_nonzero(exterior)
    total_error = float(error.sum())
    dice_distance = total_error / (2 * np.count_nonzero(region) + total_error + EMPTY_REGION_AREA)
    reason = f"The boundary of the {structure_name} is indistinct: check it."
    return [
        QualityCheck("expected_error", total_error / area / max_expected_error, reason),
        QualityCheck("expected_dice_distance", float(dice_distance) / MAX_EXPECTED_DICE_DISTANCE, reason),
        QualityCheck("boundary_width", width / MAX_BOUNDARY_WIDTH_PX, reason),
        QualityCheck(
            "stray_probability",
            float(stray) / area / MAX_STRAY_FRACTION,
            f"Part of the {structure_name} may have been missed: check the image outside the outline.",
        ),
    ]


def check_snake_agreement(region: NDArray[np.bool_], snake_mask: NDArray[np.bool_], limit: float) -> QualityCheck:
    """1 − Dice of `region` and `snake_mask`, reduced in proportion if both are smaller than the reference area."""
    weight = min(int(np.count_nonzero(snake_mask | region)) / _compute_reference_area(region), 1)
    distance = weight * (1 - compute_dice(snake_mask, region))
    return QualityCheck(
        "snake_region_distance", distance / limit, "The snake and the region disagree: check the outline."
    )


def check_contrast(pixels: NDArray[np.uint8], region: NDArray[np.bool_]) -> QualityCheck:
    """The step in `pixels` (rows, columns, channels) across the boundary of `region`, in the clearest channel."""
    band, inside = _compute_band(region, 3), region.view(np.uint8)
    step = np.abs(np.subtract(cv2.mean(pixels, band & inside), cv2.mean(pixels, band & ~inside)))[: pixels.shape[2]]
    contrast = float((step / (cv2.meanStdDev(pixels)[1][:, 0] + 1)).max())
    ratio = MIN_CONTRAST / (contrast + MIN_CONTRAST / 2) if band.any() else 0
    return QualityCheck("low_contrast", ratio, "The image shows no edge along the outline: check it.")


def check_field_strength(field: NDArray[np.float32], region: NDArray[np.bool_]) -> QualityCheck:
    """The mean magnitude of `field` (2, rows, columns) near the boundary of `region`. It is weak where the network
    cannot tell on which side the boundary lies."""
    vectors = field[:, _compute_band(region, 3).view(bool)]
    ratio = MIN_FIELD_MAGNITUDE / (float(np.hypot(*vectors).mean()) + 1e-6) if vectors.size else 0
    return QualityCheck("weak_field", ratio, "The force field is weak along the outline: check it.")


def check_second_object(region: NDArray[np.bool_], structure_name: str) -> QualityCheck:
    """The area of the second largest component of `region`, over that of the largest."""
    contours, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    *_, second, first = sorted([0.0, 1.0, *(cv2.contourArea(contour) for contour in contours)])
    reason = f"The image may hold a second {structure_name}: check which is outlined."
    return QualityCheck("second_object", (second > 1) * second / first / MAX_SECOND_OBJECT_RATIO, reason)
