"""The colour of each class, shared by the overlays, the report's legend and the review page."""

from collections.abc import Iterable, Sequence
from itertools import cycle

MAIN_COLOUR = "#ffd21f"
_CONVENTIONAL_COLOURS = {"artery": "#ffd6e3", "vein": "#38b0ff"}  # A saturated red is invisible on a fundus.
_PALETTE = ("#2ee6d6", "#e879ff", "#9dff57", "#ffffff", "#ff9548", "#a8a8ff")


def assign_class_colours(further_classes: Iterable[str]) -> dict[str, str]:
    """Map each class after the main one to a CSS colour, in the model's class order."""
    palette = cycle(_PALETTE)
    return {name: _CONVENTIONAL_COLOURS.get(name) or next(palette) for name in further_classes}


def assign_legend_colours(class_names: Sequence[str]) -> dict[str, str]:
    """Map every class to its CSS colour. The first of `class_names` is the main class."""
    return dict.fromkeys(class_names[:1], MAIN_COLOUR) | assign_class_colours(class_names[1:])
