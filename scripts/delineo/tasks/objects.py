"""A user's own compact structures, of any classes and in any modality: a snake and a table row for each object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from delineo.core.config import ModelConfig
from delineo.core.frame import Frame, PixelSize
from delineo.geometry.instances import Instance, compute_feret_diameters, compute_perimeter, rasterise_instances
from delineo.geometry.polygons import compute_area_and_centroid
from delineo.inference.prediction import PostprocessingResult, Prediction, SnakeResult
from delineo.preprocessing.foreground import Foreground, get_image_box
from delineo.quality.checks import QualityCheck, select_worst_checks
from delineo.tasks.contour_task import ClassContours, ContourTask

SUMMED_COLUMNS = ("area_mm2", "perimeter_mm", "area_px2", "perimeter_px")
LARGEST_OBJECT_COLUMNS = ("max_diameter_mm", "min_diameter_mm", "max_diameter_px", "min_diameter_px")
CLASS_COLUMNS = (
    "count",
    *SUMMED_COLUMNS[:2],
    *LARGEST_OBJECT_COLUMNS[:2],
    *SUMMED_COLUMNS[2:],
    *LARGEST_OBJECT_COLUMNS[2:],
)


@dataclass(frozen=True, kw_only=True)
class ObjectMeasurements:
    """One object. Millimetres are None without a pixel size. Holes count for the area only."""

    class_name: str
    object: int
    area_mm2: float | None = None
    perimeter_mm: float | None = None
    max_diameter_mm: float | None = None
    min_diameter_mm: float | None = None
    area_px2: float
    perimeter_px: float
    max_diameter_px: float
    min_diameter_px: float
    center_x_px: float
    center_y_px: float


def measure_object(instance: Instance, class_name: str, number: int, size: PixelSize | None) -> ObjectMeasurements:
    x, y = compute_area_and_centroid(instance.contour)[1].tolist()
    values = {"center_x_px": x, "center_y_px": y}
    for unit, scale in [("px", (1.0, 1.0)), *([("mm", (size.x, size.y))] if size else [])]:
        diameters = compute_feret_diameters(instance.contour * scale)
        values[f"area_{unit}2"] = instance.pixel_count * scale[0] * scale[1]
        values[f"perimeter_{unit}"] = compute_perimeter(instance.contour, scale)
        values[f"max_diameter_{unit}"], values[f"min_diameter_{unit}"] = diameters
    return ObjectMeasurements(class_name=class_name, object=number, **values)


def summarise_objects(objects: Sequence[ObjectMeasurements], *, has_pixel_size: bool) -> dict[str, float | None]:
    """The values of `CLASS_COLUMNS` for one class, whose `objects` are ordered from the largest."""
    values: dict[str, float | None] = {"count": len(objects)}
    for column in SUMMED_COLUMNS:
        is_known = has_pixel_size or "_px" in column
        values[column] = float(sum(getattr(item, column) for item in objects)) if is_known else None
    return values | {column: getattr(objects[0], column) if objects else None for column in LARGEST_OBJECT_COLUMNS}


class Objects(ContourTask[SimpleNamespace]):
    name = "objects"
    structure_name = "objects"
    modality = ""
    has_shipped_model = False
    is_single_instance = False
    has_holes = True
    measurements = SimpleNamespace
    part = ObjectMeasurements
    parts_name = "objects"
    key_metric = "dsc"
    max_dice_distance = 0.15
    max_expected_error_ratio = 0.25

    def get_columns(self, config: ModelConfig) -> tuple[str, ...]:
        return tuple(f"{name}_{column}" for name in config.classes for column in CLASS_COLUMNS)

    def get_volume_columns(self, config: ModelConfig) -> dict[str, str]:
        return {f"{name}_area_mm2": f"{name}_volume_mm3" for name in config.classes}

    def find_foreground(self, frame: Frame) -> Foreground:
        """The whole image, since a uniform background may be part of the specimen."""
        return Foreground(get_image_box(frame.pixels))

    def measure(
        self, prediction: Prediction, contours: ClassContours, config: ModelConfig
    ) -> PostprocessingResult[SimpleNamespace]:
        frame, values = prediction.frame, dict.fromkeys(self.get_columns(config))
        masks, class_contours, parts = {}, {}, []
        for name in (name for name in config.classes if name in contours):
            labels, instances = rasterise_instances(contours[name], frame.shape, allow_holes=True)
            objects = [measure_object(item, name, number, frame.pixel_size) for number, item in enumerate(instances, 1)]
            summary = summarise_objects(objects, has_pixel_size=frame.pixel_size is not None)
            values |= {f"{name}_{column}": value for column, value in summary.items()}
            masks[name] = labels > 0
            class_contours[name] = tuple(contour for item in instances for contour in (item.contour, *item.holes))
            parts += objects
        mask = masks.pop(config.classes[0], np.zeros(frame.shape, bool))
        main_contours = class_contours.pop(config.classes[0], ())
        return PostprocessingResult(
            SimpleNamespace(**values), mask, [], main_contours, tuple(parts), masks, class_contours
        )

    def check_regions(
        self, prediction: Prediction, snakes: Mapping[str, SnakeResult], config: ModelConfig
    ) -> list[QualityCheck]:
        """The checks of all classes, each with its worst value."""
        checks = []
        for name in config.classes:
            labels, _ = rasterise_instances(snakes[name].final_contours, prediction.transform.shape, allow_holes=True)
            checks += self.check_class(prediction, name, labels > 0, config)
        return select_worst_checks(checks)


TASK = Objects()
