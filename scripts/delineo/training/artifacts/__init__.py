"""Synthetic artifacts and lesions for training patches, so that a model copes with other scanners and with disease.

Each function changes pixels (rows, columns, channels) from 0 to 255, and the main class's label (rows, columns) from
0 to 1, in place.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from delineo.training.artifacts import fundus, general, oct
from delineo.training.artifacts.noise import Plane


class Artifact(NamedTuple):
    apply: Callable[[Plane, Plane, Generator], None]
    needs_label: bool = False
    """Whether it applies only where the main class is fully labelled."""
    added_class: str | None = None
    """The further class to which the pixels that it adds to the label belong."""
    removes_label: bool = False


ARTIFACTS = {
    "erase": Artifact(general.erase_object, needs_label=True, removes_label=True),
    "pockets": Artifact(oct.add_subretinal_pocket, needs_label=True, added_class="subretinal"),
    "cysts": Artifact(oct.add_cysts, needs_label=True, added_class="intraretinal"),
    "fade": Artifact(fundus.change_disc_contrast, needs_label=True),
    "faint": Artifact(general.reduce_vessel_contrast),
    "choroid": Artifact(fundus.add_choroidal_vessels),
    "atrophy": Artifact(fundus.add_atrophy, needs_label=True),
    "lesions": Artifact(fundus.add_lesions),
    "haze": Artifact(general.add_haze),
    "light": Artifact(general.add_uneven_illumination),
    "rim": Artifact(fundus.add_fov_rim, removes_label=True),
    "shadow": Artifact(general.add_shadow),
    "speckle": Artifact(general.add_speckle),
    "text": Artifact(general.add_text),
    "low_resolution": Artifact(general.reduce_resolution),
    "jpeg": Artifact(general.add_jpeg_artifacts),
}
"""In the order of application: the anatomy, the optics, the screen, and the file."""


def add_artifacts(
    names: Iterable[str], pixels: Plane, label: Plane, classes: Sequence[str], rng: Generator, *, is_labelled: bool
) -> None:
    """Apply artifacts in place, and keep the further `classes` of `label` (classes, rows, columns) consistent."""
    for artifact in (ARTIFACTS[name] for name in names if is_labelled or not ARTIFACTS[name].needs_label):
        previous = label[0].copy()
        artifact.apply(pixels, label[0], rng)
        if artifact.removes_label:
            label[1:] *= (label[0] >= previous) & pixels.any(2)
        elif artifact.added_class in classes:
            added = label[classes.index(artifact.added_class)]
            np.maximum(added, label[0] - previous, out=added)
