"""The public data sets: each one's layout, patients and splits.

A reader returns no cases when the directory does not hold its data set.
"""

import csv
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from delineo.core.frame import PixelSize
from delineo.datasets.cases import MAIN_CLASS, Case, LabelledImage, Split
from delineo.datasets.label_files import read_labelled_image
from delineo.datasets.label_parsers import fit_ellipse_label
from delineo.datasets.paired import find_paired_cases, raise_if_errors
from delineo.datasets.presplit import PRESPLIT_DATASETS, add_unclassified_vessels
from delineo.geometry.polygons import Curve, select_highest_weight_component
from delineo.io.labels import read_polygon

type Reader = Callable[[Path], list[Case]]
type Conversion = Callable[[LabelledImage], LabelledImage]


def _select_split(*, test: bool, validation: bool) -> Split:
    return "test" if test else "validation" if validation else "training"


def _split_by_last_digit(number: int) -> Split:
    return _select_split(test=number % 10 == 1, validation=number % 10 == 2)


def _split_every_fifth(number: int) -> Split:
    return _select_split(test=number % 5 == 0, validation=number % 10 == 1)


def _parse_number(name: str) -> int:
    return int(re.findall(r"\d+", name)[0])


def find_hc18_cases(directory: Path) -> list[Case]:
    table = directory / "training_set_pixel_size_and_HC.csv"
    if not table.exists():
        return []
    cases = []
    for name, size, circumference in list(csv.reader(table.read_text("utf-8-sig").splitlines()))[1:]:
        image, number = directory / "training_set" / name, _parse_number(name)
        load = partial(
            read_labelled_image,
            image,
            image.with_stem(f"{image.stem}_Annotation"),
            pixel_size=PixelSize(float(size), float(size), "table"),
            circumference_mm=float(circumference),
        )
        if image.exists():
            cases.append(Case(name, str(number), load, part=_split_by_last_digit(number)))
    return cases


def find_drive_cases(directory: Path) -> list[Case]:
    cases = []
    for label in sorted(directory.glob("*/1st_manual/*_manual1.gif")):
        number, half = _parse_number(label.name), label.parents[1]
        image = half / "images" / f"{number:02}_{half.name}.tif"
        load = partial(read_labelled_image, image, label, field_of_view=half / "mask" / f"{image.stem}_mask.gif")
        split = _select_split(test=half.name == "test", validation=number > 36)
        cases.append(Case(image.name, str(number), load, part=split))
    return cases


def find_chase_cases(directory: Path) -> list[Case]:
    cases = []
    for label in sorted(directory.glob("Image_*_1stHO.png")):
        child, image = _parse_number(label.name), label.with_name(label.name.replace("_1stHO.png", ".jpg"))
        split = _select_split(test=child > 10, validation=child > 8)
        cases.append(Case(image.name, str(child), partial(read_labelled_image, image, label), part=split))
    return cases


def _read_mean_outline(paths: list[Path]) -> list[Curve]:
    """DRIONS-DB's experts marked the same rays, with coordinates that start at 1."""
    return [np.mean([read_polygon(path) for path in paths], axis=0) - 1]


def find_drions_cases(directory: Path) -> list[Case]:
    cases = []
    for path in sorted(directory.glob("experts_anotation/anotExpert1_*.txt")):
        number = int(path.stem[-3:])
        image = directory / "images" / f"image_{number:03}.jpg"
        label = partial(_read_mean_outline, [path, path.with_name(path.name.replace("Expert1", "Expert2"))])
        split = _select_split(test=number > 60, validation=number > 52)
        cases.append(Case(image.name, str(number), partial(read_labelled_image, image, label), part=split))
    return cases


def _find_named_cases(
    name: str, patient_pattern: str, get_split: Callable[[int], Split], directory: Path
) -> list[Case]:
    """A data set of `images/` and `labels/`, recognised by its directory's name and its file names."""
    if directory.resolve().name.casefold() != name.casefold() or not (directory / "labels").is_dir():
        return []
    cases, errors = find_paired_cases(directory)
    patients = [match[0] for case in cases if (match := re.match(patient_pattern, case.name))]
    if len(patients) != len(cases):
        return []
    raise_if_errors(errors)
    return [
        replace(case, patient=patient, part=get_split(_parse_number(patient)))
        for case, patient in zip(cases, patients, strict=True)
    ]


def _add_standard_plane(labelled: LabelledImage) -> LabelledImage:
    labelled = fit_ellipse_label(labelled)
    return replace(labelled, class_masks={"standard_plane": labelled.mask})


def _convert_subretinal_fluid(labelled: LabelledImage) -> LabelledImage:
    """The label omits cysts. Training ignores a label of several sizeable parts, which are often diffuse swelling."""
    mask = labelled.mask
    largest = select_highest_weight_component(np.ones(mask.shape), mask)
    reliable = largest & (np.count_nonzero(largest) > 0.9 * np.count_nonzero(mask))
    return replace(
        labelled,
        class_masks={"subretinal": mask, "intraretinal": np.zeros_like(mask)},
        ignore_masks={MAIN_CLASS: ~reliable, "intraretinal": ~reliable, "subretinal": mask & ~reliable},
        scored_class="subretinal",
    )


def _load_converted(load: Callable[[], LabelledImage], convert: Conversion) -> LabelledImage:
    return convert(load())


def _add_conversion(reader: Reader, convert: Conversion, *class_names: str) -> Reader:
    return lambda directory: [
        replace(case, load=partial(_load_converted, case.load, convert), class_names=class_names)
        for case in reader(directory)
    ]


def _split_hrf(number: int) -> Split:
    return _select_split(test=number == 5, validation=number == 4)


def _split_visits(number: int) -> Split:
    return _select_split(test=number % 4 == 1, validation=number % 8 == 2)


READERS: dict[str, Reader] = {
    "HC18": _add_conversion(find_hc18_cases, _add_standard_plane),
    "DRIVE": _add_conversion(find_drive_cases, add_unclassified_vessels),
    "CHASE_DB1": _add_conversion(find_chase_cases, add_unclassified_vessels),
    "DRIONS-DB": find_drions_cases,
    "HRF": _add_conversion(partial(_find_named_cases, "HRF", r"\d\d_(dr|g|h)", _split_hrf), add_unclassified_vessels),
    "ICA": partial(_find_named_cases, "ICA", r"nj_\d+", _split_by_last_digit),
    "IDRiD": partial(_find_named_cases, "IDRiD", r"IDRiD_\d+", _split_every_fifth),
    "PALM": partial(_find_named_cases, "PALM", r"[HNP]\d{4}", _split_every_fifth),
    "OCT-fluid": _add_conversion(
        partial(_find_named_cases, "OCT-fluid", r"visit\d+", _split_visits), _convert_subretinal_fluid, "subretinal"
    ),
    **{dataset.name: dataset for dataset in PRESPLIT_DATASETS},
}
SUPERSEDED_BY = {"HRF": "HRF-AV"}
"""A data set is left out when one that contains its images is present."""
