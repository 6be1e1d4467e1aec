"""Column labels and rounded values for display. The CSV tables keep six significant digits."""

import math

import numpy as np

_UNIT_SYMBOLS = {
    **{unit: unit for unit in ("mm", "px", "weeks", "rad")},
    "mm2": "mm²",
    "px2": "px²",
    "um": "µm",
    "dd": "disc diameters",
    "percent": "%",
    "deg": "°",
    "degrees": "°",
}
_FIXED_DECIMALS = {"px": 1, "px2": 0, "weeks": 1, "percent": 1, "centile": 1, "deg": 1, "degrees": 1}
_SIGNIFICANT_DIGITS = 3
_MAX_DECIMALS = 6


def format_column_label(column: str) -> str:
    """Convert a column name to a label: `area_mm2` gives `area (mm²)`."""
    name, _, unit = column.rpartition("_")
    label = f"{name} ({_UNIT_SYMBOLS[unit]})" if name and unit in _UNIT_SYMBOLS else column
    return label.replace("_", " ")


def format_measurement(column: str, value: object) -> str:
    """Round `value` to the precision of the unit that ends `column`. None and NaN give an empty string.

    Pixels, weeks, degrees and percentages get a fixed number of decimals. Other values get three significant digits
    and at least one decimal, and unitless ratios below 10 get at least three decimals.
    """
    if not isinstance(value, float | np.floating):
        return "" if value is None else str(value)
    if not math.isfinite(number := float(value)):
        return ""
    unit = column.rpartition("_")[2]
    min_decimals = 3 if unit not in _UNIT_SYMBOLS and abs(number) < 10 else 1
    decimals = _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(abs(number) or 1))
    return f"{number:z.{_FIXED_DECIMALS.get(unit, min(max(decimals, min_decimals), _MAX_DECIMALS))}f}"
