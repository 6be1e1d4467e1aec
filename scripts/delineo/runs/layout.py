"""The names of the files in an output directory, relative to it, and the allocation of output stems."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from delineo.core.errors import InputError
from delineo.io.names import get_image_stem, normalise_file_name
from delineo.runs.options import SegmentationOptions

DATABASE, LOCK = ".delineo.sqlite", ".delineo.lock"
RUN, RESULTS, VOLUMES, SUBMISSION, REPORT = "run.json", "results.csv", "volumes.csv", "submission.csv", "report.html"
CLASS_MASKS, AUTOMATIC_RESULTS, BACKUPS = "class_masks", "automatic_results", "result_backups"
AGREEMENT = "agreement"
"""The subdirectory in which `delineo agreement` writes its plots."""
TEMPORARY_PREFIX = ".partial-"

MASK, NIFTI_MASK = "masks/{}.png", "masks/{}.nii.gz"
CLASS_MASK, NIFTI_CLASS_MASK = CLASS_MASKS + "/{}/{}.png", CLASS_MASKS + "/{}/{}.nii.gz"
PREVIEW, OVERLAY = "previews/{}.jpg", "previews/{}.svg"
CONTOURS, PROBABILITY, FIELD = "contours/{}.json", "probabilities/{}.png", "fields/{}.png"
DICOM_SEG, DICOM_REPORT = "dicom/{}.seg.dcm", "dicom/{}.sr.dcm"

MAX_STEM_BYTES = 224
"""Of a stem's last component. With a counter, a frame index and a suffix, a file name stays within 255 bytes."""


def get_output_path(output_directory: Path, name: str) -> Path:
    """Raises `InputError` if `name`, which may come from a damaged database, leads out of `output_directory`."""
    if (relative_path := Path(name)).anchor or ".." in relative_path.parts:
        raise InputError(f"The output name {name!r} is not within {output_directory}.")
    return output_directory / relative_path


def get_parts_table_name(options: SegmentationOptions) -> str:
    return f"{options.task.parts_name}.csv"


def get_fallback_name(name: str) -> str:
    """The name under which a summary is written while another program locks `name`."""
    return name.replace(".", ".new.", 1)


def list_summary_names(options: SegmentationOptions) -> list[str]:
    """The files that cover all inputs."""
    is_enabled = {
        get_parts_table_name(options): options.task.part,
        VOLUMES: options.pipeline.volume_columns,
        SUBMISSION: options.optional_outputs.submission,
    }
    return [RESULTS, REPORT, *(name for name in is_enabled if is_enabled[name])]


def list_output_directories(options: SegmentationOptions) -> list[str]:
    """The subdirectories that hold files for each input."""
    is_enabled = {
        MASK: True,
        PREVIEW: True,
        CONTOURS: options.task.has_contours,
        CLASS_MASK: len(options.pipeline.class_names) > 1,
        PROBABILITY: options.optional_outputs.probabilities,
        FIELD: options.optional_outputs.fields,
        DICOM_SEG: options.optional_outputs.dicom,
    }
    return [pattern.partition("/")[0] for pattern in is_enabled if is_enabled[pattern]]


def list_output_names(options: SegmentationOptions) -> list[str]:
    """The top-level names that a run reserves in the output directory."""
    return [RUN, *list_summary_names(options), *list_output_directories(options), AUTOMATIC_RESULTS, BACKUPS]


def read_output_names(directory: Path) -> set[str]:
    """The top-level names that any run has reserved in `directory`."""
    try:
        names = json.loads((directory / RUN).read_bytes())["outputs"]
        return {AGREEMENT, LOCK, DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", *names, *map(get_fallback_name, names)}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):  # No run.json, or another program's.
        return set()


def format_frame_stem(stem: str, index: int, frame_count: int) -> str:
    return stem if frame_count == 1 else f"{stem}_frame{index:04}"


def remove_frame_suffix(stem: str) -> str:
    return re.sub(r"_frame\d{4,}$", "", stem)


def allocate_stems(names: Sequence[str], existing_stems: Iterable[str]) -> list[str]:
    """An output stem for each input name, such that no two inputs share an output, whatever their frame counts.

    Stems are compared without letter case. Where two collide, the suffix is appended (`a_png`), and then a counter.
    """
    keys = {normalise_file_name(stem) for stem in existing_stems}
    base_keys = {remove_frame_suffix(key) for key in keys}
    name_counts = Counter(normalise_file_name(get_image_stem(name)) for name in names)
    collision_counts: Counter[str] = Counter()
    stems = []
    for name in names:
        base = get_image_stem(name)
        if name_counts[key := normalise_file_name(base)] > 1 or key in keys:
            base += name[len(base) :].replace(".", "_")
        stem = base = _sanitise_stem(base)
        while {key := normalise_file_name(stem), remove_frame_suffix(key)} & keys or key in base_keys:
            collision_counts[base] += 1
            stem = f"{base}_{collision_counts[base] + 1}"
        keys.add(key)
        base_keys.add(remove_frame_suffix(key))
        stems.append(stem)
    return stems


def _sanitise_stem(stem: str) -> str:
    """Replace control characters with underscores, and truncate the last component to `MAX_STEM_BYTES`."""
    parent, separator, name = re.sub(r"[\x00-\x1f\x7f-\x9f]", "_", stem).rpartition("/")
    return parent + separator + name.encode()[:MAX_STEM_BYTES].decode(errors="ignore")
