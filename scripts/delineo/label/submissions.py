"""Reads a submitted label: its upright mask, and the tag of its task or class."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError, validate_choice
from delineo.datasets.label_files import read_labelled_image
from delineo.label.slicer import VOLUME_SUFFIXES, VoxelIndexMap


class Segment(msgspec.Struct):
    name: str
    idx: int


class Submission(msgspec.Struct):
    model: str | None = None
    label_info: tuple[Segment, ...] = ()
    """3D Slicer's name for each value of the label map. It lists empty segments too."""


def read_submission(
    image: Path, label: Path, submission: Submission, tags: Sequence[str], default_tags: Sequence[str]
) -> tuple[NDArray[np.bool_], str]:
    """The label is for one of `tags`, and for one of `default_tags` if it names none. An ambiguous one is refused."""
    candidates = {submission.model.removesuffix("-clicks")} if submission.model else set()
    if label.name.lower().endswith(VOLUME_SUFFIXES):
        values = VoxelIndexMap(image).read_label_map(label)
        mask, segment_values = values > 0, np.unique(values[values > 0]).tolist()
        segments = {segment.idx: segment.name for segment in submission.label_info}
        if len(segment_values) > 1:
            names = ", ".join(segments.get(value, str(value)) for value in segment_values)
            raise InputError(f"The label holds several segments ({names}): clear all but one, and submit it again.")
        candidates |= {segments[value] for value in segment_values if value in segments}
    else:
        mask = read_labelled_image(image, label).mask
    if not candidates:
        candidates = {segment.name for segment in submission.label_info if segment.name in default_tags} or {
            *default_tags
        }
    if len(candidates) > 1:
        raise InputError(
            f"It is unclear which of {', '.join(sorted(candidates))} this label is for. "
            "Give one task as `tag`, or start the server with --task."
        )
    tag = candidates.pop()
    validate_choice("task for this label", tag, tags)
    return mask, tag
