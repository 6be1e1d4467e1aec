"""Converts a frame's `Result` to its table row and annotation files, and those files back to masks and contours."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import DelineoError
from delineo.core.frame import Frame
from delineo.core.result import Result
from delineo.geometry.polygons import Curve
from delineo.inference.pipeline import Pipeline
from delineo.inference.task import Task
from delineo.io.decoder_errors import translate_read_errors
from delineo.io.masks import encode_png
from delineo.report.preview import encode_overlay
from delineo.runs import layout
from delineo.runs.records import Row, StoredResult

CALIBRATION_KEYS = ("pixel_size_mm", "pixel_size_y_mm", "pixel_size_source", "age_weeks")
ASSESSMENT_KEYS = ("doubt", "predicted_dice", "model", "checks")
"""The values that describe the automatic result, whatever the decision."""


def replace_surrogates(text: str) -> str:
    """Replace the bytes of a file name that are not UTF-8 with question marks."""
    return text.encode(errors="replace").decode()


def create_failure_row(error: Exception) -> Row:
    cause = str(error) if isinstance(error, DelineoError) else f"{type(error).__name__}: {error}"
    return {"status": "failed", "message": replace_surrogates(cause)}


def create_row(pipeline: Pipeline[Any], result: Result[Any], frame: Frame, stem: str, age_weeks: float | None) -> Row:
    task, measurements = pipeline.task, vars(result.measurements)
    row: Row = {"status": result.status, "message": result.message}
    row |= {column: measurements.get(column) for column in pipeline.columns}
    if size := result.pixel_size:
        row |= {"pixel_size_mm": size.x, "pixel_size_y_mm": size.y, "pixel_size_source": size.source}
    if age_weeks:
        row |= zip(task.age_columns, task.compute_age_centile(result.measurements, age_weeks), strict=True)
    return row | {
        "stem": stem,
        "mask": layout.MASK.format(stem),
        "age_weeks": age_weeks,
        "slice_mm": frame.slice_mm,
        "slice_problem": frame.slice_problem,
    }


def create_assessment(result: Result[Any], model_digest: str) -> Row:
    values = result.doubt, result.predicted_dice, model_digest[:12], dict(result.checks)
    return dict(zip(ASSESSMENT_KEYS, values, strict=True))


def encode_result(task: Task[Any], result: Result[Any], row: Row) -> StoredResult:
    stem, files = row["stem"], {}
    if task.has_contours:
        (height, width), size = result.mask.shape, result.pixel_size
        files[layout.CONTOURS.format(stem)] = msgspec.json.encode(
            {
                "contours": _round_contours(result.contours),
                "class_contours": {name: _round_contours(curves) for name, curves in result.class_contours.items()},
                "width": width,
                "height": height,
                "pixel_size_mm": size and [float(size.x), float(size.y)],
            }
        )
    files[layout.MASK.format(stem)] = encode_png(result.mask)
    files |= {layout.CLASS_MASK.format(name, stem): encode_png(mask) for name, mask in result.masks.items()}
    files[layout.OVERLAY.format(stem)] = encode_overlay(
        result.mask, result.contours, result.masks, result.class_contours
    )
    return StoredResult(row, result.parts, files)


def decode_result(annotation_files: Mapping[str, bytes], stem: str) -> Result[None] | None:
    """The masks and contours of a frame, in a `Result` without measurements. None if the frame has no mask."""
    if (mask_data := annotation_files.get(layout.MASK.format(stem))) is None:
        return None
    # The files of a migrated output directory may have been edited.
    with translate_read_errors(f"The stored mask or contours of {stem}"):
        content = msgspec.json.decode(annotation_files.get(layout.CONTOURS.format(stem), b"{}"))
        return Result(
            status="ok",
            message="",
            measurements=None,
            mask=_decode_mask(mask_data),
            contours=_parse_contours(content.get("contours", ())),
            pixel_size=None,
            masks={
                name.split("/")[1]: _decode_mask(data)
                for name, data in annotation_files.items()
                if name.startswith(layout.CLASS_MASKS)
            },
            class_contours={name: _parse_contours(items) for name, items in content.get("class_contours", {}).items()},
        )


def get_masks_by_class(result: Result[Any] | None, main_class: str) -> dict[str, NDArray[np.bool_]]:
    return {main_class: result.mask, **result.masks} if result else {}


def _decode_mask(data: bytes) -> NDArray[np.bool_]:
    return np.greater(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE), 127)  # type: ignore[arg-type]


def _round_contours(contours: Sequence[Curve]) -> list[Any]:
    return [contour.round(3).tolist() for contour in contours]


def _parse_contours(contours: Sequence[Any]) -> tuple[Curve, ...]:
    return tuple(np.array(points, np.float64) for points in contours)
