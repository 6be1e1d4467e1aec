"""Compare the shipped models' fundus variables with those of the published labels, on the test splits."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.api import Segmenter
from delineo.core.annotation import Annotation
from delineo.core.frame import Frame
from delineo.core.result import Result
from delineo.datasets.cases import Split
from delineo.evaluation.scoring import Row
from delineo.geometry.grid import resize_image
from delineo.geometry.polygons import find_contours
from delineo.measures.agreement import MIN_PAIR_COUNT, compute_agreement
from delineo.quality.image_quality import load_quality_weights
from delineo.studies.common import Study
from delineo.studies.quality import score_quality_model

type Pixels = NDArray[np.uint8]
type Pair = tuple[Mapping[str, Any], Mapping[str, Any]]
"""The measurements of the labels, and those of the model."""

VESSEL_SETS, CUP_SETS = ("DRIVE", "CHASE_DB1", "HRF-AV"), ("PAPILA", "G1020", "RIM-ONE-r3")
TREE_COLUMNS = ("density", "calibre_px", "tortuosity", "fractal_dimension")
CLASS_COLUMNS = (
    *(
        f"{zone}{name}_{column}"
        for zone in ("", "zone_b_", "zone_c_")
        for name in ("artery", "vein")
        for column in TREE_COLUMNS
    ),
    *("crae_px", "crve_px", "avr"),
)
CUP_COLUMNS = (
    *(f"{name}_cup_disc_ratio" for name in ("vertical", "horizontal", "area")),
    *("cup_area_px2", "rim_area_px2"),
    *(f"rim_width_{quadrant}_dd" for quadrant in ("inferior", "superior", "nasal", "temporal")),
)
STABILITY_IMAGE_COUNT = 6
"""Photographs of each set whose copies are measured."""


def _segment_frame(segmenter: Segmenter[Any], frame: Frame) -> Result[Any]:
    return segmenter.pipeline.segment_frames([frame], segmenter.predictor)[0]


def _summarise_pairs(source: str, pairs: Sequence[Pair], column: str, label: str = "") -> Row:
    """The agreement over the photographs in which both the labels and the model give `column`."""
    values = [(reference[column], measured[column]) for reference, measured in pairs if reference[column] is not None]
    complete = np.array([pair for pair in values if pair[1] is not None])
    row: Row = {"set": source, "variable": label or column, "labelled": len(values), "measured": len(complete)}
    if len(complete) < MIN_PAIR_COUNT:
        return row
    agreement = compute_agreement(*complete.T)
    return row | {
        "reference mean": float(complete[:, 0].mean()),
        "bias": agreement.bias.value,
        "mean absolute error": agreement.mean_absolute_error.value,
        "icc": agreement.icc.value,
    }


def compare_vessels(study: Study, split: Split) -> list[Row]:
    """These sets have no disc labels, so the zones of both results lie around the predicted disc."""
    segmenter, rows = Segmenter[Any]("fundus"), []
    for source in VESSEL_SETS:
        pairs: list[Pair] = []
        cases = study.find_cases("fundus", split, [source])
        for case in cases:
            labelled = case.load()
            result = _segment_frame(segmenter, labelled.frame)
            masks = {"vessel": labelled.mask, **{name: labelled.class_masks[name] for name in case.class_names}}
            reference = segmenter.pipeline.measure_annotation(
                labelled.frame, Annotation({"disc": result.contours}, masks)
            )
            pairs.append((vars(reference.measurements), vars(result.measurements)))
        columns = (*TREE_COLUMNS, *(CLASS_COLUMNS if cases[0].class_names else ()))
        rows += [_summarise_pairs(source, pairs, column) for column in columns]
    return rows


def compare_cups(study: Study, split: Split) -> list[Row]:
    """The vertical ratio is also compared in each third of the labels' range of it."""
    segmenter, column = Segmenter[Any]("optic-disc"), CUP_COLUMNS[0]
    pairs_by_source: dict[str, list[Pair]] = {source: [] for source in CUP_SETS}
    for case in study.find_cases("optic-disc", split, CUP_SETS):
        labelled = case.load()
        if "cup" in labelled.class_masks and labelled.class_masks["cup"].any():
            masks = {"disc": labelled.mask, "cup": labelled.class_masks["cup"]}
            annotation = Annotation({name: find_contours(mask)[:1] for name, mask in masks.items()})
            reference = segmenter.pipeline.measure_annotation(labelled.frame, annotation)
            result = _segment_frame(segmenter, labelled.frame)
            pairs_by_source[case.source].append((vars(reference.measurements), vars(result.measurements)))
    rows = [_summarise_pairs(source, pairs, name) for source, pairs in pairs_by_source.items() for name in CUP_COLUMNS]
    pairs_by_source["all"] = [pair for pairs in pairs_by_source.values() for pair in pairs]
    for source, pairs in pairs_by_source.items():
        ratios = np.array([reference[column] for reference, _ in pairs])
        edges = np.linspace(ratios.min(), ratios.max(), 4)
        for index in range(3):
            selected = [pairs[number] for number in np.flatnonzero(np.digitize(ratios, edges[1:-1]) == index)]
            rows.append(
                _summarise_pairs(source, selected, column, f"{column} {edges[index]:.2f} to {edges[index + 1]:.2f}")
            )
    return rows


def score_laterality(study: Study, split: Split) -> list[Row]:
    segmenter, rows = Segmenter[Any]("optic-disc"), []
    for source in ("PAPILA", "DeepDRiD"):
        cases, outcomes = study.find_cases("optic-disc", split, [source]), []
        for case in cases:
            expected = case.attributes.get("eye") or ("right" if "_r" in case.name else "left")
            if laterality := _segment_frame(segmenter, case.load().frame).measurements.laterality:
                outcomes.append(laterality == expected)
        rows.append({"set": source, "images": len(cases), "given": len(outcomes), "correct": sum(outcomes)})
    return rows


def score_fovea(study: Study, split: Split) -> list[Row]:
    """Errors are in diameters of the predicted disc."""
    segmenter, cases = Segmenter[Any]("optic-disc"), study.find_cases("optic-disc", split, ["IDRiD-fovea"])
    errors = []
    for case in cases:
        measured = _segment_frame(segmenter, case.load().frame).measurements
        if measured.fovea_x_px is not None:
            expected = float(case.attributes["fovea_x"]), float(case.attributes["fovea_y"])
            diameter = 2 * math.sqrt(measured.area_px2 / math.pi)
            errors.append(math.dist(expected, (measured.fovea_x_px, measured.fovea_y_px)) / diameter)
    statistics: dict[str, Callable[..., Any]] = {
        "mean error": np.mean,
        "median error": np.median,
        "largest error": np.max,
    }
    summary = {name: float(compute(errors)) for name, compute in statistics.items() if errors}
    return [{"set": "IDRiD-fovea", "images": len(cases), "given": len(errors), **summary}]


def compress_jpeg(pixels: Pixels, quality: int) -> Pixels:
    encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), np.uint8)


def resize_to_width(pixels: Pixels, width: int) -> Pixels:
    return resize_image(pixels, (width, round(width * pixels.shape[0] / pixels.shape[1])))


def blur_image(pixels: Pixels, relative_sigma: float) -> Pixels:
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), relative_sigma * pixels.shape[1]), np.uint8)


COPIES: dict[str, Callable[[Pixels], Pixels]] = {
    "JPEG quality 90": partial(compress_jpeg, quality=90),
    "JPEG quality 60": partial(compress_jpeg, quality=60),
    "600 px wide": partial(resize_to_width, width=600),
    "1600 px wide": partial(resize_to_width, width=1600),
    "red-free": lambda pixels: pixels[..., 1],
    "blurred by width / 500": partial(blur_image, relative_sigma=1 / 500),
    "blurred by width / 250": partial(blur_image, relative_sigma=1 / 250),
}


def measure_stability(study: Study, split: Split) -> list[Row]:
    """The change of the calibre, relative to the image's width, in the copies that are `ok`."""
    segmenter = Segmenter[Any]("retinal-vessels")
    cases = [case for name in VESSEL_SETS for case in study.find_cases("fundus", split, [name])[:STABILITY_IMAGE_COUNT]]
    changes: dict[str, list[float]] = {name: [] for name in COPIES}
    for case in cases:
        pixels = case.load().frame.pixels
        reference = segmenter(pixels).measurements.calibre_px / pixels.shape[1]
        for name, create_copy in COPIES.items():
            result = segmenter(create_copy(pixels))
            if result.status == "ok":
                changes[name].append(100 * (result.measurements.calibre_px / result.mask.shape[1] / reference - 1))
    return [
        {"copy": name, "images": len(cases), "ok": len(values)}
        | ({"mean change, %": float(np.mean(values)), "largest change, %": max(values, key=abs)} if values else {})
        for name, values in changes.items()
    ]


ANALYSES: dict[str, Callable[[Study, Split], list[Row]]] = {
    "vessels": compare_vessels,
    "cup": compare_cups,
    "laterality": score_laterality,
    "fovea": score_fovea,
    "calibre": measure_stability,
    "quality": lambda study, split: score_quality_model(study, load_quality_weights(), split),
}
PARTS = tuple(ANALYSES)


def run(study: Study, parts: Sequence[str]) -> None:
    for part in parts:
        study.report_table(
            f"fundus-{part}", study.load_or_compute(f"fundus-{part}", partial(ANALYSES[part], study, "test"))
        )
