"""Tasks that combine the results of several models for one image."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from delineo.core.annotation import Annotation, Editor
from delineo.core.errors import validate_choice
from delineo.geometry.polygons import Curve
from delineo.inference.pipeline import Pipeline
from delineo.inference.prediction import InferenceInput, PostprocessingResult, Prediction, SnakeResult
from delineo.inference.task import Task
from delineo.quality.checks import QualityCheck


class CompositeTask[M](Task[M], ABC):
    """The first of `components` supplies the main class. All receive this task's foreground and image scores."""

    has_shipped_model = False

    @abstractmethod
    def combine_results(
        self, predictions: Sequence[Prediction], outputs: Sequence[PostprocessingResult[Any]]
    ) -> tuple[M, Sequence[QualityCheck]]:
        """The measurements and further checks of one image, from each component's prediction and output."""


class CompositePipeline[M](Pipeline[M]):
    """Runs the pipeline of each component, and merges their outputs. `config` is that of the first."""

    task: CompositeTask[M]

    def __init__(self, task: CompositeTask[M], components: Sequence[Pipeline[Any]]) -> None:
        super().__init__(task, components[0].config, [model for item in components for model in item.models])
        self.components = tuple(components)

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(component.digest for component in self.components).encode()).hexdigest()

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(name for component in self.components for name in component.class_names)

    @property
    def editors(self) -> dict[str, Editor]:
        return {name: editor for component in self.components for name, editor in component.editors.items()}

    @property
    def has_field(self) -> bool:
        return any(component.has_field for component in self.components)

    def create_predictor(self, device: str = "cpu", **options: Any) -> Any:
        return tuple(component.create_predictor(device, **options) for component in self.components)

    def predict_inputs(self, inputs: Sequence[InferenceInput], predictor: Any) -> list[Prediction]:
        batches = [
            component.predict_inputs(inputs, component_predictor)
            for component, component_predictor in zip(self.components, predictor, strict=True)
        ]
        return [replace(predictions[0], components=predictions) for predictions in zip(*batches, strict=True)]

    def segment_and_measure(self, predictions: Sequence[Prediction]) -> list[PostprocessingResult[M]]:
        batches = [
            component.segment_and_measure([prediction.components[index] for prediction in predictions])
            for index, component in enumerate(self.components)
        ]
        return [
            self._merge_outputs(prediction.components, outputs)
            for prediction, *outputs in zip(predictions, *batches, strict=True)
        ]

    def update_annotation(self, annotation: Annotation, changes: Annotation) -> Annotation:
        for component in self.components:
            annotation = component.update_annotation(annotation, changes)
        return annotation

    def measure_input(self, item: InferenceInput, annotation: Annotation) -> tuple[Prediction, PostprocessingResult[M]]:
        pairs = [part.measure_input(item, annotation.select_classes(part.class_names)) for part in self.components]
        predictions, outputs = zip(*pairs, strict=True)
        return predictions[0], self._merge_outputs(predictions, outputs)

    def run_snakes(self, prediction: Prediction) -> tuple[Prediction, SnakeResult]:
        index = next((index for index, component in enumerate(self.components) if component.has_field), 0)
        return self.components[index].run_snakes(prediction.components[index])

    def trace_contour(self, prediction: Prediction, point: tuple[float, float], class_name: str) -> Curve:
        validate_choice("class", class_name, self.class_names)
        index = next(index for index, component in enumerate(self.components) if class_name in component.class_names)
        return self.components[index].trace_contour(prediction.components[index], point, class_name)

    def _merge_outputs(
        self, predictions: Sequence[Prediction], outputs: Sequence[PostprocessingResult[Any]]
    ) -> PostprocessingResult[M]:
        """The checks of each component are prefixed with its main class, and the lowest predicted Dice is kept."""
        measurements, own_checks = self.task.combine_results(predictions, outputs)
        masks, contours, checks = dict[str, Any](), dict[str, Any](), list(own_checks)
        for component, output in zip(self.components, outputs, strict=True):
            main_class = component.class_names[0]
            masks |= {main_class: output.mask, **output.masks}
            contours |= {
                **({main_class: output.contours} if component.task.has_contours else {}),
                **output.class_contours,
            }
            checks += [check._replace(name=f"{main_class}_{check.name}") for check in output.checks]
        return PostprocessingResult(
            measurements,
            masks.pop(self.class_names[0]),
            checks,
            contours.pop(self.class_names[0], ()),
            tuple(part for output in outputs for part in output.parts),
            masks,
            contours,
            predicted_dice=min((o.predicted_dice for o in outputs if o.predicted_dice is not None), default=None),
        )
