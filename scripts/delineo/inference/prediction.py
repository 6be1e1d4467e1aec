"""The values that pass between the pipeline and a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from delineo.core.frame import Frame
from delineo.geometry.grid import Box, GridTransform
from delineo.geometry.polygons import Curve
from delineo.preprocessing.foreground import Foreground
from delineo.preprocessing.intensity import PreprocessedImage
from delineo.quality.checks import QualityCheck


class RegionOfInterest(NamedTuple):
    """The part of an image that the network receives."""

    transform: GridTransform
    fov_contour: Curve | None = None
    """The field of view in image coordinates, if the task masks the pixels outside it."""


class InferenceInput(NamedTuple):
    """A frame, and what is derived from it once for all network passes."""

    frame: Frame
    foreground: Foreground
    image_scores: Mapping[str, float]
    """The output of `Task.assess_image`."""
    polygons: tuple[Curve, ...] = ()
    """The user's initial contours, in image coordinates."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """The network's output for one region of interest."""

    input: InferenceInput
    transform: GridTransform
    image: PreprocessedImage
    probabilities: Mapping[str, NDArray[np.float32]]
    """(rows, columns) of the grid for each class, the main class first."""
    fields: Mapping[str, Any]
    """(2, rows, columns) for each class that has a field, on the network's device."""
    overview: "Prediction | None" = None
    """The pass over the whole image, if this is a later pass over a part of it."""
    components: tuple["Prediction", ...] = ()
    """The prediction of each component of a composite task."""
    is_annotation: bool = False
    """Whether a person drew the result. `probabilities` then holds drawn masks or nothing, and `fields` nothing."""

    @property
    def frame(self) -> Frame:
        return self.input.frame

    @property
    def foreground_box(self) -> Box:
        """The part of the image that holds the scan or photograph."""
        return self.input.foreground.box

    @property
    def image_scores(self) -> Mapping[str, float]:
        return self.input.image_scores

    @property
    def probability(self) -> NDArray[np.float32] | None:
        """Of the main class."""
        return next(iter(self.probabilities.values()), None)

    @property
    def field(self) -> Any | None:
        """Of the main class."""
        return next(iter(self.fields.values()), None)


class SnakeResult(NamedTuple):
    """Snakes of one image, on its prediction's grid."""

    initial_contours: list[Curve]
    final_contours: list[Curve]
    converged: bool = True


class PostprocessingResult[M](NamedTuple):
    """A task's segmentation and measurements of one image, before the pipeline derives the status."""

    measurements: M
    mask: NDArray[np.bool_]
    checks: Sequence[QualityCheck]
    contours: tuple[Curve, ...] = ()
    parts: tuple[Any, ...] = ()
    masks: Mapping[str, NDArray[np.bool_]] = MappingProxyType({})
    class_contours: Mapping[str, tuple[Curve, ...]] = MappingProxyType({})
    intermediates: Any = None
    """Values that a composite task needs from this component."""
    predicted_dice: float | None = None
    """Set by the pipeline."""
