"""The quality of a fundus photograph, from 0 to 1.

Two heads predict probabilities from `fundus_features`: g, that a grader accepts the photograph, and u, that it is not
defocused, hazy or underexposed. The quality is min(u, 0.25 + 0.75 g). Graders reject half of all photographs, many for
their framing, so g ranks photographs and only u can send one to review.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from delineo.core.frame import Frame
from delineo.core.paths import MODELS
from delineo.core.sigmoid import compute_sigmoid
from delineo.geometry.grid import GridTransform
from delineo.preprocessing.foreground import Foreground
from delineo.preprocessing.green_channel import resample_green_channel
from delineo.quality.checks import QualityCheck
from delineo.quality.fundus_features import WORKING_SIZE, compute_quality_features

type Weights = Mapping[str, NDArray[np.float32]]

MODEL_NAME, WEIGHTS_FILE = "image-quality", "weights.safetensors"
MIN_IMAGE_QUALITY = 0.2
"""A photograph below this goes to review."""
MIN_GRADE = 0.25
MIN_CLOSE_UP_FRACTION = 0.27
"""An image is a close-up if the disc's diameter exceeds this fraction of its width."""
CLOSE_UP_DISC_DIAMETER = 80
"""A close-up is assessed with this many pixels across the disc, as in a whole photograph."""
_MAX_STANDARD_SCORE = 3


def create_working_image(
    frame: Frame, foreground: Foreground, disc_fraction: float = 0
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """The green channel at the scale of the features, and the mask of its field of view.

    `disc_fraction` is the optic disc's diameter over the foreground's width. Only a close-up needs it.
    """
    is_close_up = disc_fraction > MIN_CLOSE_UP_FRACTION
    size = round(CLOSE_UP_DISC_DIAMETER / min(disc_fraction, 1)) if is_close_up else WORKING_SIZE
    transform = GridTransform.from_box(foreground.box, (size, size), frame.aspect, tight=True)
    return resample_green_channel(frame, foreground, transform)


def standardise_features(weights: Weights, features: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.clip((features - weights["mean"]) / weights["deviation"], -_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)


def compute_logits(weights: Weights, head: str, features: NDArray[np.float32]) -> NDArray[np.float32]:
    """One head's output for standardised `features` (..., count): a linear term plus one hidden tanh layer."""
    hidden = np.tanh(features @ weights[f"{head}.hidden"] + weights[f"{head}.hidden_bias"])
    return hidden @ weights[f"{head}.output"] + features @ weights[f"{head}.linear"] + weights[f"{head}.bias"][0]


def predict_quality(weights: Weights, features: NDArray[np.float32]) -> NDArray[np.float32]:
    """The quality of each row of `features` (..., count)."""
    standardised = standardise_features(weights, features)
    gradable, undegraded = (
        compute_sigmoid(compute_logits(weights, head, standardised)) for head in ("gradable", "undegraded")
    )
    return np.minimum(undegraded, MIN_GRADE + (1 - MIN_GRADE) * gradable)


@cache
def load_quality_weights() -> Weights:
    return load_file(MODELS / MODEL_NAME / WEIGHTS_FILE)


def compute_image_quality(frame: Frame, foreground: Foreground, disc_fraction: float = 0) -> float:
    """The shipped model's score. The arguments are those of `create_working_image`."""
    features = compute_quality_features(*create_working_image(frame, foreground, disc_fraction))
    return 0.0 if features is None else float(predict_quality(load_quality_weights(), features))


def check_image_quality(quality: float) -> QualityCheck:
    return QualityCheck(
        "image_quality",
        MIN_IMAGE_QUALITY / max(quality, 0.02),
        "The photograph is too blurred, hazy or dark to measure: check it, or use another.",
    )
