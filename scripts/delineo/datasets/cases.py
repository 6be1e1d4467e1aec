"""A labelled image, before and after it is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError
from delineo.core.frame import Frame
from delineo.geometry.polygons import Curve

type Split = Literal["training", "validation", "test"]
type Mask = NDArray[np.bool_]

MAIN_CLASS = ""
"""The key of the main class in `LabelledImage.ignore_masks`. Each model has its own name for that class."""


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """A frame with masks of its own shape."""

    frame: Frame
    mask: Mask
    """The main class."""
    outlines: tuple[Curve, ...] = ()
    """The main class as contours, where they are more precise than `mask` or extend past the image."""
    field_of_view: Mask | None = None
    circumference_mm: float | None = None
    class_masks: Mapping[str, Mask] = field(default_factory=dict)
    """The further classes. An absent class is unlabelled; an empty mask states that the image has none."""
    ignore_masks: Mapping[str, Mask] = field(default_factory=dict)
    """For each class, the pixels whose label is unknown. They add no loss."""
    scored_class: str | None = None
    """The further class that `mask` is compared with, if it labels only that part of the main class."""
    foreground_value: str | None = None
    """The stored value that was read as `mask`, if no `label_values` said so."""

    def __post_init__(self) -> None:
        for mask in (self.mask, *self.class_masks.values()):
            if mask.shape != self.frame.shape:
                sizes = ("×".join(map(str, shape[::-1])) for shape in (self.frame.shape, mask.shape))
                raise InputError("the image is {} but its label is {}".format(*sizes))

    @property
    def has_background_label(self) -> bool:
        """Whether the pixels outside `mask` are known not to belong to the main class."""
        return MAIN_CLASS not in self.ignore_masks


def create_unlabelled_image(frame: Frame, **class_masks: Mask) -> LabelledImage:
    """An image whose main class is unknown."""
    ignore_masks = {MAIN_CLASS: np.ones(frame.shape, bool)}
    return LabelledImage(frame, np.zeros(frame.shape, bool), class_masks=class_masks, ignore_masks=ignore_masks)


@dataclass(frozen=True)
class Case:
    name: str
    patient: str
    load: Callable[[], LabelledImage]
    source: str = "own"
    """The data set's name."""
    part: Split | None = None
    """None in a user's own data, which has no published split."""
    class_names: tuple[str, ...] = ()
    """The further classes that the label states in full. Only these are scored."""
    category: str | None = None
    """The plane or diagnosis, by which training balances its samples and a summary groups its rows."""
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The image's row of the data set's `labels.csv`."""
    allows_model_labels: bool = True
    """False if self-training must not label the image, because it may be in another set's test split."""


class LoadedCase(NamedTuple):
    case: Case
    reference: LabelledImage
