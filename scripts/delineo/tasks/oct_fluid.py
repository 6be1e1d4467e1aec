"""Fluid in an OCT B-scan: one snake for each pocket, which is intraretinal or subretinal, and none on a dry scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from delineo.core.annotation import Editor
from delineo.core.config import ModelConfig, PreprocessingConfig
from delineo.core.frame import Frame, PixelSize
from delineo.geometry.grid import Box, GridTransform
from delineo.geometry.instances import Instance, rasterise_instances
from delineo.geometry.polygons import Curve, compute_area_and_centroid, compute_dice, rasterise_polygons
from delineo.inference.prediction import PostprocessingResult, Prediction, RegionOfInterest, SnakeResult
from delineo.preprocessing.foreground import Foreground
from delineo.quality.checks import QualityCheck, check_plausible_size
from delineo.quality.regions import check_contrast
from delineo.tasks.contour_task import ClassContours, ContourTask
from delineo.tasks.oct_layout import remove_localiser, restore_black_rows
from delineo.tasks.oct_retina import RetinaProfile

FLUID, SUBCLASSES = "fluid", ("intraretinal", "subretinal")
MIN_PART_FRACTION = 0.1
"""A pocket is split between the subclasses if each is probable in at least this fraction of it."""
MAX_FLUID_FRACTION, MAX_EXCLUDED_FRACTION = 0.3, 0.005
"""Of the scan's area."""
PLAUSIBLE_WIDTH_MM, PLAUSIBLE_DEPTH_MM = (0.8, 30), (0.25, 15)


@dataclass(frozen=True)
class FluidMeasurements:
    """The first three are totals. Millimetres are None without a pixel size, and a subclass if it is unknown."""

    pocket_count: int
    area_mm2: float | None
    area_px2: float
    intraretinal_pocket_count: int | None = None
    intraretinal_area_mm2: float | None = None
    intraretinal_area_px2: float | None = None
    subretinal_pocket_count: int | None = None
    subretinal_area_mm2: float | None = None
    subretinal_area_px2: float | None = None


@dataclass(frozen=True)
class Pocket:
    pocket: int
    area_mm2: float | None
    width_mm: float | None
    height_mm: float | None
    area_px2: float
    width_px: float
    height_px: float
    center_x_px: float
    center_y_px: float
    class_name: str = FLUID


def _has_subclasses(config: ModelConfig) -> bool:
    return any(name in config.classes for name in SUBCLASSES)


def _compute_subclass_probabilities(prediction: Prediction) -> dict[str, NDArray[np.float32]]:
    """A subclass that the model lacks is the remainder of the fluid."""
    known = {name: prediction.probabilities[name] for name in SUBCLASSES if name in prediction.probabilities}
    return {name: known.get(name, prediction.probabilities[FLUID] - sum(known.values())) for name in SUBCLASSES}


def _measure_pocket(instance: Instance, number: int, class_name: str, size: PixelSize | None) -> Pocket:
    area, (width, height) = float(instance.pixel_count), np.ptp(instance.contour, axis=0).tolist()
    x, y = compute_area_and_centroid(instance.contour)[1].tolist()
    in_mm = (area * size.x * size.y, width * size.x, height * size.y) if size else (None, None, None)
    return Pocket(number, in_mm[0], in_mm[1], in_mm[2], area, width, height, x, y, class_name)


def _summarise_pockets(pockets: list[Pocket], size: PixelSize | None, prefix: str = "") -> dict[str, Any]:
    area = float(sum(pocket.area_px2 for pocket in pockets))
    values = {"pocket_count": len(pockets), "area_mm2": area * size.x * size.y if size else None, "area_px2": area}
    return {prefix + column: value for column, value in values.items()}


def _select_measured_classes(contours: ClassContours, shape: tuple[int, int]) -> list[str]:
    """The subclasses that `contours` has, unless it also has a total that they do not add up to."""
    subclasses = [name for name in SUBCLASSES if name in contours]
    if subclasses and FLUID in contours:
        union = rasterise_polygons([contour for name in subclasses for contour in contours[name]], shape)
        if compute_dice(union, rasterise_polygons(contours[FLUID], shape)) < 0.999:
            return [FLUID]
    return subclasses or [FLUID]


class OctFluid(ContourTask[FluidMeasurements]):
    name = "oct-fluid"
    structure_name = "fluid"
    modality = "oct"
    main_class = FLUID
    snomed_keywords: ClassVar[Mapping[str, str]] = dict.fromkeys((FLUID, *SUBCLASSES), "Edema")
    pixel_size_limits_mm = (0.0001, 0.5)
    measurements = FluidMeasurements
    part = Pocket
    parts_name = "pockets"
    datasets = ("OCT-fluid", "Duke-DME", "Kermany", "OCTDL")
    label_type = "pockets"
    key_metric = "dsc"
    is_single_instance = False
    max_dice_distance = 0.2
    max_expected_error_ratio = 0.3

    def get_class_names(self, config: ModelConfig) -> tuple[str, ...]:
        return (FLUID, *SUBCLASSES) if _has_subclasses(config) else (FLUID,)

    def get_columns(self, config: ModelConfig) -> tuple[str, ...]:
        columns = super().get_columns(config)
        return (
            columns if _has_subclasses(config) else tuple(name for name in columns if not name.startswith(SUBCLASSES))
        )

    def get_volume_columns(self, config: ModelConfig) -> dict[str, str]:
        areas = [column for column in self.get_columns(config) if column.endswith("area_mm2")]
        return {column: column.replace("area_mm2", "volume_mm3") for column in areas}

    def get_editors(self, config: ModelConfig) -> dict[str, Editor]:
        return dict.fromkeys(SUBCLASSES if _has_subclasses(config) else (FLUID,), "contours")

    def find_foreground(self, frame: Frame) -> Foreground:
        foreground = super().find_foreground(frame)
        box = remove_localiser(frame.pixels, foreground.box)
        return foreground._replace(box=restore_black_rows(frame.pixels, box, foreground.panel or box))

    def create_roi(self, frame: Frame, foreground: Foreground, config: PreprocessingConfig) -> RegionOfInterest:
        """A B-scan fills the grid whatever its proportions, as scanners' own displays stretch it."""
        return RegionOfInterest(GridTransform(foreground.box, Box(0, 0, *config.grid[::-1]), config.grid))

    def initialise_contours(self, prediction: Prediction, config: ModelConfig) -> dict[str, list[Curve]]:
        """The pockets come from `fluid`. One that holds both subclasses is split, into snakes in their own fields."""
        pockets = self.initialise_main_contours(prediction, config)
        if prediction.input.polygons or not _has_subclasses(config):
            return {FLUID: pockets}
        contours: dict[str, list[Curve]] = {name: [] for name in self.get_class_names(config)}
        intraretinal, subretinal = _compute_subclass_probabilities(prediction).values()
        dominant = intraretinal >= subretinal, intraretinal < subretinal
        is_probable = np.maximum(intraretinal, subretinal) > config.threshold
        for pocket in pockets:
            inside = rasterise_polygons([pocket], prediction.transform.shape)
            min_part_area = max(MIN_PART_FRACTION * np.count_nonzero(inside), 4 * config.min_area)
            if min(np.count_nonzero(inside & is_probable & mask) for mask in dominant) < min_part_area:
                contours[FLUID].append(pocket)
                continue
            for name, mask in zip(SUBCLASSES, dominant, strict=True):
                part = prediction.probabilities[FLUID] * (inside & mask)
                contours[name] += self.trace_regions(prediction, part, name, config)
        return contours

    def refine_contours(self, prediction: Prediction, contours: ClassContours, config: ModelConfig) -> ClassContours:
        """Drop pockets in the vitreous or the choroid, and give each unsplit pocket its more probable subclass."""
        refined: dict[str, list[Curve]] = {name: [] for name in self.get_editors(config)}
        pockets = [(name, pocket) for name, group in contours.items() for pocket in group]
        if not pockets:
            return refined
        retina = RetinaProfile(prediction.image.pixels)
        probabilities = _compute_subclass_probabilities(prediction) if _has_subclasses(config) else {}
        for name, pocket in pockets:
            inside = rasterise_polygons([prediction.transform.map_to_grid(pocket)], prediction.transform.shape)
            if prediction.input.polygons or retina.encloses_region(inside):
                scores = {key: value[inside].sum() for key, value in probabilities.items() if name == FLUID}
                refined[max(scores, key=scores.__getitem__, default=name)].append(pocket)
        return refined

    def measure(
        self, prediction: Prediction, contours: ClassContours, config: ModelConfig
    ) -> PostprocessingResult[FluidMeasurements]:
        shape, size = prediction.frame.shape, prediction.frame.pixel_size
        class_names = _select_measured_classes(contours, shape)
        contour_classes = [name for name in class_names for _ in contours[name]]
        labels, instances = rasterise_instances([contour for name in class_names for contour in contours[name]], shape)
        pockets = [
            _measure_pocket(instance, number, contour_classes[instance.index], size)
            for number, instance in enumerate(instances, 1)
        ]
        values, masks, class_contours = _summarise_pockets(pockets, size), {}, {}
        for name in (name for name in class_names if name != FLUID):
            members = [pocket for pocket in pockets if pocket.class_name == name]
            values |= _summarise_pockets(members, size, f"{name}_")
            masks[name] = np.array([False, *(pocket.class_name == name for pocket in pockets)]).take(labels)
            class_contours[name] = tuple(instances[pocket.pocket - 1].contour for pocket in members)
        all_contours = tuple(instance.contour for instance in instances)
        checks = self._check_scan(prediction, values["area_px2"], all_contours)
        if prediction.probability is not None and not prediction.input.polygons:
            fraction = values["area_px2"] / np.prod(prediction.foreground_box.size)
            excluded_fraction = max(np.mean(prediction.probability > config.threshold) - 1.1 * fraction, 0)
            reason = "A large dark region was left out, as it seems to lie outside the retina: check it."
            checks.append(QualityCheck("excluded_fluid", excluded_fraction / MAX_EXCLUDED_FRACTION, reason))
        return PostprocessingResult(
            FluidMeasurements(**values), labels > 0, checks, all_contours, tuple(pockets), masks, class_contours
        )

    def check_regions(
        self, prediction: Prediction, snakes: Mapping[str, SnakeResult], config: ModelConfig
    ) -> list[QualityCheck]:
        contours = [contour for snake in snakes.values() for contour in snake.final_contours]
        snake_mask = rasterise_polygons(contours, prediction.transform.shape)
        return [
            *self.check_class(prediction, FLUID, snake_mask, config),
            check_contrast(prediction.image.pixels, snake_mask),
            RetinaProfile(prediction.image.pixels).check_single_scan(),
        ]

    def _check_scan(self, prediction: Prediction, area: float, contours: tuple[Curve, ...]) -> list[QualityCheck]:
        size, (width, height) = prediction.frame.pixel_size, prediction.foreground_box.size
        checks = [
            QualityCheck(
                "fluid_fraction",
                area / (width * height) / MAX_FLUID_FRACTION,
                "Fluid fills an implausible fraction of the scan: check it.",
            ),
            QualityCheck(
                "single_pixel_size",
                2.0 * bool(size and size.is_scalar),
                "The pixels of an OCT scan are not square: give the pixel size as X,Y, its width and its height.",
                applies_to_annotation=True,
            ),
            check_plausible_size("scan width", width * size.x if size else None, PLAUSIBLE_WIDTH_MM),
            check_plausible_size("scan depth", height * size.y if size else None, PLAUSIBLE_DEPTH_MM),
        ]
        margin = prediction.transform.step[0]
        return checks + [self.check_truncation(prediction, c, max_fraction=0.08, margin=margin) for c in contours[:1]]


TASK = OctFluid()
