"""What the BEFD-UNet tasks share: a mask at the input's size, and morphometry on the working grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from delineo.core.annotation import Annotation, Editor
from delineo.core.config import ModelConfig, PreprocessingConfig
from delineo.core.frame import Frame
from delineo.geometry.grid import GridTransform
from delineo.geometry.polygons import rasterise_polygons
from delineo.inference.annotations import convert_to_masks
from delineo.inference.prediction import PostprocessingResult, Prediction, RegionOfInterest
from delineo.inference.task import LabelType, Task
from delineo.measures.morphometry import Morphometry, measure_vessels
from delineo.preprocessing.foreground import Foreground
from delineo.quality.checks import QualityCheck
from delineo.quality.regions import check_certainty, check_contrast

MAX_END_POINTS_PER_PIXEL = 0.08
"""Of the centre line's length on the grid."""
MIN_GRID_STEP = 0.4
"""Image pixels to a grid pixel, below which thin vessels are not resolved."""


@dataclass(frozen=True)
class VesselMeasurements:
    """Millimetres are None without a pixel size. Pixels are the input's, counted along a row."""

    density: float
    length_mm: float | None
    calibre_mm: float | None
    length_px: float
    calibre_px: float | None
    tortuosity: float | None
    fractal_dimension: float | None
    end_points: int
    branch_points: int


@dataclass(frozen=True)
class VesselSegment:
    """The centre line between two end points or branch points."""

    segment: int
    length_mm: float | None
    calibre_mm: float | None
    length_px: float
    calibre_px: float
    tortuosity: float | None
    start_x_px: float
    start_y_px: float
    end_x_px: float
    end_y_px: float


def get_fov_mask(prediction: Prediction) -> NDArray[np.bool_]:
    """The grid pixels over which densities are taken."""
    transform, contour = prediction.transform, prediction.input.foreground.fov_contour
    if prediction.image.fov_mask is not None:
        return prediction.image.fov_mask
    if contour is None:
        return np.ones(transform.shape, bool)
    return rasterise_polygons([transform.map_to_grid(contour)], transform.shape)


def resample_mask(prediction: Prediction, probability: NDArray[np.float32], threshold: float) -> NDArray[np.bool_]:
    """Threshold a map on the grid at the image's size."""
    return prediction.transform.resample_to_image(probability, prediction.frame.shape) > int(255 * threshold)


def convert_morphometry(
    tree: Morphometry, prediction: Prediction
) -> tuple[VesselMeasurements, tuple[VesselSegment, ...]]:
    """Convert `tree` from pixels of the grid to those of the image, and to millimetres."""
    step, pixel_size = float(prediction.transform.step[0]), prediction.frame.pixel_size

    def convert_lengths(length: float, calibre: float | None) -> dict[str, Any]:
        return {
            f"{name}_{unit}": None if value is None or scale is None else value * scale
            for unit, scale in (("mm", step * pixel_size.x if pixel_size else None), ("px", step))
            for name, value in (("length", length), ("calibre", calibre))
        }

    grid_ends = np.array([(s.start_x, s.start_y, s.end_x, s.end_y) for s in tree.segments]).reshape(-1, 2)
    image_ends = prediction.transform.map_to_image(grid_ends).reshape(-1, 4).tolist()
    segments = tuple(
        VesselSegment(
            segment=number,
            tortuosity=segment.tortuosity,
            **convert_lengths(segment.length, segment.calibre),
            **dict(zip(("start_x_px", "start_y_px", "end_x_px", "end_y_px"), ends, strict=True)),
        )
        for number, (segment, ends) in enumerate(zip(tree.segments, image_ends, strict=True), 1)
    )
    unitless = ("density", "tortuosity", "fractal_dimension", "end_points", "branch_points")
    values = {name: getattr(tree, name) for name in unitless} | convert_lengths(tree.length, tree.calibre)
    return VesselMeasurements(**values), segments


class VesselTask(Task[Any]):
    measurements: type[Any] = VesselMeasurements
    part: ClassVar[type] = VesselSegment
    parts_name = "segments"
    main_class = "vessel"
    default_editor: ClassVar[Editor] = "brush"
    label_type: ClassVar[LabelType] = "vessels"
    key_metric = "f1_fov"
    has_subclasses: ClassVar[bool] = True
    """Whether the main class contains the further classes."""
    plausible_density: ClassVar[tuple[float, float]]
    max_expected_error_ratio: ClassVar[float]
    """The limit of the mask's expected error, as a fraction of its area."""

    def create_roi(self, frame: Frame, foreground: Foreground, config: PreprocessingConfig) -> RegionOfInterest:
        return RegionOfInterest(GridTransform.from_box(foreground.box, config.grid, frame.aspect, tight=True))

    def segment_and_measure(
        self, predictions: Sequence[Prediction], config: ModelConfig
    ) -> list[PostprocessingResult[Any]]:
        return [self.measure(prediction, config) for prediction in predictions]

    def constrain_annotation(self, annotation: Annotation, changes: Annotation, config: ModelConfig) -> Annotation:
        """What was erased from the main class is erased from its subclasses too."""
        main_mask = changes.masks.get(config.classes[0])
        if main_mask is None or not self.has_subclasses:
            return annotation
        names = [name for name in config.classes if name in annotation.masks and name not in changes.masks]
        matching = [name for name in names if annotation.masks[name].shape == main_mask.shape]
        return annotation | Annotation(masks={name: annotation.masks[name] & main_mask for name in matching})

    def measure_annotation(
        self, prediction: Prediction, annotation: Annotation, config: ModelConfig
    ) -> PostprocessingResult[Any]:
        """Drawn masks take the place of the probabilities on the grid, and are themselves the result's masks."""
        main_class, masks = config.classes[0], convert_to_masks(annotation, prediction.frame.shape)
        if self.has_subclasses:
            masks[main_class] = reduce(np.logical_or, masks.values())
        coverage = {
            name: prediction.transform.resample_to_grid(masks[name] * np.uint8(255)).astype(np.float32) / 255
            for name in config.classes
            if name in masks
        }
        output = self.measure(replace(prediction, probabilities=coverage), structs.replace(config, threshold=0.5))
        return output._replace(mask=masks.pop(main_class, output.mask), masks=masks)

    def measure(self, prediction: Prediction, config: ModelConfig) -> PostprocessingResult[Any]:
        """Measure on the grid, whose scale does not depend on the input's size, so that figures are comparable."""
        assert prediction.probability is not None
        tree = measure_vessels(prediction.probability > config.threshold, get_fov_mask(prediction))
        measurements, segments = convert_morphometry(tree, prediction)
        masks = {
            name: resample_mask(prediction, item, config.threshold) for name, item in prediction.probabilities.items()
        }
        checks = self.check_vessels(prediction, tree, config)
        return PostprocessingResult(measurements, masks.pop(config.classes[0]), checks, parts=segments, masks=masks)

    def check_vessels(self, prediction: Prediction, tree: Morphometry, config: ModelConfig) -> list[QualityCheck]:
        """Check the density and the certainty of the main class, whose morphometry on the grid is `tree`."""
        assert prediction.probability is not None
        min_density, max_density = self.plausible_density
        return [
            QualityCheck(
                "low_density",
                min_density / max(tree.density, 1e-6),
                "Few vessels were found: check the image's focus and contrast.",
            ),
            QualityCheck(
                "high_density",
                2.0 * (tree.density > max_density),
                "Vessels fill an implausible fraction of the image: check the mask.",
            ),
            *check_certainty(prediction.probability, config.threshold, self.max_expected_error_ratio, "vessels"),
            check_contrast(prediction.image.pixels, prediction.probability > config.threshold),
            QualityCheck(
                "fragmentation",
                tree.end_points / max(tree.length, 1) / MAX_END_POINTS_PER_PIXEL,
                "The vessels are broken into short fragments: check the mask.",
            ),
            QualityCheck(
                "low_resolution",
                2.0 * (prediction.transform.step[0] < MIN_GRID_STEP),
                "The image has too few pixels for thin vessels: use a larger one.",
            ),
        ]
