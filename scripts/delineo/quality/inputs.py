"""Checks of the input itself: its calibration, its layout and its colours."""

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.frame import Frame
from delineo.preprocessing.foreground import Foreground
from delineo.preprocessing.sampling import subsample_image
from delineo.quality.checks import QualityCheck

MAX_ELONGATIONS = {"ultrasound": 2.3, "fundus": 1.85, "angiogram": 1.7}
"""The ratio of a foreground's sides above which it is two pictures that touch."""
GREYSCALE_MODALITIES = ("oct", "angiogram")
"""Ultrasound is absent, because its scanners tint the image and overlay Doppler colours."""
MIN_CHROMA, MAX_COLOURED_FRACTION = 64, 0.3
REGION_TOLERANCE_PX = 4


def check_calibration(frame: Frame, mask: NDArray[np.bool_], limits_mm: tuple[float, float]) -> list[QualityCheck]:
    """Check the reader's review reasons, the pixel size against `limits_mm`, and that it is valid all over `mask`."""
    size, reasons = frame.pixel_size, list(frame.review_reasons)
    if size and not all(limits_mm[0] <= value <= limits_mm[1] for value in (size.x, size.y)):
        reasons.append(f"A pixel size of {size.x:g} by {size.y:g} mm is implausible: check its unit.")
    if size and frame.calibrated_boxes:
        left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
        excess = (np.array(frame.calibrated_boxes) - (left, top, left + width, top + height)) * (1, 1, -1, -1)
        if width and excess.max(1).min() > REGION_TOLERANCE_PX:
            reasons.append("The outline leaves the region for which the file states its pixel size: give the size.")
    return [QualityCheck("calibration", 2.0 * bool(reasons), " ".join(reasons), applies_to_annotation=True)]


def check_layout(frame: Frame, foreground: Foreground, modality: str) -> list[QualityCheck]:
    """Check that the image holds one picture of `modality`, and is not in false colour if that modality is grey."""
    sides = foreground.box.size[0], foreground.box.size[1] * frame.aspect
    is_multiple = foreground.image_count > 1 or max(sides) > MAX_ELONGATIONS.get(modality, np.inf) * min(sides)
    reason = "The image seems to hold more than one scan or photograph: give each a file of its own."
    checks = [QualityCheck("image_count", 2.0 * is_multiple, reason)]
    if modality in GREYSCALE_MODALITIES:
        sample = np.atleast_3d(subsample_image(frame.pixels[foreground.box.slices], 32)[0])
        is_coloured, is_bright = np.ptp(sample, axis=2) > MIN_CHROMA, sample.max(2) > MIN_CHROMA
        ratio = np.count_nonzero(is_coloured) / max(int(np.count_nonzero(is_bright)), 1) / MAX_COLOURED_FRACTION
        checks.append(QualityCheck("false_colour", ratio, "The scan is in false colour: export it in greyscale."))
    return checks
