"""The JSON messages of the review page, and their conversion to and from `Annotation`."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from delineo.core.annotation import Annotation
from delineo.core.errors import InputError, validate_choice
from delineo.geometry.ellipse import Ellipse, fit_ellipse
from delineo.geometry.polygons import Curve

MAX_COORDINATE = 100_000
MAX_VERTEX_COUNT = 100_000

Coordinate = Annotated[float, msgspec.Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Length = Annotated[float, msgspec.Meta(gt=0, le=MAX_COORDINATE)]
Vertices = Annotated[list[tuple[Coordinate, Coordinate]], msgspec.Meta(min_length=3, max_length=MAX_VERTEX_COUNT)]
RunLengths = list[Annotated[int, msgspec.Meta(ge=0, lt=2**31)]]
"""A row-major mask as the lengths of alternating runs, starting with background."""


class EllipseMessage(msgspec.Struct):
    """The fields of `Ellipse`, except that `a` may be the shorter semi-axis."""

    x: Coordinate
    y: Coordinate
    a: Length
    b: Length
    angle: float


class AnnotationMessage(msgspec.Struct, forbid_unknown_fields=True):
    """Geometry by class name, in image pixels. An absent class is unlabelled."""

    ellipses: dict[str, list[EllipseMessage]] = {}
    contours: dict[str, list[Vertices]] = {}
    masks: dict[str, RunLengths] = {}


class DecisionRequest(msgspec.Struct):
    decision: Literal["accepted", "corrected", "rejected", "automatic"]
    revision: int
    annotation: AnnotationMessage | None = None


class SnakeRequest(msgspec.Struct):
    x: Coordinate
    y: Coordinate
    class_name: str


class SwitchRequest(msgspec.Struct):
    x: Coordinate
    y: Coordinate
    radius: Length
    masks: dict[str, RunLengths]


def encode_mask(mask: NDArray[np.bool_]) -> list[int]:
    """Convert a (rows, columns) mask to `RunLengths`."""
    transitions = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    return np.diff(transitions, prepend=0, append=mask.size).tolist()


def decode_mask(runs: list[int], shape: tuple[int, int]) -> NDArray[np.bool_]:
    """Convert `RunLengths` to a mask of `shape` (rows, columns)."""
    if sum(runs) != shape[0] * shape[1]:
        raise InputError(f"The run lengths of a mask must sum to {shape[0]} × {shape[1]} pixels; got {sum(runs)}.")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape)


def encode_contour(contour: Curve) -> Vertices:
    return contour.round(3).tolist()


def encode_annotation(annotation: Annotation, editors: Mapping[str, str]) -> AnnotationMessage:
    """Convert the classes of `annotation` that are in `editors`, each to the geometry that its editor changes."""
    message = AnnotationMessage()
    for name, editor in editors.items():
        if editor == "brush" and name in annotation.masks:
            message.masks[name] = encode_mask(annotation.masks[name])
        elif editor == "ellipse" and name in annotation.contours:
            ellipses = filter(None, map(fit_ellipse, annotation.contours[name]))
            message.ellipses[name] = [EllipseMessage(**asdict(ellipse)) for ellipse in ellipses]
        elif name in annotation.contours:
            message.contours[name] = list(map(encode_contour, annotation.contours[name]))
    return message


def decode_annotation(message: AnnotationMessage, class_names: Collection[str], shape: tuple[int, int]) -> Annotation:
    """Convert `message` for an image of `shape` (rows, columns). Raises `InputError` for an unknown class."""
    for name in (*message.ellipses, *message.contours, *message.masks):
        validate_choice("class", name, class_names)
    contours = {name: list(map(np.array, curves)) for name, curves in message.contours.items()}
    for name, ellipses in message.ellipses.items():
        contours[name] = [Ellipse(*msgspec.structs.astuple(ellipse)).sample_points() for ellipse in ellipses]
    return Annotation(contours=contours, masks={name: decode_mask(runs, shape) for name, runs in message.masks.items()})
