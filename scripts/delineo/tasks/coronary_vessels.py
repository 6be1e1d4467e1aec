"""Coronary arteries in an X-ray angiogram."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from delineo.core.config import ModelConfig
from delineo.core.frame import Frame
from delineo.inference.prediction import Prediction
from delineo.measures.morphometry import Morphometry
from delineo.preprocessing.foreground import Foreground
from delineo.preprocessing.sampling import convert_to_grey, subsample_image
from delineo.quality.checks import QualityCheck, check_plausible_size
from delineo.tasks.vessel_task import VesselTask

PLAUSIBLE_FIELD_MM, PLAUSIBLE_CALIBRE_MM = (25, 500), (0.4, 7)
MAX_COLLIMATED_BRIGHTNESS = 0.6
"""A row or column lies behind the collimator if 90% of it is darker than this fraction of the image's median."""


class CoronaryVessels(VesselTask):
    name = "coronary-vessels"
    structure_name = "coronary arteries"
    modality = "angiogram"
    snomed_keywords: ClassVar[Mapping[str, str]] = {"vessel": "CoronaryArtery"}
    pixel_size_limits_mm = (0.005, 5)
    frame_ranking_column = "density"
    datasets = ("ICA", "ARCADE")
    key_metric = "f1"
    plausible_density = (0.01, 0.25)
    max_expected_error_ratio = 0.18

    def find_foreground(self, frame: Frame) -> Foreground:
        """The field of view excludes the dim border that the collimator's blades leave."""
        foreground = super().find_foreground(frame)
        sample, stride = subsample_image(frame.pixels[foreground.box.slices], 128)
        grey = convert_to_grey(sample)
        is_exposed = grey >= MAX_COLLIMATED_BRIGHTNESS * np.median(grey[::2, ::2])
        ends = np.array([np.flatnonzero(is_exposed.mean(axis) > 0.1)[[0, -1]] for axis in (0, 1)]).T
        if foreground.fov_contour is None:
            return foreground
        low, high = (ends + np.array([[-1], [1]])) * stride + foreground.box[:2]
        return foreground._replace(fov_contour=foreground.fov_contour.clip(low, high))

    def check_vessels(self, prediction: Prediction, tree: Morphometry, config: ModelConfig) -> list[QualityCheck]:
        size, step = prediction.frame.pixel_size, float(prediction.transform.step[0])
        field_mm = prediction.foreground_box.size[0] * size.x if size else None
        calibre_mm = tree.calibre * step * size.x if size and tree.calibre else None
        return [
            *super().check_vessels(prediction, tree, config),
            check_plausible_size("field width", field_mm, PLAUSIBLE_FIELD_MM),
            check_plausible_size("calibre", calibre_mm, PLAUSIBLE_CALIBRE_MM),
        ]


TASK = CoronaryVessels()
