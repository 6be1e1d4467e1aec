"""Pixel sizes from the user: one for all images, or a table with a row for each image."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from delineo.core.errors import InputError
from delineo.core.frame import PixelSize
from delineo.io.tables.columns import find_columns, get_unit_factor, split_headings
from delineo.io.tables.name_matching import compute_match_score, compute_stem_key
from delineo.io.tables.numerals import parse_length, parse_number, parse_weeks
from delineo.io.tables.reader import Row, create_line_error, read_rows

_ACCEPTED_HEADINGS = "filename, pixel_size_mm, pixel_size_y_mm, gestational_age_weeks and gestational_age_days"
_PATH_HINT = "Give each image one row, with its path below the input directory."
_MAX_WEEKS = 45
_MAX_PIXEL_SIZE_MM = 10


def parse_pixel_size(text: str) -> PixelSize:
    """Millimetres per pixel from "0.1", or from "0.1,0.2" for a pixel's width and height."""
    if match := re.fullmatch(r"(\d+),(\d+)", text.strip()):
        raise InputError(
            f"The pixel size {text!r} could be one number or two. "
            f"Write {match[1]}.{match[2]} for one, or X,Y with decimal points for two."
        )
    sides = [parse_number(side) or 0.0 for side in text.split(",")]
    if len(sides) > 2 or min(sides) <= 0:
        raise InputError(f"Expected a positive pixel size in mm, such as 0.1 or 0.1,0.2 for X,Y, but got {text!r}.")
    return PixelSize(sides[0], sides[-1], is_scalar=len(sides) == 1)


class _Entry(NamedTuple):
    name: str
    line: int
    size: PixelSize | None
    weeks: float | None


class PixelSizeTable:
    """Finds an image's row by its POSIX path below the input directory, else by its name, else by its stem."""

    def __init__(self, path: Path, entries: Iterable[_Entry], image_names: Iterable[str] = ()) -> None:
        self._path = path
        self._entries_by_stem: dict[str, list[_Entry]] = defaultdict(list)
        for entry in entries:
            self._entries_by_stem[compute_stem_key(entry.name)].append(entry)
        self._matches_by_line: dict[int, dict[str, str]] = defaultdict(dict)  # One image name for each directory.
        for name in image_names:
            for entry in self._find_best_matches(name):
                self._matches_by_line[entry.line].setdefault(name.rpartition("/")[0], name)

    def get_pixel_size(self, name: str) -> PixelSize | None:
        """The image's pixel size, if a row gives it. Raises `InputError` if the row is ambiguous."""
        return self._find_entry(name).size

    def get_gestational_age(self, name: str) -> float | None:
        """The gestational age at the scan in weeks, if the image's row gives it."""
        return self._find_entry(name).weeks

    def _find_entry(self, name: str) -> _Entry:
        first, *others = self._find_best_matches(name) or [_Entry(name, 0, None, None)]
        for other in others:
            _validate_agreement(self._path, first, other, name)
        matches = self._matches_by_line.get(first.line, {})
        if len(matches) > 1 and first.name.rpartition("/")[0] != name.rpartition("/")[0]:
            names = " and ".join(map(repr, islice(matches.values(), 2)))
            raise create_line_error(self._path, first.line, f"this row matches both {names}. {_PATH_HINT}")
        return first

    def _find_best_matches(self, name: str) -> list[_Entry]:
        entries = self._entries_by_stem.get(compute_stem_key(name), [])
        scores = [compute_match_score(entry.name, name) or () for entry in entries]
        best_score = max(scores, default=())
        return [entry for entry, score in zip(entries, scores, strict=True) if score and score == best_score]


def read_pixel_sizes(path: Path, image_names: Iterable[str] = ()) -> PixelSizeTable:
    """Read a table of file names and millimetres per pixel, with optional columns for pixel height and age.

    With all `image_names`, the table refuses to apply one row to equal names in different directories.
    Raises `InputError`, with the line, for an ambiguous column, an invalid value and contradictory rows.
    """
    heading, rows = split_headings(read_rows(path))
    headings = heading.cells if heading else [""] * max((len(row.cells) for row in rows), default=1)
    try:
        columns = find_columns(headings, rows) if rows else {}
    except ValueError as error:
        actual = f"The headings are {', '.join(map(repr, headings))}" if heading else "The table has no headings"
        problem = f"{error}. {actual}. Accepted are {_ACCEPTED_HEADINGS}."
        raise create_line_error(path, (heading or rows[0]).line, problem) from None
    x_factor = get_unit_factor(headings[columns.get("x", 0)])
    factors = {"x": x_factor, "y": get_unit_factor(headings[columns.get("y", 0)], x_factor)}
    entries: dict[str, _Entry] = {}
    for row in rows:
        try:
            if any(row.cells[len(headings) :]):
                raise ValueError("the row has more cells than there are headings. Write decimals with a point.")
            entry = _parse_row(row, columns, factors)
        except ValueError as error:
            raise create_line_error(path, row.line, str(error)) from None
        if entry.name and (entry.size or entry.weeks):
            _validate_agreement(path, entries.setdefault(entry.name, entry), entry, entry.name)
    if not entries:
        raise InputError(f"{path.name} has no row with a file name and then a pixel size in mm.")
    return PixelSizeTable(path, entries.values(), image_names)


def _parse_row(row: Row, columns: dict[str, int], factors: dict[str, float]) -> _Entry:
    cells = defaultdict(str, {role: row.get_cell(index) for role, index in columns.items()})
    x, y = (_parse_side(cells[axis], factors[axis]) for axis in "xy")
    if y and not x:
        raise ValueError("the row gives a pixel's height but not its width.")
    size = PixelSize(x, y or x, "table", is_scalar=not y) if x else None
    name = cells["name"].replace("\\", "/").removeprefix("./")
    return _Entry(name, row.line, size, _parse_age(cells["weeks"], cells["days"]))


def _parse_side(text: str, mm_per_unit: float) -> float | None:
    side_mm = parse_length(text, mm_per_unit)
    if text and not 0 < (side_mm or 0) <= _MAX_PIXEL_SIZE_MM:
        raise ValueError(f"expected a pixel size above 0 and up to {_MAX_PIXEL_SIZE_MM} mm, but got {text!r}.")
    return side_mm


def _parse_age(weeks_text: str, days_text: str) -> float | None:
    """Weeks, from either cell, from whole weeks and 0 to 6 days, or from two totals that agree."""
    weeks, days = parse_weeks(weeks_text or "0"), parse_number(days_text or "0")
    if weeks is not None and days is not None:
        if not (weeks or days):
            return None
        if not days or (days < 7 and weeks.is_integer()):
            weeks += days / 7
        else:
            weeks = days / 7 if not weeks or abs(weeks - days / 7) < 1 else 0
        if 1 <= weeks <= _MAX_WEEKS:
            return weeks
    actual = " and ".join(repr(text) for text in (weeks_text, days_text) if text)
    raise ValueError(f"expected an age such as 20.4 or 20+3 weeks, or days if the heading says so, but got {actual}.")


def _validate_agreement(path: Path, first: _Entry, second: _Entry, name: str) -> None:
    if (first.size, first.weeks) != (second.size, second.weeks):
        problem = f"this row and line {first.line} both match {name!r}, with different values."
        raise create_line_error(path, second.line, f"{problem} {_PATH_HINT}")
