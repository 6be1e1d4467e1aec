"""Reads a DICOM image's header, and the values of its attributes and functional groups."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom import Dataset

from delineo.core.errors import InputError
from delineo.io.decoder_errors import translate_read_errors
from delineo.io.dicom.deflated import open_deflated_dataset
from delineo.io.limits import validate_frame_count, validate_frame_shape


def read_header(path: Path) -> Dataset:
    """All elements before the pixel data of a DICOM image that is within the limits."""
    with open_dicom(path) as (header, _):
        return header


@contextmanager
def open_dicom(path: Path) -> Iterator[tuple[Dataset, BinaryIO]]:
    """Yield the validated header, and a stream that is positioned at the pixel data element."""
    _disable_library_logging()
    with translate_read_errors("The DICOM file's header", quote=False), path.open("rb") as file:
        header, stream = open_deflated_dataset(file) or (
            pydicom.dcmread(file, stop_before_pixels=True, force=True),
            file,
        )
        if "Rows" not in header or "Columns" not in header:
            raise InputError("The DICOM file holds no image: it is a report or an index, or it is truncated.")
        validate_frame_shape(header.Rows, header.Columns)
        validate_frame_count(get_frame_count(header))
        if (sample_count := int(header.get("SamplesPerPixel", 1))) not in (1, 3):
            raise InputError(f"The DICOM file's SamplesPerPixel must be 1 or 3; got {sample_count}.")
        yield header, stream


def get_frame_count(header: Dataset) -> int:
    """NumberOfFrames, which single images omit or set to 0."""
    return int(header.get("NumberOfFrames") or 1)


def get_functional_group(header: Dataset, frame_index: int, keyword: str) -> Dataset:
    """The item of the sequence `keyword` for this frame, else the shared item, else an empty data set."""
    per_frame_groups = header.get("PerFrameFunctionalGroupsSequence") or ()
    own_groups = [per_frame_groups[frame_index]] if frame_index < len(per_frame_groups) else []
    for groups in (*own_groups, *(header.get("SharedFunctionalGroupsSequence") or ())):
        if groups.get(keyword):
            return groups[keyword][0]
    return Dataset()


def get_numbers(item: Dataset, keyword: str) -> list[float]:
    """An attribute's values: none if it is absent or empty, and a single 0 if it is malformed or not finite."""
    try:
        if keyword not in item or item[keyword].is_empty:
            return []
        values: Any = item[keyword].value
        numbers = [float(value) for value in (values if item[keyword].VM > 1 else [values])]
    except (TypeError, ValueError):
        return [0.0]
    return numbers if all(map(math.isfinite, numbers)) else [0.0]


def get_frame_numbers(header: Dataset, frame_index: int, group_keyword: str, keyword: str) -> list[float]:
    """An attribute's values from the frame's functional group `group_keyword`, else from the top level."""
    group = get_functional_group(header, frame_index, group_keyword)
    return get_numbers(group, keyword) or get_numbers(header, keyword)


def _disable_library_logging() -> None:
    """Disable pydicom's and highdicom's warnings and logs, which quote header values such as a patient's name.

    This lasts for the process, because `warnings.catch_warnings` is not thread-safe.
    """
    warnings.filterwarnings("ignore", module=r"(pydicom|highdicom)\b")
    for name in ("pydicom", "highdicom"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
