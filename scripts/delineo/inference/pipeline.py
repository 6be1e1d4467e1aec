"""Image → network → outline → measurements. The API, the command, the bundle and the review page all run this."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from delineo.contours.snake import convert_to_numpy
from delineo.core.annotation import Annotation, Editor
from delineo.core.config import ModelConfig
from delineo.core.errors import InputError, validate_choice
from delineo.core.frame import Frame
from delineo.core.result import Result
from delineo.core.sigmoid import compute_sigmoid
from delineo.geometry.polygons import Curve
from delineo.inference.annotations import validate_annotation, validate_polygon
from delineo.inference.orientation import predict_in_best_orientation
from delineo.inference.point_prompt import trace_contour_from_point
from delineo.inference.prediction import (
    InferenceInput,
    PostprocessingResult,
    Prediction,
    RegionOfInterest,
    SnakeResult,
)
from delineo.inference.results import create_result
from delineo.inference.roi import MAX_ROI_PASSES, refine_roi
from delineo.inference.task import Task
from delineo.models.onnx_backend import create_predictor
from delineo.models.onnx_session import Predictor
from delineo.models.store import Model
from delineo.preprocessing.intensity import preprocess_image, select_single_channel
from delineo.quality.calibration import apply_calibration


class Pipeline[M]:
    """A task with the configuration of its model. It holds no state, so threads may share it.

    `models` is empty for a network in training, whose predictor the caller supplies.
    """

    def __init__(self, task: Task[M], config: ModelConfig, models: Sequence[Model] = ()) -> None:
        self.task, self.models = task, tuple(models)
        if task.main_class and task.main_class not in config.classes:
            config = structs.replace(config, classes=(task.main_class, *config.classes[1:]))
        self.config = config

    @property
    def digest(self) -> str:
        """The SHA-256 that identifies the models."""
        return self.models[0].digest

    @property
    def columns(self) -> tuple[str, ...]:
        return self.task.get_columns(self.config)

    @property
    def volume_columns(self) -> Mapping[str, str]:
        """Maps each area column, in mm², to the column of its sum over slices, in mm³."""
        return self.task.get_volume_columns(self.config)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The class of `Result.mask`, and then the keys of `Result.masks`."""
        return self.task.get_class_names(self.config)

    @property
    def editors(self) -> dict[str, Editor]:
        """The editor of each class that a person draws. Other classes are derived from these."""
        return self.task.get_editors(self.config)

    @property
    def has_field(self) -> bool:
        return self.config.network.has_field

    @property
    def has_probability(self) -> bool:
        return self.config.network.has_region

    def create_predictor(self, device: str = "cpu", **options: Any) -> Any:
        """The `predictor` argument of `predict_batch`. `options` are those of `delineo.models`' `create_predictor`."""
        return create_predictor(self.models[0], device, **options)

    def segment_frames(
        self,
        frames: Sequence[Frame],
        predictor: Any,
        polygons: Sequence[Sequence[Curve]] | None = None,
        *,
        probability: bool = False,
    ) -> list[Result[M]]:
        """`predict_batch`, then `postprocess_predictions`."""
        return self.postprocess_predictions(self.predict_batch(frames, predictor, polygons), probability=probability)

    def predict_batch(
        self, frames: Sequence[Frame], predictor: Any, polygons: Sequence[Sequence[Curve]] | None = None
    ) -> list[Prediction]:
        """Run the network on each frame. `polygons` holds each frame's initial contours, in image coordinates."""
        pairs = zip(frames, polygons or [()] * len(frames), strict=True)
        return self.predict_inputs([self._create_input(*pair) for pair in pairs], predictor)

    def predict_inputs(self, inputs: Sequence[InferenceInput], predictor: Any) -> list[Prediction]:
        """One pass over each whole image and, if the model has a `close_grid`, further passes around its object."""
        rois = {index: self._create_roi(item) for index, item in enumerate(inputs)}
        overviews = self._run_network(inputs, rois, predictor, {})
        predictions = dict(overviews)
        for _ in range(MAX_ROI_PASSES if self.config.preprocessing.close_grid else 0):
            transforms = {index: refine_roi(predictions[index], self.config) for index in rois}
            rois = {index: RegionOfInterest(transform) for index, transform in transforms.items() if transform}
            predictions |= self._run_network(inputs, rois, predictor, overviews)
        return [predictions[index] for index in range(len(inputs))]

    def postprocess_predictions(
        self, predictions: Sequence[Prediction], *, probability: bool = False
    ) -> list[Result[M]]:
        """Segment and measure a batch, and derive each result's status."""
        return [
            create_result(self.task, self.config, prediction, output, include_probability=probability)
            for prediction, output in zip(predictions, self.segment_and_measure(predictions), strict=True)
        ]

    def segment_and_measure(self, predictions: Sequence[Prediction]) -> list[PostprocessingResult[M]]:
        """The task's outputs, with the model's calibration applied to their checks."""
        outputs = self.task.segment_and_measure(predictions, self.config)
        if self.config.calibration:
            for index, output in enumerate(outputs):
                checks, dice = apply_calibration(self.config.calibration, output.checks)
                outputs[index] = output._replace(checks=checks, predicted_dice=dice)
        return outputs

    def create_annotation(self, result: Result[M]) -> Annotation:
        """The editable classes of `result`, each in the form that its editor uses."""
        main_class, editors = self.class_names[0], self.editors
        contours = {main_class: result.contours, **result.class_contours}
        masks = {main_class: result.mask, **result.masks}
        if not editors.keys() & masks.keys():  # Only the derived main class is known.
            editors = {main_class: self.task.default_editor}
        return Annotation(
            {name: contours.get(name, ()) for name, editor in editors.items() if editor != "brush" and name in masks},
            {name: masks[name] for name, editor in editors.items() if editor == "brush" and name in masks},
        )

    def update_annotation(self, annotation: Annotation, changes: Annotation) -> Annotation:
        """`annotation` with the classes of `changes` replaced, and the others made consistent with them."""
        return self.task.constrain_annotation(annotation | changes, changes, self.config)

    def measure_annotation(self, frame: Frame, annotation: Annotation) -> Result[M]:
        """Measure `annotation` as drawn, with no network pass and no snake. Only the pixel size is checked."""
        validate_annotation(annotation, self.class_names, frame.shape)
        prediction, output = self.measure_input(self._create_input(frame), annotation)
        return create_result(self.task, self.config, prediction, output)

    def measure_input(self, item: InferenceInput, annotation: Annotation) -> tuple[Prediction, PostprocessingResult[M]]:
        if not annotation.class_names:
            raise InputError(f"The outlines must include one of the classes {', '.join(self.class_names)}.")
        roi = self._create_roi(item)
        image = preprocess_image(item.frame.pixels, *roi, self.config.preprocessing)
        prediction = Prediction(item, roi.transform, image, {}, {}, is_annotation=True)
        return prediction, self.task.measure_annotation(prediction, annotation, self.config)

    def run_snakes(self, prediction: Prediction) -> tuple[Prediction, SnakeResult]:
        """The prediction that holds the force field, and the snakes of all classes on its grid."""
        if prediction.field is None:
            raise InputError(f"This {self.task.name} model has no force field.")
        snakes = self.task.run_snakes([prediction], self.config)[0].values()
        return prediction, SnakeResult(
            [contour for snake in snakes for contour in snake.initial_contours],
            [contour for snake in snakes for contour in snake.final_contours],
            all(snake.converged for snake in snakes),
        )

    def trace_contour(self, prediction: Prediction, point: tuple[float, float], class_name: str) -> Curve:
        """The contour of an object of `class_name` around `point`, both as (x, y) in image pixels."""
        validate_choice("class", class_name, self.class_names)
        return trace_contour_from_point(prediction, point, class_name, self.config)

    def _create_input(self, frame: Frame, polygons: Sequence[Curve] = ()) -> InferenceInput:
        if polygons and not self.has_field:
            raise InputError(f"A polygon starts a snake, and this {self.task.name} model has none.")
        if len(polygons) > 1 and self.task.is_single_instance:
            raise InputError(f"Give one polygon, not {len(polygons)}: an image holds one {self.task.structure_name}.")
        for polygon in polygons:
            validate_polygon(polygon, frame.shape)
        if self.task.modality and (pixels := select_single_channel(frame.pixels)) is not frame.pixels:
            frame = replace(frame, pixels=pixels)
        foreground = self.task.find_foreground(frame)
        return InferenceInput(frame, foreground, self.task.assess_image(frame, foreground), tuple(polygons))

    def _create_roi(self, item: InferenceInput) -> RegionOfInterest:
        return self.task.create_roi(item.frame, item.foreground, self.config.preprocessing)

    def _run_network(
        self,
        inputs: Sequence[InferenceInput],
        rois: Mapping[int, RegionOfInterest],
        predictor: Predictor,
        overviews: Mapping[int, Prediction],
    ) -> dict[int, Prediction]:
        """Predict `rois`, which are keyed by index in `inputs`, with one network pass for each grid shape."""
        indices_by_shape, predictions = defaultdict[tuple[int, int], list[int]](list), {}
        for index, roi in rois.items():
            indices_by_shape[roi.transform.shape].append(index)
        for indices in indices_by_shape.values():
            images = [preprocess_image(inputs[i].frame.pixels, *rois[i], self.config.preprocessing) for i in indices]
            batch = np.stack([image.standardise() for image in images])
            outputs = predict_in_best_orientation(predictor, batch) if self.config.try_rotations else predictor(batch)
            for index, image, output in zip(indices, images, outputs, strict=True):
                probabilities = self._compute_probabilities(output, image.fov_mask)
                fields = {name: output[channels] for name, channels in self.config.field_channels.items()}
                predictions[index] = Prediction(
                    inputs[index], rois[index].transform, image, probabilities, fields, overviews.get(index)
                )
        return predictions

    def _compute_probabilities(self, output: Any, fov_mask: NDArray[np.bool_] | None) -> dict[str, NDArray[np.float32]]:
        """The sigmoid of each class's logit in `output` (channels, rows, columns), and 0 outside `fov_mask`."""
        probabilities = {}
        for name, channel in self.config.logit_channels.items():
            probability = compute_sigmoid(convert_to_numpy(output[channel]))
            probabilities[name] = probability if fov_mask is None else probability * fov_mask
        return probabilities
