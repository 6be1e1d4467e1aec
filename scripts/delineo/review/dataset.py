"""Writes the accepted and corrected frames of an output directory in the layout that training reads."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from delineo.core.errors import InputError
from delineo.datasets.paired import CLASS_LABELS, PIXEL_SIZES
from delineo.io.atomic import write_atomically
from delineo.io.masks import encode_png
from delineo.io.tables.writer import write_table
from delineo.review.session import list_components
from delineo.runs.directory import OutputDirectory

_PIXEL_SIZE_COLUMNS = ("filename", "pixel_size_mm", "pixel_size_y_mm")


class ExportedDataset(NamedTuple):
    """A data set's directory, with the task that trains on it and the directory of the model to fine-tune."""

    task: str
    path: Path
    model: Path


class DatasetExport(NamedTuple):
    image_count: int
    datasets: list[ExportedDataset]


def export_dataset(directory: OutputDirectory, output_directory: Path) -> DatasetExport:
    """Create `output_directory`, either completely or not at all. Only pixels, masks and pixel sizes are written.

    A composite task gets one data set per component, in a subdirectory with the component's name.
    """
    stems = [frame.stem for frame in directory.list_frames() if frame.decision in ("accepted", "corrected")]
    if not stems:
        raise InputError(f"{directory.path} has no accepted or corrected image. Run `delineo review` on it first.")
    if output_directory.exists() and any(output_directory.iterdir()):
        raise InputError(f"The output directory must be new or empty; got {output_directory}.")
    pipeline = directory.pipeline
    components = {part.task.name if pipeline.task.components else "": part for part in list_components(pipeline)}
    target = output_directory.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=target.parent) as temporary:
        staging = Path(temporary, "dataset")
        _write_frames(directory, stems, {staging / name: part.class_names for name, part in components.items()})
        if target.exists():
            target.rmdir()
        staging.rename(target)
    datasets = [
        ExportedDataset(part.task.name, output_directory / name, part.models[0].directory)
        for name, part in components.items()
    ]
    return DatasetExport(len(stems), datasets)


def _write_frames(directory: OutputDirectory, stems: Sequence[str], class_names: dict[Path, Sequence[str]]) -> None:
    """Write each frame to each data set. `class_names` maps a data set's directory to its classes, main class first."""
    pixel_sizes = []
    for stem in stems:
        if not directory.has_input(stem):
            raise InputError(f"The input file of {stem!r} has moved or changed. Give its directory with --inputs.")
        frame, masks, file_name = directory.load_frame(stem), directory.load_masks(stem), f"{stem}.png"
        image = encode_png(frame.pixels)
        for path, (main_class, *further_classes) in class_names.items():
            write_atomically(path / "images" / file_name, image)
            write_atomically(path / "labels" / file_name, encode_png(masks[main_class]))
            for name in masks.keys() & further_classes:
                write_atomically(path / CLASS_LABELS / name / file_name, encode_png(masks[name]))
        if size := frame.pixel_size:
            pixel_sizes.append(dict(zip(_PIXEL_SIZE_COLUMNS, (file_name, size.x, size.y), strict=True)))
    for path in class_names if pixel_sizes else ():
        write_table(path / PIXEL_SIZES, _PIXEL_SIZE_COLUMNS, pixel_sizes)
