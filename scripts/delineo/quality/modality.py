"""The modality of an image, so that a task can send one of another modality to review.

A segmentation network has been trained on one modality only, and may be confident on any other. This small
classifier has been trained on all of them, and on other pictures.
"""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.frame import Frame
from delineo.core.paths import MODELS
from delineo.geometry.grid import Box, resize_image
from delineo.models.auxiliary import load_auxiliary_predictor
from delineo.models.onnx_session import Predictor
from delineo.preprocessing.intensity import compute_channel_statistics
from delineo.preprocessing.sampling import convert_to_grey, subsample_image
from delineo.quality.checks import QualityCheck

CLASSIFIER_NAME = "image-kind"
INPUT_SIZE = 96
MODALITIES = {
    "ultrasound": "an ultrasound scan",
    "fundus": "a fundus photograph",
    "wide-field": "an ultra-wide-field photograph",
    "angiogram": "an angiogram",
    "oct": "an OCT scan",
    "other": "noise or some other picture",
}
DICOM_MODALITIES = {
    "US": ("ultrasound",),
    "OP": ("fundus", "wide-field"),
    "XA": ("angiogram",),
    "OPT": ("oct",),
    **dict.fromkeys(("CT", "MR", "PT", "NM", "CR", "DX", "MG", "IO", "PX", "SM", "GM", "IVUS", "IVOCT"), ("other",)),
}
"""The modalities that each trusted DICOM Modality code allows. For any other code the classifier decides."""
WIDE_FIELD_PRIOR = 0.2
"""Ultra-wide-field photographs are far rarer in use than in the classifier's training batches."""
MIN_TINT = 25
"""An image whose channel means differ by this much is not an angiogram, which a fundus close-up resembles in grey."""


def create_thumbnail(pixels: NDArray[np.uint8], box: Box, side: int = INPUT_SIZE) -> NDArray[np.uint8]:
    """`box` in grey, stretched to (side, side). Colour is left out, as scans may be tinted and photographs grey."""
    # Averaging by a whole factor is several times faster than by a fractional one.
    sample = np.asarray(cv2.resize(pixels[box.slices], (3 * side, 3 * side)), np.uint8)
    return resize_image(convert_to_grey(sample), (side, side))


@cache
def _load_classifier() -> Predictor:
    return load_auxiliary_predictor(MODELS / CLASSIFIER_NAME, labels=MODALITIES)


def classify_thumbnail(thumbnail: NDArray[np.uint8]) -> dict[str, float]:
    """The probability of each of `MODALITIES`."""
    logits = _load_classifier()(compute_channel_statistics(thumbnail).standardise(thumbnail)[None])[0]
    weights = np.exp(logits.astype(float) - logits.max())
    return dict(zip(MODALITIES, (weights / weights.sum()).tolist(), strict=True))


def check_modality(frame: Frame, box: Box, expected: str) -> QualityCheck:
    """The odds that `box` shows another modality than `expected`, among those that a DICOM Modality allows."""
    thumbnail = create_thumbnail(frame.pixels, box)
    if np.ptp(thumbnail) < 4:
        return QualityCheck("modality", np.inf, "The image is blank: check the file.")
    candidates = DICOM_MODALITIES.get(frame.modality or "", tuple(MODALITIES))
    advice = f"not {MODALITIES[expected]}: check the file and the task."
    if expected not in candidates:
        return QualityCheck("modality", np.inf, f"The file's DICOM Modality is {frame.modality}, so it is {advice}")
    if len(candidates) == 1:
        return QualityCheck("modality", 0, "")
    probabilities = classify_thumbnail(thumbnail)
    probabilities["wide-field"] *= WIDE_FIELD_PRIOR
    if frame.pixels.ndim == 3 and np.ptp(cv2.mean(subsample_image(frame.pixels[box.slices], 16)[0])[:3]) > MIN_TINT:
        probabilities["angiogram"] *= expected == "angiogram"
    others = {name: probabilities[name] for name in candidates if name != expected}
    reason = f"The image looks like {MODALITIES[max(others, key=others.__getitem__)]}, {advice}"
    return QualityCheck("modality", sum(others.values()) / (probabilities[expected] + 1e-9), reason)
