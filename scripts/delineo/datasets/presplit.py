"""Public data sets in the layout `<split>/images/`, with `labels/` of class indices, `labels.csv`, or both."""

import csv
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.frame import Frame
from delineo.datasets.cases import MAIN_CLASS, Case, LabelledImage, Split, create_unlabelled_image
from delineo.datasets.label_files import read_frame, read_label_image
from delineo.datasets.label_parsers import fit_ellipse_label
from delineo.geometry.ellipse import Ellipse
from delineo.geometry.polygons import rasterise_polygons

type Row = Mapping[str, str]
type Indices = NDArray[Any]

HEAD_MASK_SCALE = 1.023
"""HC18's outlines, which follow the clinical convention, are this much wider than the masks of FETAL_PLANES."""
DRY_DIAGNOSES = ("NORMAL", "NO", "DRUSEN")
FOVEA_RADIUS = 0.2
"""As a fraction of the distance from the disc, which makes the label about one disc diameter wide."""


def convert_fetal_plane(frame: Frame, indices: Indices, row: Row) -> LabelledImage:
    if row["plane"] == "brain-other":
        return create_unlabelled_image(frame, standard_plane=indices > 0)
    outlines = [
        (outline - outline.mean(0)) * HEAD_MASK_SCALE + outline.mean(0)
        for outline in fit_ellipse_label(LabelledImage(frame, indices > 0)).outlines
    ]
    mask = rasterise_polygons(outlines, frame.shape)
    return LabelledImage(frame, mask, tuple(outlines), class_masks={"standard_plane": mask})


def convert_intraretinal_fluid(frame: Frame, indices: Indices, _row: Row) -> LabelledImage:
    """A small part of the labelled fluid is subretinal, so that class is unknown inside the label."""
    mask = indices > 0
    class_masks = {"intraretinal": mask, "subretinal": np.zeros_like(mask)}
    return LabelledImage(frame, mask, class_masks=class_masks, ignore_masks={"subretinal": mask})


def convert_diagnosis(frame: Frame, indices: Indices, row: Row) -> LabelledImage:
    if row["diagnosis"] not in DRY_DIAGNOSES:
        return create_unlabelled_image(frame)
    return LabelledImage(frame, indices > 0, class_masks=dict.fromkeys(("intraretinal", "subretinal"), indices > 0))


def convert_disc_and_cup(frame: Frame, indices: Indices, row: Row) -> LabelledImage:
    return LabelledImage(
        frame, indices > 0, class_masks={} if row.get("has_cup_label") == "0" else {"cup": indices == 2}
    )


def convert_fovea(frame: Frame, _indices: Indices, row: Row) -> LabelledImage:
    x, y, disc_x, disc_y = (float(row[key]) for key in ("fovea_x", "fovea_y", "od_x", "od_y"))
    radius = FOVEA_RADIUS * float(np.hypot(x - disc_x, y - disc_y))
    outline = Ellipse(x, y, radius, radius, 0).sample_points()
    return create_unlabelled_image(frame, fovea=rasterise_polygons([outline], frame.shape))


def convert_arteries_and_veins(frame: Frame, indices: Indices, _row: Row) -> LabelledImage:
    """Crossings and uncertain pixels are scored as both classes, and add no loss to either."""
    class_masks = {"artery": (indices == 1) | (indices > 2), "vein": indices >= 2}
    ignore_masks = dict.fromkeys(class_masks, indices > 2)
    return LabelledImage(frame, indices > 0, class_masks=class_masks, ignore_masks=ignore_masks)


def add_unclassified_vessels(labelled: LabelledImage) -> LabelledImage:
    """State that the background holds neither arteries nor veins, and that each vessel's class is unknown."""
    class_masks = dict.fromkeys(("artery", "vein"), np.zeros_like(labelled.mask))
    # Resampling spreads a vessel over its neighbouring pixels.
    unknown = cv2.dilate(labelled.mask.view(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
    return LabelledImage(
        labelled.frame,
        labelled.mask,
        field_of_view=labelled.field_of_view,
        class_masks=class_masks,
        ignore_masks=dict.fromkeys(class_masks, unknown),
    )


def convert_retinal_vessels(frame: Frame, indices: Indices, _row: Row) -> LabelledImage:
    return add_unclassified_vessels(LabelledImage(frame, indices > 0))


def convert_partial_label(frame: Frame, indices: Indices, _row: Row) -> LabelledImage:
    return LabelledImage(frame, indices > 0, ignore_masks={MAIN_CLASS: indices == 0})


def convert_unlabelled(frame: Frame, _indices: Indices, _row: Row) -> LabelledImage:
    return create_unlabelled_image(frame)


@dataclass(frozen=True)
class PresplitDataset:
    name: str
    convert: Callable[[Frame, Indices, Row], LabelledImage]
    class_names: tuple[str, ...] = ()
    patient_pattern: str = r"\d+"
    category_column: str = ""
    allows_model_labels: bool = True

    def _read_case(self, image: Path, row: Row) -> LabelledImage:
        frame, label = read_frame(image), image.parents[1] / "labels" / f"{image.stem}.png"
        indices = read_label_image(label).samples if label.exists() else np.zeros(frame.shape, np.uint8)
        return self.convert(frame, indices, row)

    def __call__(self, directory: Path) -> list[Case]:
        """The cases in `directory`, or none if that is not this data set."""
        if directory.resolve().name.casefold() != self.name.casefold():
            return []
        cases = []
        for split in get_args(Split.__value__):
            table = directory / split / "labels.csv"
            lines = table.read_text("utf-8-sig").splitlines() if table.exists() else []
            rows = {row["image"]: row for row in csv.DictReader(lines)}
            for image in sorted((directory / split / "images").glob("[!.]*")):
                row, patient = rows.get(image.name, {}), re.search(self.patient_pattern, image.stem)
                case = Case(
                    image.name,
                    patient[0] if patient else image.stem,
                    partial(self._read_case, image, row),
                    part=split,
                    class_names=self.class_names,
                    category=row.get(self.category_column),
                    attributes=row,
                    allows_model_labels=self.allows_model_labels,
                )
                cases.append(case)
        return cases


_EACH_IMAGE = ".+"
PRESPLIT_DATASETS = (
    PresplitDataset("FETAL_PLANES", convert_fetal_plane, ("standard_plane",), category_column="plane"),
    PresplitDataset("Duke-DME", convert_intraretinal_fluid, ("intraretinal",)),
    PresplitDataset("Kermany", convert_diagnosis, category_column="diagnosis"),
    PresplitDataset("OCTDL", convert_diagnosis, patient_pattern=_EACH_IMAGE, category_column="diagnosis"),
    PresplitDataset("G1020", convert_disc_and_cup, ("cup",)),
    PresplitDataset("PAPILA", convert_disc_and_cup, ("cup",)),
    PresplitDataset("RIM-ONE-r3", convert_disc_and_cup, ("cup",), _EACH_IMAGE),
    PresplitDataset("IDRiD-fovea", convert_fovea, ("fovea",), allows_model_labels=False),
    PresplitDataset("HRF-AV", convert_arteries_and_veins, ("artery", "vein"), _EACH_IMAGE),
    PresplitDataset("LES-AV", convert_arteries_and_veins, ("artery", "vein")),
    PresplitDataset("DR-HAGIS", convert_retinal_vessels),
    PresplitDataset("ORVS", convert_retinal_vessels),
    PresplitDataset("DeepDRiD", convert_unlabelled),
    PresplitDataset("DeepDRiD-wide-field", convert_unlabelled),
    PresplitDataset("ARCADE", convert_partial_label, patient_pattern=_EACH_IMAGE),
)
