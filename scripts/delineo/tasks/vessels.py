"""A user's own tubular structures, of any classes and in any modality: morphometry for each class."""

from __future__ import annotations

from dataclasses import dataclass, fields
from types import SimpleNamespace

import numpy as np

from delineo.core.config import ModelConfig
from delineo.core.frame import Frame
from delineo.inference.prediction import PostprocessingResult, Prediction
from delineo.measures.morphometry import measure_vessels
from delineo.preprocessing.foreground import Foreground, get_image_box
from delineo.quality.checks import select_worst_checks
from delineo.quality.regions import check_certainty
from delineo.tasks.vessel_task import (
    VesselMeasurements,
    VesselSegment,
    VesselTask,
    convert_morphometry,
    get_fov_mask,
    resample_mask,
)


@dataclass(frozen=True)
class ClassSegment(VesselSegment):
    class_name: str


class Vessels(VesselTask):
    name = "vessels"
    structure_name = "vessels"
    modality = ""
    main_class = ""
    has_shipped_model = False
    has_subclasses = False
    measurements = SimpleNamespace
    part = ClassSegment
    key_metric = "f1"
    max_expected_error_ratio = 0.75

    def get_columns(self, config: ModelConfig) -> tuple[str, ...]:
        return tuple(f"{name}_{field.name}" for name in config.classes for field in fields(VesselMeasurements))

    def find_foreground(self, frame: Frame) -> Foreground:
        """The whole image, since a uniform background may be part of the specimen."""
        return Foreground(get_image_box(frame.pixels))

    def measure(self, prediction: Prediction, config: ModelConfig) -> PostprocessingResult[SimpleNamespace]:
        values, masks, parts, checks = dict.fromkeys(self.get_columns(config)), {}, [], []
        for name, probability in prediction.probabilities.items():
            tree = measure_vessels(probability > config.threshold, get_fov_mask(prediction))
            measurements, segments = convert_morphometry(tree, prediction)
            values |= {f"{name}_{column}": value for column, value in vars(measurements).items()}
            masks[name] = resample_mask(prediction, probability, config.threshold)
            parts += [ClassSegment(**vars(segment), class_name=name) for segment in segments]
            checks += check_certainty(probability, config.threshold, self.max_expected_error_ratio, name)
        mask = masks.pop(config.classes[0], np.zeros(prediction.frame.shape, bool))
        return PostprocessingResult(
            SimpleNamespace(**values), mask, select_worst_checks(checks), parts=tuple(parts), masks=masks
        )


TASK = Vessels()
