"""The whole fundus: the disc's and the vessels' results, and the variables that need both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from delineo.inference.composite import CompositeTask
from delineo.inference.prediction import PostprocessingResult, Prediction
from delineo.measures.zones import (
    BRANCHING_COEFFICIENTS,
    TRUNK_COUNT,
    ZONE_RADII,
    Zone,
    compute_central_equivalent,
    measure_trunk_widths,
)
from delineo.quality.checks import QualityCheck
from delineo.tasks import optic_disc, retinal_vessels
from delineo.tasks.fundus_landmarks import Disc
from delineo.tasks.fundus_photograph import FundusPhotographTask, Values, convert_length
from delineo.tasks.optic_disc import DiscMeasurements
from delineo.tasks.retinal_vessels import RetinalMeasurements, VesselClass, measure_class_tree
from delineo.tasks.vessel_task import get_fov_mask

MIN_VISIBLE_FRACTION = 0.95
"""A zone is cut off if less of its area than this lies in the field of view."""
EQUIVALENT_NAMES = {"artery": "crae", "vein": "crve"}


@dataclass(frozen=True, kw_only=True)
class FundusMeasurements(RetinalMeasurements, DiscMeasurements):
    """`_dd` is disc diameters. `empty_reason` explains any None but those of millimetres without a pixel size."""

    disc_diameter_mm: float | None = None
    disc_diameter_px: float | None = None
    disc_fovea_distance_mm: float | None = None
    disc_fovea_distance_px: float | None = None
    disc_fovea_distance_dd: float | None = None
    disc_fovea_angle_deg: float | None = None
    crae_mm: float | None = None
    crae_px: float | None = None
    crae_dd: float | None = None
    crve_mm: float | None = None
    crve_px: float | None = None
    crve_dd: float | None = None
    avr: float | None = None
    length_dd: float | None = None
    calibre_dd: float | None = None
    artery_calibre_dd: float | None = None
    vein_calibre_dd: float | None = None
    zone_b_artery_density: float | None = None
    zone_b_artery_calibre_mm: float | None = None
    zone_b_artery_calibre_px: float | None = None
    zone_b_artery_calibre_dd: float | None = None
    zone_b_artery_tortuosity: float | None = None
    zone_b_artery_fractal_dimension: float | None = None
    zone_b_vein_density: float | None = None
    zone_b_vein_calibre_mm: float | None = None
    zone_b_vein_calibre_px: float | None = None
    zone_b_vein_calibre_dd: float | None = None
    zone_b_vein_tortuosity: float | None = None
    zone_b_vein_fractal_dimension: float | None = None
    zone_c_artery_density: float | None = None
    zone_c_artery_calibre_mm: float | None = None
    zone_c_artery_calibre_px: float | None = None
    zone_c_artery_calibre_dd: float | None = None
    zone_c_artery_tortuosity: float | None = None
    zone_c_artery_fractal_dimension: float | None = None
    zone_c_vein_density: float | None = None
    zone_c_vein_calibre_mm: float | None = None
    zone_c_vein_calibre_px: float | None = None
    zone_c_vein_calibre_dd: float | None = None
    zone_c_vein_tortuosity: float | None = None
    zone_c_vein_fractal_dimension: float | None = None


class Fundus(FundusPhotographTask[FundusMeasurements], CompositeTask[FundusMeasurements]):
    name = "fundus"
    structure_name = "optic disc"
    components = (optic_disc.TASK, retinal_vessels.TASK)
    is_single_instance = True
    has_contours = True
    measurements = FundusMeasurements
    part = retinal_vessels.TASK.part
    parts_name = retinal_vessels.TASK.parts_name

    def combine_results(
        self, predictions: Sequence[Prediction], outputs: Sequence[PostprocessingResult[Any]]
    ) -> tuple[FundusMeasurements, Sequence[QualityCheck]]:
        (disc_output, vessel_output), prediction = outputs, predictions[1]
        values: Values = vars(disc_output.measurements) | vars(vessel_output.measurements)
        reasons = [output.measurements.empty_reason for output in outputs]
        if disc_output.intermediates is not None:
            (disc, fovea), frame = disc_output.intermediates, prediction.frame
            values |= convert_length("disc_diameter", disc.diameter, frame)
            for name in ("length", "calibre", "artery_calibre", "vein_calibre"):
                length = getattr(vessel_output.measurements, f"{name}_px")
                values |= convert_length(name, length, frame, disc.diameter)
            if fovea is not None:
                distance, values["disc_fovea_angle_deg"] = disc.measure_offset(fovea, frame)
                values |= convert_length("disc_fovea_distance", distance, frame, disc.diameter)
            if vessel_output.intermediates:
                zone_values, zone_reasons = _measure_zones(vessel_output.intermediates, disc, prediction)
                values |= zone_values
                reasons += zone_reasons
        values["empty_reason"] = " ".join(filter(None, reasons))
        return FundusMeasurements(**values), []  # type: ignore[arg-type]


def _measure_zones(classes: Mapping[str, VesselClass], disc: Disc, prediction: Prediction) -> tuple[Values, list[str]]:
    """The variables of each zone, and the reason for each that is missing. `prediction` is that of the vessels."""
    values: Values = {}
    reasons, transform, fov_mask = [], prediction.transform, get_fov_mask(prediction)
    centre, radius = complex(*transform.map_to_grid(disc.centre)), disc.diameter / 2 / float(transform.step[0])
    for zone_name in ZONE_RADII:
        zone = Zone.from_disc(zone_name, centre, radius)
        zone_mask = zone.create_mask(transform.shape) & fov_mask
        if np.count_nonzero(zone_mask) < MIN_VISIBLE_FRACTION * zone.area:
            reasons.append(f"Zone {zone_name} is cut off by the photograph's edge.")
            continue
        for name, (tree, coverage) in classes.items():
            prefix, radii = f"zone_{zone_name.lower()}_{name}", (zone.inner_radius, zone.outer_radius)
            shape_values = measure_class_tree(prefix, zone.clip_tree(tree), prediction, radii, disc.diameter)
            values |= {f"{prefix}_density": float(coverage[zone_mask].mean()), **shape_values}
            reasons += [] if shape_values else [f"Zone {zone_name} has too few {name} segments."]
        if zone_name == "B":
            equivalents, equivalent_reasons = _measure_equivalents(classes, zone, disc, prediction)
            values |= equivalents
            reasons += equivalent_reasons
    return values, reasons


def _measure_equivalents(
    classes: Mapping[str, VesselClass], zone: Zone, disc: Disc, prediction: Prediction
) -> tuple[Values, list[str]]:
    """CRAE, CRVE and their ratio, and the reason for each that is missing."""
    values: Values = {}
    equivalents, reasons, step = {}, [], float(prediction.transform.step[0])
    for name, vessel_class in classes.items():
        widths, column = measure_trunk_widths(vessel_class.tree, zone), EQUIVALENT_NAMES[name]
        if equivalent := compute_central_equivalent(widths, BRANCHING_COEFFICIENTS[name]):
            equivalents[name] = equivalent
            values |= convert_length(column, equivalent * step, prediction.frame, disc.diameter)
        else:
            reasons.append(f"{column.upper()} needs {TRUNK_COUNT} {name} trunks in zone B, which has {len(widths)}.")
    if not reasons:
        values["avr"] = equivalents["artery"] / equivalents["vein"]
    return values, reasons


TASK = Fundus()
