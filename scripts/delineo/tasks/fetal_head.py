"""The fetal head in ultrasound: an ellipse through the snake, and the biometry that follows from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from delineo.core.annotation import Editor
from delineo.core.config import ModelConfig
from delineo.core.errors import InputError
from delineo.core.frame import PixelSize
from delineo.geometry.ellipse import fit_ellipse
from delineo.geometry.polygons import Curve, rasterise_polygons
from delineo.inference.prediction import PostprocessingResult, Prediction
from delineo.measures.biometry import (
    compute_ellipse_circumference,
    compute_hadlock_age,
    compute_head_centile,
    compute_intergrowth_age,
)
from delineo.quality.checks import QualityCheck, check_plausible_size
from delineo.tasks.contour_task import ClassContours, ContourTask

STANDARD_PLANE = "standard_plane"
PLAUSIBLE_MM = (35, 400)
MIN_HEAD_PROBABILITY = 0.85
"""An image shows no head unless the probability reaches this somewhere."""
MAX_ELLIPSE_MISFIT = 0.028
"""The standard deviation of the snake's distance from its ellipse, over the short semi-axis."""
MIN_AXIS_RATIO, MIN_SEMI_AXIS_PX = 0.6, 20


@dataclass(frozen=True)
class HeadMeasurements:
    """Millimetres and ages are None without a pixel size, and everything is None without a head."""

    head_circumference_mm: float | None = None
    bpd_mm: float | None = None
    ofd_mm: float | None = None
    cephalic_index: float | None = None
    gestational_age_hadlock_weeks: float | None = None
    gestational_age_intergrowth_weeks: float | None = None
    center_x_mm: float | None = None
    center_y_mm: float | None = None
    semi_axis_a_mm: float | None = None
    semi_axis_b_mm: float | None = None
    angle_rad: float | None = None
    head_circumference_px: float | None = None
    bpd_px: float | None = None
    ofd_px: float | None = None
    center_x_px: float | None = None
    center_y_px: float | None = None
    semi_axis_a_px: float | None = None
    semi_axis_b_px: float | None = None


def measure_head(outline: Curve, pixel_size: PixelSize | None, aspect: float = 1.0) -> HeadMeasurements:
    """Biometry of an outline in pixels. With unequal pixel sides, the fit is made in true proportions."""
    pixel_ellipse = fit_ellipse(outline)
    isotropic_ellipse = pixel_ellipse if aspect == 1 else fit_ellipse(outline * (1, aspect))
    if pixel_ellipse is None or isotropic_ellipse is None:
        return HeadMeasurements()
    values: dict[str, float | None] = {
        "cephalic_index": 100 * isotropic_ellipse.b / isotropic_ellipse.a,
        "angle_rad": isotropic_ellipse.angle,
    }
    for unit, ellipse, scale in [
        ("px", pixel_ellipse, 1.0),
        *([("mm", isotropic_ellipse, pixel_size.x)] if pixel_size else []),
    ]:
        lengths = {
            "head_circumference": compute_ellipse_circumference(ellipse.a, ellipse.b),
            "bpd": 2 * ellipse.b,
            "ofd": 2 * ellipse.a,
            "center_x": ellipse.x,
            "center_y": ellipse.y,
            "semi_axis_a": ellipse.a,
            "semi_axis_b": ellipse.b,
        }
        values |= {f"{name}_{unit}": length * scale for name, length in lengths.items()}
    if circumference := values.get("head_circumference_mm"):
        values["gestational_age_hadlock_weeks"] = compute_hadlock_age(circumference)
        values["gestational_age_intergrowth_weeks"] = compute_intergrowth_age(circumference)
    return HeadMeasurements(**values)


class FetalHead(ContourTask[HeadMeasurements]):
    name = "fetal-head"
    structure_name = "fetal head"
    modality = "ultrasound"
    main_class = "head"
    internal_classes = (STANDARD_PLANE,)
    default_editor: ClassVar[Editor] = "ellipse"
    snomed_keywords: ClassVar[dict[str, str]] = {"head": "Head"}
    pixel_size_limits_mm = (0.002, 5)
    measurements = HeadMeasurements
    age_columns = ("given_age_weeks", "head_circumference_centile")
    submission: ClassVar[dict[str, str]] = {
        "filename": "image",
        "center_x_mm": "center_x_mm",
        "center_y_mm": "center_y_mm",
        "semi_axes_a_mm": "semi_axis_a_mm",
        "semi_axes_b_mm": "semi_axis_b_mm",
        "angle_rad": "angle_rad",
    }
    datasets = ("HC18", "FETAL_PLANES")
    has_phantoms = True
    label_type = "ellipse"
    key_metric = "hd_px"
    max_expected_error_ratio = 0.06

    def get_region_probability(self, prediction: Prediction, class_name: str) -> NDArray[np.float32]:
        probability = prediction.probabilities[class_name]
        return probability if probability.max() >= MIN_HEAD_PROBABILITY else np.zeros_like(probability)

    def regularise_contour(self, contour: Curve) -> Curve:
        ellipse = fit_ellipse(contour)
        return ellipse.sample_points(128) if ellipse else contour

    def measure(
        self, prediction: Prediction, contours: ClassContours, config: ModelConfig
    ) -> PostprocessingResult[HeadMeasurements]:
        frame = prediction.frame
        isotropic = [contour * (1, frame.aspect) for contour in contours[self.main_class]]
        ellipse = fit_ellipse(isotropic[0]) if isotropic else None
        class_contours = {name: tuple(group) for name, group in contours.items() if name != self.main_class}
        masks = {name: rasterise_polygons(group, frame.shape) for name, group in class_contours.items()}
        if ellipse is None:
            if isotropic and prediction.is_annotation:
                raise InputError(
                    f"An ellipse needs five or more points that are not collinear, got {len(isotropic[0])}."
                )
            return PostprocessingResult(
                HeadMeasurements(), np.zeros(frame.shape, bool), [], (), (), masks, class_contours
            )
        outline = ellipse.sample_points() / (1, frame.aspect)
        head = measure_head(outline[::10], frame.pixel_size, frame.aspect)
        misfit = float(np.std(ellipse.compute_signed_distance(isotropic[0]))) / ellipse.b
        checks = [
            self.check_truncation(prediction, outline, max_fraction=0.1),
            QualityCheck(
                "ellipse_misfit", misfit / MAX_ELLIPSE_MISFIT, "The outline is far from an ellipse: check it."
            ),
            QualityCheck(
                "elongation",
                (1 - ellipse.b / ellipse.a) / (1 - MIN_AXIS_RATIO),
                "The head is implausibly long: check the plane and the outline.",
            ),
            QualityCheck(
                "low_resolution",
                MIN_SEMI_AXIS_PX / ellipse.b,
                "The head spans too few pixels to measure well: use a larger image.",
            ),
            check_plausible_size("head circumference", head.head_circumference_mm, PLAUSIBLE_MM),
            *self._check_plane(prediction),
        ]
        return PostprocessingResult(
            head, rasterise_polygons([outline], frame.shape), checks, (outline,), (), masks, class_contours
        )

    def _check_plane(self, prediction: Prediction) -> list[QualityCheck]:
        """The odds against a standard plane, averaged over the head; nothing if the model lacks that class."""
        if STANDARD_PLANE not in prediction.probabilities:
            return []
        head, standard = prediction.probabilities[self.main_class], prediction.probabilities[STANDARD_PLANE]
        probability = float(np.vdot(head, np.minimum(standard, head)) / (np.vdot(head, head) + 1e-6))
        reason = "The head is not in a standard plane for biometry: check the plane."
        return [QualityCheck("non_standard_plane", (1 - probability) / (probability + 1e-6), reason)]

    def report_missing_object(self, prediction: Prediction) -> QualityCheck:
        return super().report_missing_object(prediction)._replace(reason="No fetal head: the image shows none.")

    def compute_age_centile(self, measurements: HeadMeasurements, weeks: float) -> tuple[float | None, ...]:
        circumference = measurements.head_circumference_mm
        return weeks, compute_head_centile(circumference, weeks) if circumference else None


TASK = FetalHead()
