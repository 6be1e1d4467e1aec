"""What the GVF-Net tasks share: initial contours, one batch of snakes, and the checks on them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from delineo.contours.initialisation import fit_hough_circle, fit_rotated_ellipse
from delineo.contours.snake import convert_to_numpy
from delineo.core.annotation import Annotation, Editor
from delineo.core.config import ModelConfig
from delineo.core.errors import InputError
from delineo.geometry.grid import resize_image
from delineo.geometry.polygons import (
    Curve,
    compute_area,
    compute_dice,
    find_contours,
    rasterise_polygons,
    select_highest_weight_component,
)
from delineo.inference.annotations import convert_to_contours
from delineo.inference.prediction import PostprocessingResult, Prediction, SnakeResult
from delineo.inference.snakes import evolve_class_contours
from delineo.inference.task import LabelType, Task
from delineo.quality.checks import QualityCheck
from delineo.quality.regions import check_certainty, check_field_strength, check_second_object, check_snake_agreement

MAX_SNAKES = 1000
"""The number of regions of one class, largest first, that get a snake."""
MAX_MIN_CLASS_AREA = 12
"""Caps `min_area`, in grid pixels, for further classes, which may be much smaller than the main one."""
MAX_OVERVIEW_DISTANCE = 0.8
"""Of 1 − Dice between the final contour and the region in the pass over the whole image."""

type ClassContours = Mapping[str, Sequence[Curve]]


class ContourTask[M](Task[M], ABC):
    is_single_instance = True
    has_contours = True
    has_holes: ClassVar[bool] = False
    """Whether the holes of a region have contours too."""
    default_editor: ClassVar[Editor] = "contours"
    label_type: ClassVar[LabelType] = "region"
    max_dice_distance: ClassVar[float] = 0.05
    """The limit of 1 − Dice between the snakes and the region."""
    max_expected_error_ratio: ClassVar[float] = 0.05
    """The limit of the region's expected error, as a fraction of its area."""

    @abstractmethod
    def measure(self, prediction: Prediction, contours: ClassContours, config: ModelConfig) -> PostprocessingResult[M]:
        """Measure final or drawn `contours`, in image coordinates. A class that is missing from them is unknown."""

    def get_region_probability(self, prediction: Prediction, class_name: str) -> NDArray[np.float32]:
        """The map (rows, columns) on whose thresholded boundary the snakes of `class_name` start."""
        return prediction.probabilities[class_name]

    def regularise_contour(self, contour: Curve) -> Curve:
        """A region's boundary as an initial contour, for tasks that know their object's shape."""
        return contour

    def refine_contours(self, prediction: Prediction, contours: ClassContours, config: ModelConfig) -> ClassContours:
        """Apply anatomical constraints to the snakes' final `contours`, in image coordinates."""
        return contours

    def initialise_contours(self, prediction: Prediction, config: ModelConfig) -> dict[str, list[Curve]]:
        """The initial contours on the grid, by the class whose field drives them."""
        main_class, *other_classes = self.get_class_names(config)
        contours = {main_class: self.initialise_main_contours(prediction, config)}
        for name in other_classes:
            if self.editors.get(name) != "point":
                contours[name] = self.trace_regions(
                    prediction, self.get_region_probability(prediction, name), name, config
                )
        return contours

    def initialise_main_contours(self, prediction: Prediction, config: ModelConfig) -> list[Curve]:
        if prediction.input.polygons:
            return [prediction.transform.map_to_grid(polygon) for polygon in prediction.input.polygons]
        if prediction.probability is None or (prediction.field is not None and config.start != "region"):
            fit_contour = fit_hough_circle if config.start == "circle" else fit_rotated_ellipse
            contour = fit_contour(convert_to_numpy(prediction.field))
            return [] if contour is None else [contour]
        main_class = config.classes[0]
        return self.trace_regions(prediction, self.get_region_probability(prediction, main_class), main_class, config)

    def trace_regions(
        self, prediction: Prediction, probability: NDArray[np.float32], class_name: str, config: ModelConfig
    ) -> list[Curve]:
        """The boundaries of the regions where `probability` exceeds the threshold, on the grid, largest first."""
        # Without a snake the boundary itself is the result, so it is traced on a finer grid.
        scale = 1 if class_name in prediction.fields and config.snake.max_steps else 4
        probability = resize_image(probability, (scale * probability.shape[1], scale * probability.shape[0]))
        region = probability > config.threshold
        if self.is_single_instance:
            region = select_highest_weight_component(probability, region)
        boundaries = find_contours(region, include_holes=self.has_holes)[:MAX_SNAKES]
        contours = [(boundary + 0.5) / scale - 0.5 for boundary in boundaries]
        min_area = self.get_min_area(class_name, config)
        return [self.regularise_contour(contour) for contour in contours if compute_area(contour) >= min_area]

    def get_min_area(self, class_name: str, config: ModelConfig) -> float:
        """The area, in grid pixels, below which a region of `class_name` is not an object."""
        return config.min_area if class_name == config.classes[0] else min(config.min_area, MAX_MIN_CLASS_AREA)

    def run_snakes(self, predictions: Sequence[Prediction], config: ModelConfig) -> list[dict[str, SnakeResult]]:
        initial_contours = [self.initialise_contours(prediction, config) for prediction in predictions]
        min_areas = {name: self.get_min_area(name, config) / 4 for name in self.get_class_names(config)}
        return evolve_class_contours(predictions, initial_contours, config.snake, min_areas)

    def segment_and_measure(
        self, predictions: Sequence[Prediction], config: ModelConfig
    ) -> list[PostprocessingResult[M]]:
        outputs = []
        for prediction, snakes in zip(predictions, self.run_snakes(predictions, config), strict=True):
            contours = {
                name: [prediction.transform.map_to_image(contour) for contour in snake.final_contours]
                for name, snake in snakes.items()
            }
            output = self.measure(prediction, self.refine_contours(prediction, contours, config), config)
            if self.is_single_instance and not output.contours:
                checks = [self.report_missing_object(prediction)]
            else:
                checks = self.check_snakes(prediction, snakes, config)
            outputs.append(output._replace(checks=[*output.checks, *checks]))
        return outputs

    def measure_annotation(
        self, prediction: Prediction, annotation: Annotation, config: ModelConfig
    ) -> PostprocessingResult[M]:
        contours = convert_to_contours(annotation, include_holes=self.has_holes)
        if self.is_single_instance:
            if config.classes[0] not in contours:
                raise InputError(f"The outlines must include {config.classes[0]!r}, got {', '.join(contours)}.")
            for name, class_contours in contours.items():
                if len(class_contours) > 1:
                    raise InputError(
                        f"An image holds one object of class {name!r}, got {len(class_contours)} outlines."
                    )
        return self.measure(prediction, contours, config)

    def report_missing_object(self, prediction: Prediction) -> QualityCheck:
        return QualityCheck("no_object", np.inf, f"No {self.structure_name} was found: check that the image shows one.")

    def check_snakes(
        self, prediction: Prediction, snakes: Mapping[str, SnakeResult], config: ModelConfig
    ) -> list[QualityCheck]:
        checks = [
            QualityCheck(
                "snake_convergence",
                2.0 * (not all(snake.converged for snake in snakes.values())),
                "The snake did not settle: check the outline, or give a polygon.",
            )
        ]
        if not self.is_single_instance:
            count = max(len(snake.initial_contours) for snake in snakes.values())
            reason = f"Only the {MAX_SNAKES} largest objects of a class are measured: divide the image."
            checks.append(QualityCheck("object_count", 2.0 * (count >= MAX_SNAKES), reason))
        return checks if prediction.probability is None else checks + self.check_regions(prediction, snakes, config)

    def check_regions(
        self, prediction: Prediction, snakes: Mapping[str, SnakeResult], config: ModelConfig
    ) -> list[QualityCheck]:
        """Check the main class's probability, field and snakes."""
        main_class, overview = config.classes[0], prediction.overview or prediction
        contours = snakes[main_class].final_contours
        checks = self.check_class(
            prediction, main_class, rasterise_polygons(contours, prediction.transform.shape), config
        )
        if self.is_single_instance and not prediction.input.polygons:
            region = overview.probabilities[main_class] > config.threshold
            checks.append(check_second_object(region, self.structure_name))
            if prediction.overview:
                contour = overview.transform.map_to_grid(prediction.transform.map_to_image(contours[0]))
                distance = 1 - compute_dice(rasterise_polygons([contour], overview.transform.shape), region)
                reason = f"The {self.structure_name} differs between the whole image and its enlargement: check it."
                checks.append(QualityCheck("overview_distance", distance / MAX_OVERVIEW_DISTANCE, reason))
        return checks

    def check_class(
        self, prediction: Prediction, class_name: str, snake_mask: NDArray[np.bool_], config: ModelConfig
    ) -> list[QualityCheck]:
        """Check the region of `class_name`, whose snakes enclose `snake_mask` on the grid."""
        probability, field = prediction.probabilities[class_name], prediction.fields.get(class_name)
        region = probability > config.threshold
        return [
            check_snake_agreement(region, snake_mask, self.max_dice_distance),
            *check_certainty(probability, config.threshold, self.max_expected_error_ratio, self.structure_name),
            *([] if field is None else [check_field_strength(convert_to_numpy(field), region)]),
        ]

    def check_truncation(
        self, prediction: Prediction, contour: Curve, *, max_fraction: float, margin: float = 0
    ) -> QualityCheck:
        """Fail if over `max_fraction` of `contour` lies outside the foreground, or within `margin` px of its edge."""
        box = prediction.foreground_box
        low, high = np.add(box[:2], margin - 0.5), np.subtract(box[2:], margin + 0.5)
        fraction = ((contour < low) | (contour > high)).any(1).mean()
        reason = f"The {self.structure_name} is cut off by the image's edge: use a view that shows it all."
        return QualityCheck("truncation", fraction / max_fraction, reason)
