"""The optic disc, its cup and the fovea: located on the whole photograph, then outlined on a close-up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from delineo.core.annotation import Editor
from delineo.core.config import ModelConfig
from delineo.core.frame import Frame
from delineo.geometry.ellipse import Ellipse, fit_ellipse
from delineo.geometry.polygons import Curve, compute_area, compute_area_and_centroid, rasterise_polygons
from delineo.inference.prediction import PostprocessingResult, Prediction
from delineo.measures.optic_nerve import clip_contour, measure_cup
from delineo.quality.checks import QualityCheck, check_plausible_size
from delineo.quality.image_quality import MIN_CLOSE_UP_FRACTION, check_image_quality, compute_image_quality
from delineo.tasks.contour_task import ClassContours, ContourTask
from delineo.tasks.fundus_landmarks import Disc, Laterality, determine_laterality, locate_fovea
from delineo.tasks.fundus_photograph import FundusPhotographTask, Values, convert_length, convert_to_mm, get_fov_width

MIN_OVERVIEW_PROBABILITY = 0.95
"""Without a pixel this probable in the whole photograph, there is no disc: a close pass may outline any bright spot."""
MAX_CUP_ERROR_RATIO = 0.055
"""The limit of the cup's expected number of misclassified pixels, as a fraction of the disc's area."""


@dataclass(frozen=True, kw_only=True)
class DiscMeasurements:
    """Millimetres are None without a pixel size. `_dd` is disc diameters. `empty_reason` explains any other None."""

    area_mm2: float | None = None
    vertical_diameter_mm: float | None = None
    horizontal_diameter_mm: float | None = None
    center_x_mm: float | None = None
    center_y_mm: float | None = None
    area_px2: float | None = None
    vertical_diameter_px: float | None = None
    horizontal_diameter_px: float | None = None
    center_x_px: float | None = None
    center_y_px: float | None = None
    vertical_cup_disc_ratio: float | None = None
    horizontal_cup_disc_ratio: float | None = None
    area_cup_disc_ratio: float | None = None
    cup_area_mm2: float | None = None
    cup_area_px2: float | None = None
    rim_area_mm2: float | None = None
    rim_area_px2: float | None = None
    rim_width_inferior_mm: float | None = None
    rim_width_superior_mm: float | None = None
    rim_width_nasal_mm: float | None = None
    rim_width_temporal_mm: float | None = None
    rim_width_inferior_px: float | None = None
    rim_width_superior_px: float | None = None
    rim_width_nasal_px: float | None = None
    rim_width_temporal_px: float | None = None
    rim_width_inferior_dd: float | None = None
    rim_width_superior_dd: float | None = None
    rim_width_nasal_dd: float | None = None
    rim_width_temporal_dd: float | None = None
    fovea_x_mm: float | None = None
    fovea_y_mm: float | None = None
    fovea_x_px: float | None = None
    fovea_y_px: float | None = None
    laterality: Laterality | None = None
    image_quality: float | None = None
    empty_reason: str = ""


class Landmarks(NamedTuple):
    disc: Disc
    fovea: NDArray[np.float64] | None


class OpticDisc(FundusPhotographTask[DiscMeasurements], ContourTask[DiscMeasurements]):
    name = "optic-disc"
    structure_name = "optic disc"
    editors: ClassVar[Mapping[str, Editor]] = {"fovea": "point"}
    main_class = "disc"
    measurements = DiscMeasurements
    datasets = ("DRIONS-DB", "IDRiD", "PALM", "G1020", "PAPILA", "RIM-ONE-r3", "IDRiD-fovea")
    key_metric = "aol"
    max_dice_distance = 0.06
    max_expected_error_ratio = 0.08

    def get_region_probability(self, prediction: Prediction, class_name: str) -> NDArray[np.float32]:
        probability, overview = prediction.probabilities[class_name], prediction.overview or prediction
        if not prediction.input.polygons and overview.probabilities["disc"].max() < MIN_OVERVIEW_PROBABILITY:
            return np.zeros_like(probability)
        return np.minimum(probability, prediction.probabilities["disc"]) if class_name == "cup" else probability

    def refine_contours(self, prediction: Prediction, contours: ClassContours, config: ModelConfig) -> ClassContours:
        """Clip the cup to the disc, and add the fovea as a circle of one disc diameter."""
        if not contours["disc"]:
            return {name: [] for name in self.get_class_names(config)}
        disc_contour, frame, refined = contours["disc"][0], prediction.frame, dict(contours)
        if "cup" in contours:
            refined["cup"] = [clip_contour(cup, disc_contour) for cup in contours["cup"]]
        if "fovea" in prediction.probabilities:
            disc = Disc.from_contour(disc_contour, frame)
            fovea = locate_fovea(prediction.overview or prediction, disc)
            circle = Ellipse(0, 0, disc.diameter / 2, disc.diameter / 2, 0).sample_points(48) / (1, frame.aspect)
            refined["fovea"] = [] if fovea is None else [fovea + circle]
        return refined

    def measure(
        self, prediction: Prediction, contours: ClassContours, config: ModelConfig
    ) -> PostprocessingResult[DiscMeasurements]:
        frame, disc_contours = prediction.frame, contours["disc"]
        class_contours = {name: tuple(curves) for name, curves in contours.items() if name != "disc"}
        masks = {name: rasterise_polygons(curves, frame.shape) for name, curves in class_contours.items()}
        quality = prediction.image_scores["image_quality"]
        if not disc_contours or compute_area(disc_contours[0]) < 1:
            measurements = DiscMeasurements(image_quality=quality, empty_reason="There is no optic disc.")
            mask, checks = np.zeros(frame.shape, bool), [check_image_quality(quality)]
            return PostprocessingResult(measurements, mask, checks, masks=masks, class_contours=class_contours)

        contour, disc = disc_contours[0], Disc.from_contour(disc_contours[0], frame)
        fov_width = get_fov_width(frame, prediction.input.foreground)
        if disc.diameter > MIN_CLOSE_UP_FRACTION * fov_width:
            quality = compute_image_quality(frame, prediction.input.foreground, disc.diameter / fov_width)
        fovea = compute_area_and_centroid(contours["fovea"][0])[1] if contours.get("fovea") else None
        laterality = determine_laterality(prediction, disc, fovea)
        values = _measure_disc(contour, frame) | {"laterality": laterality, "image_quality": quality}
        if contours.get("cup"):
            values |= _measure_cup(contour, contours["cup"][0], disc, laterality, frame)
        if fovea is not None:
            values |= _convert_point("fovea", fovea, frame)
        values["empty_reason"] = " ".join(_list_empty_reasons(contours, laterality))
        checks = [
            check_image_quality(quality),
            check_plausible_size("disc diameter", convert_to_mm(disc.diameter, frame), (0.7, 4.5)),
            QualityCheck(
                "small_disc",
                2.0 * (disc.diameter < fov_width / 25),
                "The disc is implausibly small: check the outline.",
            ),
            self.check_truncation(prediction, contour, max_fraction=0.05, margin=disc.diameter / 40),
            *_check_disc_shape(contour * (1, frame.aspect)),
        ]
        if "cup" in prediction.probabilities:
            checks.append(_check_cup_certainty(self.get_region_probability(prediction, "cup"), disc, prediction))
        return PostprocessingResult(
            DiscMeasurements(**values),  # type: ignore[arg-type]
            rasterise_polygons([contour], frame.shape),
            checks,
            (contour,),
            masks=masks,
            class_contours=class_contours,
            intermediates=Landmarks(disc, fovea),
        )


def _get_unit_scales(frame: Frame) -> dict[str, tuple[float, float]]:
    """The length of a pixel along x and y, in each available unit."""
    return {"px": (1, 1)} | ({"mm": (frame.pixel_size.x, frame.pixel_size.y)} if frame.pixel_size else {})


def _convert_point(name: str, point: NDArray[np.float64], frame: Frame) -> Values:
    return {
        f"{name}_{axis}_{unit}": value
        for unit, scale in _get_unit_scales(frame).items()
        for axis, value in zip("xy", (point * scale).tolist(), strict=True)
    }


def _convert_area(name: str, area: float, frame: Frame) -> Values:
    return {f"{name}_{unit}2": area * x * y for unit, (x, y) in _get_unit_scales(frame).items()}


def _measure_disc(contour: Curve, frame: Frame) -> Values:
    area, centre = compute_area_and_centroid(contour)
    values = _convert_area("area", area, frame) | _convert_point("center", centre, frame)
    for unit, scale in _get_unit_scales(frame).items():
        width, height = (np.ptp(contour, axis=0) * scale).tolist()
        values |= {f"horizontal_diameter_{unit}": width, f"vertical_diameter_{unit}": height}
    return values


def _measure_cup(disc_contour: Curve, cup: Curve, disc: Disc, laterality: Laterality | None, frame: Frame) -> Values:
    geometry, cup_area = measure_cup(disc_contour * (1, frame.aspect), cup * (1, frame.aspect)), compute_area(cup)
    values: Values = {
        "vertical_cup_disc_ratio": geometry.vertical_ratio,
        "horizontal_cup_disc_ratio": geometry.horizontal_ratio,
        "area_cup_disc_ratio": geometry.area_ratio,
        **_convert_area("cup_area", cup_area, frame),
        **_convert_area("rim_area", max(compute_area(disc_contour) - cup_area, 0), frame),
    }
    quadrants = {"inferior": "inferior", "superior": "superior"}
    if laterality:
        quadrants |= {"nasal": laterality, "temporal": "left" if laterality == "right" else "right"}
    for name, quadrant in quadrants.items():
        values |= convert_length(f"rim_width_{name}", geometry.rim_widths[quadrant], frame, disc.diameter)
    return values


def _list_empty_reasons(contours: ClassContours, laterality: Laterality | None) -> list[str]:
    absence_reasons = {"cup": "No cup was found.", "fovea": "The fovea is outside the photograph or was not found."}
    reasons = [reason for name, reason in absence_reasons.items() if name in contours and not contours[name]]
    if unknown := [name for name in absence_reasons if name not in contours]:
        reasons.append(f"The model or the outlines have no {' and no '.join(unknown)}.")
    return reasons if laterality else [*reasons, "The photograph does not show which eye it is."]


def _check_cup_certainty(probability: NDArray[np.float32], disc: Disc, prediction: Prediction) -> QualityCheck:
    """The expected error is relative to the disc's area, as the cup's ratios are."""
    disc_area = np.pi * (disc.diameter / 2 / prediction.transform.step[0]) ** 2
    error = float(np.minimum(probability, 1 - probability).sum() / disc_area)
    return QualityCheck("cup_expected_error", error / MAX_CUP_ERROR_RATIO, "The cup is indistinct: check its outline.")


def _check_disc_shape(contour: Curve) -> list[QualityCheck]:
    """Compare a contour in square pixels with the ellipse that fits it."""
    ellipse = fit_ellipse(contour)
    misfit = float(np.std(ellipse.compute_signed_distance(contour))) / ellipse.b if ellipse else np.inf
    is_elongated = ellipse is not None and ellipse.b < 0.45 * ellipse.a
    return [
        QualityCheck("ellipse_misfit", misfit / 0.055, "The outline is far from an ellipse: check it."),
        QualityCheck("elongation", 2.0 * is_elongated, "The disc is implausibly long: check the outline."),
    ]


TASK = OpticDisc()
