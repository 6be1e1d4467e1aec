"""Prediction in the orientation in which a network is most certain, for one that was trained on upright images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from delineo.contours.snake import convert_to_numpy
from delineo.models.onnx_session import Predictor


def _compute_relative_error(logits: NDArray[np.float32]) -> NDArray[np.floating]:
    """For each of `logits` (batch, rows, columns), the expected number of misclassified pixels over the region's."""
    error = 0.5 - 0.5 * np.tanh(np.abs(logits) / 2)
    return error.sum((1, 2)) / (np.count_nonzero(logits > 0, axis=(1, 2)) + 1)


def predict_in_best_orientation(predictor: Predictor, images: NDArray[np.float32]) -> NDArray[Any]:
    """The logits of `images` (batch, channels, rows, columns), each from the most certain of four rotations."""
    rotated = (np.ascontiguousarray(np.rot90(images, turns, (2, 3))) for turns in range(4))
    outputs = np.stack([np.rot90(convert_to_numpy(predictor(x)), -turns, (2, 3)) for turns, x in enumerate(rotated)])
    best_turns = np.argmin([_compute_relative_error(output[:, -1]) for output in outputs], 0)
    return outputs[best_turns, np.arange(len(images))]
