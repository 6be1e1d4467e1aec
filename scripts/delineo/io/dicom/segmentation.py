"""Writes a binary DICOM Segmentation with one segment for each class."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes

from delineo.core.errors import InputError
from delineo.io.dicom.codes import format_long_string, get_segment_codes
from delineo.io.dicom.derivation import (
    SOFTWARE_NAME,
    create_series_options,
    derive_from_plain_image,
    hd,
    open_source_header,
    save_dataset,
)


def write_segmentation(
    source: Path,
    masks: Mapping[str, Sequence[NDArray[np.bool_]]],
    target: Path,
    *,
    task: str,
    version: str,
    snomed_keywords: Mapping[str, str] = {},
    is_corrected: bool = False,
) -> None:
    """Write a Segmentation that refers to every frame of `source`.

    `masks` maps each class name to one (rows, columns) mask for each frame. Classes may overlap. A class without an
    entry in `snomed_keywords` gets a private code. `is_corrected` marks the segments as SEMIAUTOMATIC.
    """
    volume = np.array(list(masks.values()), bool)  # (classes, frames, rows, columns)
    with open_source_header(source, volume.shape[1]) as header:
        if volume.shape[2:] != (header.Rows, header.Columns):
            raise InputError(f"masks must have the shape {(header.Rows, header.Columns)}; got {volume.shape[2:]}.")
        algorithm = hd.AlgorithmIdentificationSequence(SOFTWARE_NAME, codes.DCM.ArtificialIntelligence, version)
        segments = [
            hd.seg.SegmentDescription(
                number,
                format_long_string(class_name),
                *get_segment_codes(class_name, snomed_keywords.get(class_name)),
                algorithm_type="SEMIAUTOMATIC" if is_corrected else "AUTOMATIC",
                algorithm_identification=algorithm,
            )
            for number, class_name in enumerate(masks, 1)
        ]
        create_segmentation: Callable[..., Dataset] = partial(
            hd.seg.Segmentation,
            segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
            segment_descriptions=segments,
            omit_empty_frames=False,
            content_label="DELINEO",
            device_serial_number=SOFTWARE_NAME,
            **create_series_options(901, f"{task} outline", version),
        )
        segmentation = None
        if hd.spatial.get_image_coordinate_system(header) == hd.CoordinateSystemNames.PATIENT:
            # highdicom rejects radial, repeated and incompletely described planes, with many exception types.
            with suppress(Exception):
                _move_orientation_to_shared_group(header)
                segmentation = create_segmentation([header], np.moveaxis(volume, 0, -1))
        save_dataset(segmentation or _create_without_geometry(create_segmentation, header, volume), target)


def _move_orientation_to_shared_group(header: Dataset) -> None:
    """Copy an orientation that every frame repeats to the shared functional groups, where highdicom requires it."""
    orientations = [
        groups.get("PlaneOrientationSequence") for groups in header.get("PerFrameFunctionalGroupsSequence", ())
    ]
    if orientations and orientations[0] and all(orientation == orientations[0] for orientation in orientations):
        header.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence = orientations[0]


def _create_without_geometry(
    create_segmentation: Callable[..., Dataset], header: Dataset, volume: NDArray[np.bool_]
) -> Dataset:
    """A Segmentation whose frames are located only by references to their source frames.

    highdicom builds this for a single image only, so its result for the first frame is extended to all frames.
    """
    first_masks = np.moveaxis(volume[:, :1], 0, -1)
    segmentation = derive_from_plain_image(lambda images: create_segmentation(images, first_masks), header)
    frame_count, frame_groups = volume.shape[1], []
    for segment_groups in segmentation.PerFrameFunctionalGroupsSequence:
        for frame_number in range(1, frame_count + 1):
            frame_groups.append(deepcopy(segment_groups))
            if "NumberOfFrames" in header:
                frame_groups[-1].DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber = frame_number
    segmentation.PerFrameFunctionalGroupsSequence = frame_groups
    segmentation.NumberOfFrames = len(frame_groups)
    segmentation.PatientOrientation = header.get("PatientOrientation", "")  # Required without plane orientations.
    segmentation.PixelData = np.packbits(volume, bitorder="little").tobytes()
    if len(volume) > 1:
        segmentation.SegmentsOverlap = "YES" if (volume.sum(axis=0, dtype=np.uint16) > 1).any() else "NO"
    return segmentation
