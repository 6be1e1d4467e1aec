"""What the pipeline returns for one image."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from delineo.core.frame import PixelSize

type Status = Literal["ok", "review", "failed"]


@dataclass(frozen=True, eq=False)
class Result[M]:
    """A segmentation and its measurements. The attributes of `M` are the table's measurement columns."""

    status: Status
    message: str
    """Why the result needs review; empty when it is `ok`."""
    measurements: M
    mask: NDArray[np.bool_]
    """(rows, columns), at the input's size."""
    contours: tuple[NDArray[np.float64], ...]
    """Closed sub-pixel curves, each (points, 2) as (x, y), with (0, 0) the centre of the top left pixel.

    Vessel tasks have none: their mask is the result.
    """
    pixel_size: PixelSize | None
    frame: int = 0
    doubt: float = 0.0
    """Ranks results for checking, from 0 (certain) to 1. It exceeds 0.5 exactly if the status is `review`."""
    probability: NDArray[np.uint8] | None = None
    """The region's probability from 0 to 255, at the input's size, if requested."""
    parts: tuple[Any, ...] = ()
    """One dataclass for each vessel segment, fluid pocket or object."""
    masks: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    """The mask of each further class, by name. `mask` is the main structure."""
    class_contours: Mapping[str, tuple[NDArray[np.float64], ...]] = field(default_factory=dict)
    """The contours of each further class that has any, by name."""
    checks: Mapping[str, float] = field(default_factory=dict)
    """The value of each quality check, by name, as a ratio to its threshold."""
    predicted_dice: float | None = None
    """The Dice coefficient that the checks predict for `mask`, if the model has a calibration."""
