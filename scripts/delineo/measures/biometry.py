"""Fetal head biometry. Outside its range a formula gives `None`, never an extrapolation."""

from __future__ import annotations

import math

_HADLOCK_RANGE_MM = (68.0, 360.0)
_INTERGROWTH_RANGE_WEEKS = (14.0, 40.0)


def compute_ellipse_circumference(a: float, b: float) -> float:
    """The circumference of an ellipse with semi-axes `a` and `b`, by Ramanujan's second approximation."""
    if a + b == 0:
        return 0.0
    h = ((a - b) / (a + b)) ** 2
    return float(math.pi * (a + b) * (1 + 3 * h / (10 + math.sqrt(4 - 3 * h))))


def compute_hadlock_age(hc_mm: float) -> float | None:
    """Gestational age in weeks from a head circumference of 68 to 360 mm (Hadlock et al. 1984)."""
    if not _HADLOCK_RANGE_MM[0] <= hc_mm <= _HADLOCK_RANGE_MM[1]:
        return None
    cm = hc_mm / 10
    return 8.96 + 0.540 * cm + 0.0003 * cm**3


def compute_intergrowth_age(hc_mm: float) -> float | None:
    """Gestational age from `hc_mm`, or None outside 14 to 40 weeks (Papageorghiou et al. 2016)."""
    if not 1 <= hc_mm <= 1000:  # Outside this range the formula is not monotonic, or overflows.
        return None
    weeks = math.exp(0.05970 * math.log(hc_mm) ** 2 + 6.409e-9 * hc_mm**3 + 3.3258) / 7
    return weeks if _INTERGROWTH_RANGE_WEEKS[0] <= weeks <= _INTERGROWTH_RANGE_WEEKS[1] else None


def compute_head_centile(hc_mm: float, weeks: float) -> float | None:
    """The centile, 0 to 100, of a head circumference at 14 to 40 weeks (Papageorghiou et al. 2014).

    `weeks` must be independent of `hc_mm`: an age derived from the same circumference makes the centile circular.
    """
    if not (_INTERGROWTH_RANGE_WEEKS[0] <= weeks <= _INTERGROWTH_RANGE_WEEKS[1] and 0 < hc_mm < math.inf):
        return None
    log_weeks = math.log(weeks)
    mean = -28.2849 + weeks**2 * (1.69267 - 0.397485 * log_weeks)
    deviation = 1.98735 + weeks**3 * (0.0136772 - 0.00726264 * log_weeks + 0.000976253 * log_weeks**2)
    return 50 * math.erfc((mean - hc_mm) / (deviation * math.sqrt(2)))
