"""Quality checks, which decide whether a result needs review."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class QualityCheck(NamedTuple):
    """A reason for review, which applies when `threshold_ratio` exceeds 1. Smaller ratios still rank results."""

    name: str
    threshold_ratio: float
    reason: str
    applies_to_annotation: bool = False
    """Whether the check concerns the pixel size or the file, which a person's outline does not correct."""


def check_plausible_size(quantity: str, value_mm: float | None, limits_mm: tuple[float, float]) -> QualityCheck:
    """Fail if a length `value_mm` lies outside `limits_mm`. The check is named after `quantity`."""
    low, high = limits_mm
    is_plausible = not value_mm or low <= value_mm <= high
    value = np.format_float_positional(value_mm or 0, 3, fractional=False, trim="-")
    reason = f"The {quantity} of {value} mm is implausible ({low:g} to {high:g}): check the pixel size."
    return QualityCheck(f"{quantity.replace(' ', '_')}_plausibility", 0 if is_plausible else 3, reason, True)


def select_worst_checks(checks: Iterable[QualityCheck]) -> list[QualityCheck]:
    """For each name, the check with the highest ratio."""
    return list({check.name: check for check in sorted(checks, key=lambda check: check.threshold_ratio)}.values())
