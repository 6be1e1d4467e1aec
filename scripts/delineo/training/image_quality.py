"""Fits the two heads of the image quality model, on graded photographs and on synthetically degraded copies."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from delineo.quality.fundus_features import compute_quality_features
from delineo.quality.image_quality import Weights, compute_logits, standardise_features

type Variant = Literal["original", "resaved", "close-up", "defocused", "hazy", "dark"]
type Grade = Literal["ungraded", "good", "rejected", "unusable"]
"""An `ungraded` photograph counts as good. An `unusable` one was rejected for poor clarity or large artefacts."""

DEGRADATIONS: tuple[Variant, ...] = ("defocused", "hazy", "dark")
HEAD_SETTINGS = {"gradable": (0, 0.01), "undegraded": (16, 0.001)}
"""The number of hidden units and the L2 penalty of each head."""
_MAX_ITERATIONS = 300


class QualitySample(NamedTuple):
    features: NDArray[np.float32]
    variant: Variant
    grade: Grade
    """Of the original photograph."""


def create_variant(
    green: NDArray[np.uint8], fov_mask: NDArray[np.bool_], variant: Variant, generator: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """A random copy of a working image, and its field of view. Lengths are in working pixels."""
    if variant == "original":
        return green, fov_mask
    if variant == "close-up":
        # The brightest area is usually the disc.
        centre = np.unravel_index(cv2.blur(green, (61, 61)).argmax(), green.shape)
        half_side = int(generator.integers(70, 190))
        window = tuple(slice(max(int(index) - half_side, 0), int(index) + half_side) for index in centre)
        green, fov_mask = green[window], fov_mask[window]
    min_sigma, max_sigma = {"defocused": (1.1, 4.0), "hazy": (0.1, 1.2)}.get(variant, (0.1, 0.45))
    sigma = np.exp(generator.uniform(np.log(min_sigma), np.log(max_sigma)))
    image = cv2.GaussianBlur(green.astype(np.float32), (0, 0), sigma)
    mean_level = cv2.mean(green, fov_mask.astype(np.uint8))[0] + 1
    if variant == "hazy":
        transmission = generator.uniform(0.1, 0.35)
        image = transmission * image + (1 - transmission) * generator.uniform(min(mean_level, 220), 220)
    elif variant == "dark":
        image = image * min(generator.uniform(3, 14) / mean_level, 0.3)
    else:
        image = image * generator.uniform(0.7, 1.3)
    if generator.random() < 0.5:
        image = image + generator.uniform(0, 1.5) * generator.standard_normal(image.shape, np.float32)
    pixels = np.clip(image * fov_mask + 0.5, 0, 255).astype(np.uint8)
    if generator.random() < 0.4:
        encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(generator.integers(65, 96))])[1]
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE), np.uint8)
    return pixels, fov_mask


def create_samples(
    green: NDArray[np.uint8],
    fov_mask: NDArray[np.bool_],
    variants: Sequence[Variant],
    generator: np.random.Generator,
    *,
    grade: Grade,
) -> Iterator[QualitySample]:
    for variant in variants:
        features = compute_quality_features(*create_variant(green, fov_mask, variant, generator))
        if features is not None:
            yield QualitySample(features, variant, grade)


def fit_quality_model(samples: Sequence[QualitySample]) -> Weights:
    """Fit `gradable` to the graders' labels, and `undegraded` to all photographs but the `rejected` ones."""
    features = np.array([sample.features for sample in samples])
    grades, variants = np.array([(sample.grade, sample.variant) for sample in samples]).T
    is_graded = (grades != "ungraded") & np.isin(variants, ("original", "resaved"))
    is_undegraded = (grades != "unusable") & ~np.isin(variants, DEGRADATIONS)
    weights = {"mean": features.mean(axis=0), "deviation": features.std(axis=0) + np.float32(1e-3)}
    features = standardise_features(weights, features)
    return {
        **weights,
        **_fit_head("gradable", features[is_graded], grades[is_graded] == "good"),
        **_fit_head("undegraded", features[grades != "rejected"], is_undegraded[grades != "rejected"]),
    }


def _fit_head(head: str, features: NDArray[np.float32], labels: NDArray[np.bool_]) -> Weights:
    """Minimise the mean cross-entropy plus an L2 penalty with L-BFGS."""
    (unit_count, penalty), feature_count = HEAD_SETTINGS[head], features.shape[1]
    shapes = {
        "hidden": (feature_count, unit_count),
        "hidden_bias": (unit_count,),
        "output": (unit_count,),
        "linear": (feature_count,),
        "bias": (1,),
    }
    offsets = np.cumsum([np.prod(shape) for shape in shapes.values()])

    def unpack_parameters(vector: NDArray[np.float64]) -> Mapping[str, NDArray[np.float32]]:
        arrays = np.split(vector.astype(np.float32), offsets[:-1])
        return {f"{head}.{name}": array.reshape(shapes[name]) for name, array in zip(shapes, arrays, strict=True)}

    def compute_loss_and_gradient(vector: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights = unpack_parameters(vector)
        logits = compute_logits(weights, head, features)
        hidden = np.tanh(features @ weights[f"{head}.hidden"] + weights[f"{head}.hidden_bias"])
        error = (expit(logits) - labels) / len(labels)
        hidden_error = np.outer(error, weights[f"{head}.output"]) * (1 - hidden**2)
        gradients = features.T @ hidden_error, hidden_error.sum(0), hidden.T @ error, features.T @ error, error.sum()
        loss = np.mean(np.logaddexp(0, logits) - labels * logits, dtype=np.float64) + penalty / 2 * vector @ vector
        return float(loss), np.concatenate([np.ravel(gradient) for gradient in gradients]) + penalty * vector

    initial = np.random.default_rng(0).normal(0, 0.1, offsets[-1])
    options = {"maxiter": _MAX_ITERATIONS}
    return unpack_parameters(
        minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", options=options).x
    )
