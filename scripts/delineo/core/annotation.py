"""A person's final outlines of one image, which are measured as drawn."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

type Editor = Literal["ellipse", "contours", "point", "brush"]
"""The tool that suits a class. A `point` is stored as a closed contour whose centroid is the point."""


@dataclass(frozen=True, eq=False)
class Annotation:
    """Contours or a mask for each class. A missing class is unknown; one with no contours or pixels is absent."""

    contours: Mapping[str, Sequence[NDArray[np.float64]]] = field(default_factory=dict)
    """Closed curves, each (points, 2) as (x, y) in image pixels."""
    masks: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    """(rows, columns), at the image's size."""

    @property
    def class_names(self) -> tuple[str, ...]:
        return (*self.contours, *self.masks)

    def select_classes(self, class_names: Collection[str]) -> "Annotation":
        return Annotation(
            {name: contours for name, contours in self.contours.items() if name in class_names},
            {name: mask for name, mask in self.masks.items() if name in class_names},
        )

    def __or__(self, other: "Annotation") -> "Annotation":
        """The classes of both. `other` replaces those that they share."""
        remainder = self.select_classes({*self.class_names} - {*other.class_names})
        return Annotation({**remainder.contours, **other.contours}, {**remainder.masks, **other.masks})
