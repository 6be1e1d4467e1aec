"""A user's own data: `images/`, `labels/` and `class_labels/<class>/`, paired by stem."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath

from delineo.core.config import LabelValues
from delineo.core.errors import InputError
from delineo.core.frame import PixelSize
from delineo.datasets.cases import Case
from delineo.datasets.label_files import POLYGON_SUFFIXES, is_polygon_file, read_labelled_image
from delineo.io.discovery import find_images
from delineo.io.images import count_frames
from delineo.io.names import get_image_stem, normalise_file_name
from delineo.io.tables.pixel_sizes import read_pixel_sizes

PIXEL_SIZES = "pixel_sizes.csv"
CLASS_LABELS = "class_labels"


def raise_if_errors(errors: list[str]) -> None:
    if errors:
        raise InputError("The data cannot be used as it is:\n" + "\n".join(f"  {line}" for line in errors))


def _normalise_stem(name: str) -> str:
    is_polygon = name.lower().endswith(POLYGON_SUFFIXES)
    return normalise_file_name(name.rpartition(".")[0] if is_polygon else get_image_stem(name))


def _index_files(directory: Path, *, with_polygons: bool) -> defaultdict[str, list[str]]:
    """The relative paths of the files in `directory`, by normalised stem."""
    discovered, names = find_images([directory]), defaultdict(list)
    polygon_names = [name for name in discovered.skipped if with_polygons and name.lower().endswith(POLYGON_SUFFIXES)]
    for name in [image.name for image in discovered.images] + polygon_names:
        if not PurePosixPath(name).name.startswith("."):
            names[_normalise_stem(name)].append(name)
    return names


def _create_file_cases(
    name: str,
    image: Path,
    label: Path,
    class_labels: Mapping[str, Path],
    pixel_size: PixelSize | None,
    label_values: LabelValues | None,
) -> list[Case]:
    """A case for each frame. Frames, also in files named `<stem>_frame0000`, have one patient and so one split."""
    frame_count = count_frames(image)
    for path in (label, *class_labels.values()) if frame_count > 1 else ():
        if is_polygon_file(path) or count_frames(path) != frame_count:
            raise InputError(f"it has {frame_count} frames, so its label must be an image with as many")
    load = partial(
        read_labelled_image, image, label, pixel_size=pixel_size, label_values=label_values, class_labels=class_labels
    )
    patient = re.sub(r"_frame\d{4,}$", "", _normalise_stem(name))
    mapped_classes = [] if is_polygon_file(label) else list(label_values or ())[1:]
    create_case = partial(Case, patient=patient, class_names=(*mapped_classes, *class_labels))
    if frame_count == 1:
        return [create_case(name, load=load)]
    return [create_case(f"{name}#{index}", load=partial(load, frame_index=index)) for index in range(frame_count)]


def find_paired_cases(directory: Path, label_values: LabelValues | None = None) -> tuple[list[Case], list[str]]:
    """Each image with its labels, as a patient of its own, and an error for each file that is not paired uniquely."""
    images = _index_files(directory / "images", with_polygons=False)
    label_directories = [directory / "labels", *sorted((directory / CLASS_LABELS).glob("[!.]*/"))]
    labels = {path: _index_files(path, with_polygons=True) for path in label_directories}
    table_path = directory / PIXEL_SIZES
    pixel_sizes = read_pixel_sizes(table_path, chain(*images.values())) if table_path.exists() else None
    cases, errors = [], []
    for stem in sorted({*images, *chain(*labels.values())}):
        image_names = [f"images/{name}" for name in images[stem]]
        label_names = [
            (path / name).relative_to(directory).as_posix() for path in labels for name in labels[path][stem]
        ]
        if not image_names:
            errors += [f"{name}: no image has its stem" for name in label_names]
        elif not labels[label_directories[0]][stem]:
            errors += [f"{name}: no label has its stem" for name in image_names]
        elif any(len(index[stem]) > 1 for index in (images, *labels.values())):
            errors.append(f"{', '.join(image_names + label_names)}: more than one image or label has this stem")
        else:
            (name,) = images[stem]
            label, *further = [(path.name, path / index[stem][0]) for path, index in labels.items() if index[stem]]
            try:
                pixel_size = pixel_sizes.get_pixel_size(name) if pixel_sizes else None
                image = directory / "images" / name
                cases += _create_file_cases(name, image, label[1], dict(further), pixel_size, label_values)
            except InputError as error:
                errors.append(f"images/{name}: {error}")
    return cases, errors
