"""Determines whether a DICOM file's frames form a volume, and each frame's slice spacing."""

import math

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from delineo.io.dicom.header import get_frame_count, get_frame_numbers, get_functional_group, get_numbers
from delineo.io.header_spacing import convert_slice_spacing

_MAX_DIRECTION_DIFFERENCE = 0.02
"""Between the direction cosines of parallel planes: about one degree."""
_MIN_STEP_MM = 1e-4
_STEP_TOLERANCE = 0.05
_NOT_PARALLEL = "The frames are not parallel planes, as in a radial or circular scan, so they form no volume."
_REPEATED = "Several frames have the same position, as in a repeated scan, so they form no volume."


def read_slice_spacings(header: Dataset) -> tuple[list[float | None], str]:
    """Each frame's slice spacing in millimetres, or None, and the reason if the frames form no volume.

    The spacing is half the distance between a frame's neighbours along the plane normal, or SpacingBetweenSlices in
    a file without positions. SliceThickness is no substitute, because OCT slices are further apart than they are thick.
    """
    frame_count = get_frame_count(header)
    unknown_spacings: list[float | None] = [None] * frame_count
    stated_values = get_frame_numbers(header, 0, "PixelMeasuresSequence", "SpacingBetweenSlices")
    stated_mm = convert_slice_spacing(stated_values[0]) if stated_values else None
    if frame_count == 1:
        return [stated_mm], ""
    if problem := _check_scan_pattern(header):
        return unknown_spacings, problem
    orientations = _read_frame_vectors(header, "PlaneOrientationSequence", "ImageOrientationPatient", 6)
    normals = None if orientations is None else np.cross(orientations[:, :3], orientations[:, 3:])
    if normals is not None and not _are_parallel(normals):
        return unknown_spacings, _NOT_PARALLEL
    positions = _read_frame_vectors(header, "PlanePositionSequence", "ImagePositionPatient", 3)
    if positions is None:
        return [stated_mm] * frame_count, ""

    normal = normals[0] if normals is not None and normals[0].any() else positions[-1] - positions[0]
    distances = positions @ normal / (np.linalg.norm(normal) or 1)
    order = np.argsort(distances)
    steps = np.diff(distances[order])
    if steps.min() < _MIN_STEP_MM:
        return unknown_spacings, _REPEATED
    median_mm = convert_slice_spacing(float(np.median(steps)))
    if median_mm is None:
        return [stated_mm] * frame_count, ""
    if stated_mm and not math.isclose(stated_mm, median_mm, rel_tol=_STEP_TOLERANCE):
        return unknown_spacings, ""
    return np.gradient(distances[order])[np.argsort(order)].round(9).tolist(), ""


def _read_frame_vectors(header: Dataset, group_keyword: str, keyword: str, length: int) -> NDArray[np.float64] | None:
    """An attribute of a functional group as (frames, length), or None unless every frame has it."""
    vectors = [
        get_numbers(get_functional_group(header, index, group_keyword), keyword)
        for index in range(get_frame_count(header))
    ]
    return np.array(vectors) if all(len(vector) == length for vector in vectors) else None


def _check_scan_pattern(header: Dataset) -> str:
    """The reason why the B-scans' paths on the localiser image are no raster, or an empty string."""
    location = get_functional_group(header, 0, "OphthalmicFrameLocationSequence")
    if location.get("OphthalmicImageOrientation") == "NONLINEAR":
        return _NOT_PARALLEL
    lines = _read_frame_vectors(header, "OphthalmicFrameLocationSequence", "ReferenceCoordinates", 4)
    if lines is None or location.get("OphthalmicImageOrientation") == "TRANSVERSE" or not lines.any():
        return ""
    if not _are_parallel(lines[:, 2:] - lines[:, :2]):
        return _NOT_PARALLEL
    return _REPEATED if (lines == lines[0]).all() else ""


def _are_parallel(vectors: NDArray[np.float64]) -> bool:
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    signs = np.sign(directions @ directions[0])[:, None]
    return bool(np.abs(directions * signs - directions[0]).max() <= _MAX_DIRECTION_DIFFERENCE)
