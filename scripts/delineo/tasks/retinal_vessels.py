"""The vessels of a fundus photograph, divided into arteries and veins, at a scale set by its field of view."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.config import ModelConfig, PreprocessingConfig
from delineo.core.frame import Frame
from delineo.geometry.grid import Box, GridTransform
from delineo.inference.prediction import PostprocessingResult, Prediction, RegionOfInterest
from delineo.measures.artery_vein import ChainLabels, classify_chains, create_artery_map, split_tree
from delineo.measures.morphometry import measure_vessels
from delineo.measures.vessel_tree import VesselTree
from delineo.measures.zones import TRUNK_COUNT
from delineo.preprocessing.foreground import Foreground
from delineo.quality.checks import check_plausible_size
from delineo.quality.image_quality import check_image_quality
from delineo.tasks.fundus_photograph import FundusPhotographTask, Values, convert_length, convert_to_mm, get_fov_width
from delineo.tasks.vessel_task import (
    VesselMeasurements,
    VesselSegment,
    VesselTask,
    convert_morphometry,
    get_fov_mask,
    resample_mask,
)

MARGIN = 8
"""Black pixels around the grid. Without them, the field's edge looks like a vessel where it touches the grid's."""
VESSEL_CLASSES = ("artery", "vein")
MIN_DRAWN_COVERAGE = 0.3
"""A grid pixel is traced if a drawn mask fills this fraction of it, so that vessels narrower than it stay connected."""
MIN_COLOUR_DEVIATION = 1.0
"""In grey levels. A photograph is monochrome, or tinted, if its second principal colour component varies less."""
MIN_CLASS_CONFIDENCE = 0.4
"""The lower limit of `compute_class_confidence` for artery and vein variables: a mean probability of 0.7."""
MIN_CROSSING_COUNT = 2
"""A class has too few vessels in a region if their length is less than this many times the region's radial width."""


@dataclass(frozen=True, kw_only=True)
class RetinalMeasurements(VesselMeasurements):
    """`empty_reason` explains any None but those of millimetres without a pixel size."""

    artery_density: float | None = None
    artery_calibre_mm: float | None = None
    artery_calibre_px: float | None = None
    artery_tortuosity: float | None = None
    artery_fractal_dimension: float | None = None
    vein_density: float | None = None
    vein_calibre_mm: float | None = None
    vein_calibre_px: float | None = None
    vein_tortuosity: float | None = None
    vein_fractal_dimension: float | None = None
    image_quality: float | None = None
    empty_reason: str = ""


@dataclass(frozen=True)
class RetinalSegment(VesselSegment):
    class_name: str = ""
    """`artery`, `vein`, `both` where the two touch, or empty if unknown."""


class VesselClass(NamedTuple):
    """The arteries or the veins, on the grid."""

    tree: VesselTree
    coverage: NDArray[np.float32]
    """(rows, columns): the fraction of each pixel that the class fills."""


class RetinalVessels(FundusPhotographTask[Any], VesselTask):
    name = "retinal-vessels"
    structure_name = "retinal vessels"
    measurements = RetinalMeasurements
    part: ClassVar[type] = RetinalSegment
    datasets = ("DRIVE", "CHASE_DB1", "HRF", "HRF-AV", "LES-AV", "DR-HAGIS", "ORVS")
    label_type = "vessels-in-fov"
    plausible_density = (0.03, 0.25)
    max_expected_error_ratio = 0.75

    def create_roi(self, frame: Frame, foreground: Foreground, config: PreprocessingConfig) -> RegionOfInterest:
        rows, columns = GridTransform.from_box(foreground.box, config.grid, frame.aspect, tight=True).shape
        target = Box(MARGIN, MARGIN, MARGIN + columns, MARGIN + rows)
        shape = rows + 2 * MARGIN, columns + 2 * MARGIN
        return RegionOfInterest(GridTransform(foreground.box, target, shape), foreground.fov_contour)

    def measure(self, prediction: Prediction, config: ModelConfig) -> PostprocessingResult[RetinalMeasurements]:
        """`intermediates` maps `artery` and `vein` to their `VesselClass`, and is empty if they are not measured."""
        assert prediction.probability is not None
        frame, probability, fov_mask = prediction.frame, prediction.probability, get_fov_mask(prediction)
        fov_area = max(int(np.count_nonzero(fov_mask)), 1)
        fov_radius, threshold = math.sqrt(fov_area / math.pi), None if prediction.is_annotation else config.threshold
        is_vessel = probability > (threshold or MIN_DRAWN_COVERAGE)
        morphometry = measure_vessels(is_vessel, fov_mask, probability=probability, threshold=threshold)
        tree, coverage = morphometry.tree, (probability if prediction.is_annotation else is_vessel) * fov_mask
        morphometry = replace(
            morphometry,
            density=float(coverage.sum()) / fov_area,
            calibre=tree.compute_calibre(len(VESSEL_CLASSES) * TRUNK_COUNT * fov_radius),
        )
        measurements, segments = convert_morphometry(morphometry, prediction)
        # An annotation's own masks replace these.
        mask = resample_mask(prediction, probability, config.threshold)
        masks = {
            name: resample_mask(prediction, class_probability, config.threshold)
            for name, class_probability in prediction.probabilities.items()
            if name not in (self.main_class, *VESSEL_CLASSES)
        }

        classes: dict[str, VesselClass] = {}
        class_names = [""] * len(segments)
        reasons = [reason] if (reason := _find_classification_problem(prediction, is_vessel)) else []
        if not reasons:
            artery, vein = (prediction.probabilities[name] for name in VESSEL_CLASSES)
            labels = classify_chains(tree, artery, vein)
            class_names = _get_segment_classes(labels, tree)
            if not prediction.is_annotation:
                artery_map = create_artery_map(tree, labels, artery, vein)
                artery, vein = ((is_vessel & is_class).astype(np.float32) for is_class in (artery_map, ~artery_map))
                masks["artery"] = mask & resample_mask(prediction, artery_map.astype(np.float32), 0.5)
                masks["vein"] = mask ^ masks["artery"]
            classes = dict(zip(VESSEL_CLASSES, map(VesselClass, split_tree(tree, labels), (artery, vein)), strict=True))

        quality = prediction.image_scores["image_quality"]
        values: Values = {**vars(measurements), "image_quality": quality}
        for name, vessel_class in classes.items():
            values[f"{name}_density"] = float(vessel_class.coverage[fov_mask].sum()) / fov_area
            shape_values = measure_class_tree(name, vessel_class.tree, prediction, (0, fov_radius))
            values |= shape_values
            reasons += [] if shape_values else [f"The field has too few {name} segments."]
        values["empty_reason"] = " ".join(reasons)
        fov_width_mm = convert_to_mm(get_fov_width(frame, prediction.input.foreground), frame)
        checks = [
            check_image_quality(quality),
            *self.check_vessels(prediction, morphometry, config),
            check_plausible_size("field width", fov_width_mm, (4, 24)),
        ]
        return PostprocessingResult(
            RetinalMeasurements(**values),  # type: ignore[arg-type]
            mask,
            checks,
            parts=tuple(
                RetinalSegment(**vars(segment), class_name=name)
                for segment, name in zip(segments, class_names, strict=True)
            ),
            masks=masks,
            intermediates=classes,
        )


def measure_class_tree(
    prefix: str,
    tree: VesselTree,
    prediction: Prediction,
    radii: tuple[float, float],
    disc_diameter: float | None = None,
) -> Values:
    """The calibre, tortuosity and fractal dimension of `tree`; nothing if it has too few vessels.

    `radii` are the inner and outer radius of its region, in grid pixels. The calibre is that of the widest segments,
    up to the length of six vessels that cross the region, because the number of thin vessels that are found depends
    on the image's compression and resolution.
    """
    radial_width = radii[1] - radii[0]
    calibre = tree.compute_calibre(TRUNK_COUNT * radial_width)
    if calibre is None or tree.line.chain_length.sum() < MIN_CROSSING_COUNT * radial_width:
        return {}
    calibre *= float(prediction.transform.step[0])
    return {
        **convert_length(f"{prefix}_calibre", calibre, prediction.frame, disc_diameter),
        f"{prefix}_tortuosity": tree.compute_tortuosity(),
        f"{prefix}_fractal_dimension": tree.compute_fractal_dimension(2 * radii[1]),
    }


def compute_colour_deviation(frame: Frame, box: Box) -> float:
    """The standard deviation, in grey levels, of the second principal colour component in the middle of `box`."""
    if frame.pixels.ndim == 2:
        return 0.0
    pixels = frame.pixels[box.slices]
    rows, columns = pixels.shape[:2]
    stride = max(min(rows, columns) // 200, 1)
    middle = pixels[rows // 6 : rows - rows // 6 : stride, columns // 6 : columns - columns // 6 : stride]
    # Averaging removes the colour noise of JPEG compression.
    colours = cv2.resize(middle, (32, 32), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    return math.sqrt(max(np.linalg.eigvalsh(np.cov(colours.T))[1], 0))


def compute_class_confidence(probabilities: Mapping[str, NDArray[np.float32]], is_vessel: NDArray[np.bool_]) -> float:
    """Σ |artery − vein| / Σ (artery + vein) over the vessels: 0 if the network cannot tell them apart, 1 if certain."""
    artery, vein = (probabilities[name][is_vessel] for name in VESSEL_CLASSES)
    return float(np.abs(artery - vein).sum() / ((artery + vein).sum() + 1e-6))


def _find_classification_problem(prediction: Prediction, is_vessel: NDArray[np.bool_]) -> str:
    """Why arteries and veins cannot be measured; empty if they can."""
    if not set(VESSEL_CLASSES) <= set(prediction.probabilities):
        return "The model or the outlines have no arteries and veins."
    if prediction.is_annotation:
        return ""
    if compute_colour_deviation(prediction.frame, prediction.foreground_box) < MIN_COLOUR_DEVIATION:
        return "Telling arteries from veins needs a colour photograph."
    if compute_class_confidence(prediction.probabilities, is_vessel) < MIN_CLASS_CONFIDENCE:
        return "The arteries and veins look too much alike to tell apart."
    return ""


def _get_segment_classes(labels: ChainLabels, tree: VesselTree) -> list[str]:
    """The class name of each segment, longest first."""
    return np.array(["", "artery", "vein", "both"])[labels.is_artery + 2 * labels.is_vein][tree.chain_order].tolist()


TASK = RetinalVessels()
