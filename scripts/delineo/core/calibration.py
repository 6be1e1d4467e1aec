"""What `delineo study doubt` fits to one model's weights. It is stored in the model's recipe."""

from typing import Annotated

from msgspec import Meta, Struct


class Calibration(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """logit(1 − predicted Dice) = `intercept` + Σ coefficient · (feature − centre), over the checks in `terms`."""

    intercept: float
    terms: dict[str, tuple[float, float]]
    """Maps a check's name to its (coefficient, centre). `delineo.quality.calibration` defines the feature."""
    min_dice: Annotated[float, Meta(ge=0, lt=1)]
    """A lower predicted Dice gives the status `review`."""
    threshold_scales: dict[str, Annotated[float, Meta(gt=0)]] = {}
    """Maps a check's name to the factor by which its threshold is multiplied."""
