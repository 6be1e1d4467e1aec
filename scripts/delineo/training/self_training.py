"""Model labels for the classes and pixels that the data leaves unlabelled."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from delineo.contours.snake import convert_to_numpy
from delineo.core.sigmoid import compute_sigmoid
from delineo.geometry.grid import resize_image
from delineo.models.onnx_session import Predictor
from delineo.training.cache import EMPTY_PLANE, OVERSAMPLING, CachedCase, CachedImage, CachedLabel

EDGE_SLOPE = 4
"""A model label rises from 0 to 1 over the reciprocal of this in probability."""


def _predict_probabilities(image: CachedImage, predictor: Predictor) -> NDArray[np.float32]:
    """The sigmoid of all output channels at the grid's scale, averaged with the mirrored image's."""
    rows, columns = (round(side / OVERSAMPLING) for side in image.pixels.shape[:2])
    inputs = image.statistics.standardise(resize_image(image.pixels, (columns, rows)))
    plain, mirrored = compute_sigmoid(convert_to_numpy(predictor(np.stack([inputs, inputs[..., ::-1]]))))
    return (plain + mirrored[..., ::-1]) / 2


def _label_image(image: CachedImage, predictor: Predictor, channels: dict[int, int], threshold: float) -> CachedImage:
    channels = {index: channel for index, channel in channels.items() if image.labels[index].unknown.any()}
    if not channels:
        return image
    probabilities, labels = _predict_probabilities(image, predictor), list(image.labels)
    for index, channel in channels.items():
        probability = resize_image(probabilities[channel], (image.pixels.shape[1], image.pixels.shape[0]))
        predicted = (255 * np.clip((probability - threshold) * EDGE_SLOPE + 0.5, 0, 1)).astype(np.uint8)
        coverage = np.where(labels[index].unknown > 127, predicted, labels[index].coverage)
        labels[index] = CachedLabel(coverage if coverage.any() else EMPTY_PLANE, EMPTY_PLANE)
    return image._replace(labels=tuple(labels))


def create_model_labeller(
    predictor: Predictor, channels: dict[int, int], threshold: float
) -> Callable[[CachedCase], CachedCase]:
    """A function that fills unknown labels. `channels` maps a label's index to the predictor's logit channel."""
    return lambda case: CachedCase._make(
        image and _label_image(image, predictor, channels, threshold) for image in case
    )
