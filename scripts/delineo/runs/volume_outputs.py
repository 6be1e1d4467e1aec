"""The NIfTI and DICOM outputs, which cover all frames of an input file. They are built from the stored results."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from delineo import __version__
from delineo.core.errors import InputError
from delineo.io.formats import detect_file_format
from delineo.io.masks import write_nifti_masks
from delineo.runs import layout
from delineo.runs.options import SegmentationOptions
from delineo.runs.output_files import OutputFiles
from delineo.runs.records import FrameState
from delineo.runs.result_database import OutputOwner, ResultDatabase
from delineo.runs.result_encoding import decode_result, get_masks_by_class

type MasksByClass = dict[str, list[NDArray[np.bool_]]]


def has_volume_outputs(options: SegmentationOptions, source: Path) -> bool:
    """Whether `source` gets NIfTI or DICOM outputs."""
    try:
        file_format = detect_file_format(source)
    except InputError:
        return False
    return file_format == "nifti" or (file_format == "dicom" and options.optional_outputs.dicom)


def write_volume_outputs(
    options: SegmentationOptions, files: OutputFiles, source: Path | None, frames: Sequence[FrameState]
) -> list[str]:
    """Write the outputs of `source`, which is None if the input is missing, and return their names."""
    owner = OutputOwner(frames[0].file_stem)
    if source is None:
        if not files.database.list_outputs(owner) and not files.database.get_file(owner.file_stem).error:
            return []
        # A NIfTI mask has the geometry of its source.
        if not (source := files.directory / layout.NIFTI_MASK.format(owner.file_stem)).exists():
            raise InputError("The NIfTI or DICOM output cannot be updated, because its input file is missing.")
    if not has_volume_outputs(options, source):
        return []
    main_class = options.pipeline.class_names[0]
    masks_by_class = _load_masks(files.database, frames, main_class)
    if not masks_by_class:
        return []
    if detect_file_format(source) == "dicom":
        return _write_dicom_objects(options, files, source, frames, masks_by_class)
    names = [layout.NIFTI_CLASS_MASK.format(class_name, owner.file_stem) for class_name in masks_by_class]
    names[0] = layout.NIFTI_MASK.format(owner.file_stem)
    for name, masks in zip(names, masks_by_class.values(), strict=True):
        with files.stage_file(name, owner) as path:
            write_nifti_masks(source, masks, path)
    return names


def _load_masks(database: ResultDatabase, frames: Sequence[FrameState], main_class: str) -> MasksByClass:
    """One mask for each frame and class, main class first. A rejected frame's are empty. Empty if all are rejected."""
    frame_masks = []
    for frame in frames:
        result = decode_result(database.get_result(frame.stem).annotation_files, frame.stem)
        if result is None and frame.decision != "rejected":
            raise InputError(f"The mask of frame {frame.index} is missing: repeat `delineo segment`.")
        frame_masks.append(get_masks_by_class(result, main_class))
    examples = {name: mask for masks in frame_masks for name, mask in masks.items()}
    return {
        name: [masks[name] if name in masks else np.zeros_like(example) for masks in frame_masks]
        for name, example in examples.items()
    }


def _write_dicom_objects(
    options: SegmentationOptions,
    files: OutputFiles,
    source: Path,
    frames: Sequence[FrameState],
    masks_by_class: MasksByClass,
) -> list[str]:
    from delineo.io.dicom.measurement_report import FrameReport, write_measurement_report
    from delineo.io.dicom.segmentation import write_segmentation

    task, owner = options.task, OutputOwner(frames[0].file_stem)
    names = [pattern.format(owner.file_stem) for pattern in (layout.DICOM_SEG, layout.DICOM_REPORT)]
    reports = [
        FrameReport(
            {column: frame.row.get(column) for column in options.pipeline.columns},
            frame.row["status"],
            frame.row["message"],
            "" if frame.decision == "automatic" else frame.decision,
        )
        for frame in frames
    ]
    with files.stage_file(names[0], owner) as path:
        write_segmentation(
            source,
            masks_by_class,
            path,
            task=task.name,
            version=__version__,
            snomed_keywords=task.snomed_keywords,
            is_corrected=any(frame.decision == "corrected" for frame in frames),
        )
    with files.stage_file(names[1], owner) as path:
        write_measurement_report(
            source,
            reports,
            path,
            task=task.name,
            version=__version__,
            class_name=options.pipeline.class_names[0],
            snomed_keywords=task.snomed_keywords,
        )
    return names
