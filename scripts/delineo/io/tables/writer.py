"""Writes CSV tables that are safe to open in a spreadsheet or to print in a terminal."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from delineo.io.atomic import create_atomic_path

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_CONTROL_CHARACTER_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Stream `rows` into a UTF-8 table, atomically. Keys outside `columns` are omitted, and missing keys are empty."""
    with (
        create_atomic_path(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(format_cell, columns))
        writer.writerows([format_cell(row.get(column)) for column in columns] for row in rows)


def format_cell(value: object) -> str:
    """Format None and NaN as "", and floats to 6 significant digits.

    Text gets its control characters escaped, and an apostrophe in front if it could start a formula.
    """
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        # Large areas keep all their integer digits, instead of becoming 1.23457e+06.
        return "" if math.isnan(value) else format(value, ".0f" if 1e5 <= math.fabs(value) < 1e15 else ".6g")
    if isinstance(value, int | np.integer):
        return str(value)
    text = str(value).translate(_CONTROL_CHARACTER_ESCAPES)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text
