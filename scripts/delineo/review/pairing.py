"""Pairs a column of `results.csv` with a user's table of manual measurements."""

import csv
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from delineo.core.errors import InputError, validate_choice
from delineo.io.tables.columns import find_name_column, normalise_heading, split_headings
from delineo.io.tables.name_matching import compute_match_score, compute_stem_key
from delineo.io.tables.numerals import MM_PER_UNIT, parse_length, parse_number, parse_unit_factor, parse_weeks
from delineo.io.tables.reader import create_line_error, read_rows
from delineo.runs.layout import RESULTS

_UNIT_SUFFIX = re.compile(rf" (?:in )?({'|'.join(MM_PER_UNIT)}|px|pixels?) ?(2?)$")


class Pair(NamedTuple):
    image: str
    frame: str
    manual: float
    measured: float
    is_corrected: bool


class Pairing(NamedTuple):
    column: str
    table_column: str
    pairs: list[Pair]
    exclusions: dict[str, int]
    """The number of rows without a pair, by reason."""


class _Quantity(NamedTuple):
    """A heading, split into its name and its unit of length or area."""

    name: str
    unit: str = ""
    """One of mm and mm2, for any metric unit, px and px2; empty if there is none."""
    factor: float = 1.0
    """Converts a value to `unit`."""


def pair_measurements(
    results: Path, table: Path, column: str, table_column: str | None = None, *, automatic: bool = False
) -> Pairing:
    """Match the rows of `table` to the output directory `results` by file name and, if it has that column, frame.

    With `automatic`, corrected and rejected rows contribute their values from before the review.
    Raises `InputError`, with the line, for an invalid value and for an ambiguous or repeated name.
    """
    column, results_by_stem = _read_results(results, column)
    heading, rows = split_headings(read_rows(table))
    if not heading:
        raise InputError(f"{table.name} needs a row of headings, such as filename,{column}, and a row for each image.")
    name_index = find_name_column(heading.cells, rows)
    value_index = _find_value_column(heading.cells, column, table_column)
    frame_index = next((i for i, text in enumerate(heading.cells) if normalise_heading(text) == "frame"), None)
    factor = _compute_unit_factor(heading.cells[value_index], column)
    source_column = f"automatic_{column}" if automatic else column  # Absent until a decision is saved.

    pairs, exclusions, matched_lines = [], Counter[str](), dict[tuple[str, str], int]()
    for row in rows:
        name, text = row.get_cell(name_index), row.get_cell(value_index)
        frame = "" if frame_index is None else row.get_cell(frame_index)
        try:
            if any(row.cells[len(heading.cells) :]):
                raise ValueError("the row has more cells than there are headings. Write decimals with a point.")
            if not (name and text):
                exclusions["no name or value in the table"] += 1
            elif not (result := _find_result(results_by_stem.get(compute_stem_key(name), []), name, frame)):
                exclusions["not in the results"] += 1
            elif (line := matched_lines.setdefault((result["image"], result["frame"]), row.line)) != row.line:
                raise ValueError(f"this row and line {line} both match {result['image']!r}. Give each image one row.")
            elif (measured := parse_number(result.get(source_column, result[column]))) is None:
                exclusions[result["status"] if result["status"] in ("failed", "rejected") else f"no {column}"] += 1
            else:
                manual = _parse_value(text, column, factor, measured)
                is_corrected = not automatic and result.get("decision") == "corrected"
                pairs.append(Pair(result["image"], result["frame"], manual, measured, is_corrected))
        except ValueError as error:
            raise create_line_error(table, row.line, str(error)) from None
    exclusions["not in the table"] = sum(map(len, results_by_stem.values())) - len(matched_lines)
    return Pairing(column, heading.cells[value_index], pairs, dict(+exclusions))


def _read_results(results: Path, column: str) -> tuple[str, dict[str, list[dict[str, str]]]]:
    """The name of the results column that `column` spells, and the rows by the stem key of their image."""
    if not (path := results / RESULTS).is_file():
        raise InputError(f"RESULTS must be an output directory that contains {RESULTS}; got {results}.")
    rows_by_stem = defaultdict(list)
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file, restval="")
        columns = {normalise_heading(name): name for name in reader.fieldnames or ()}
        if not {"image", "frame", "status"} <= {*columns.values()}:
            raise InputError(f"{path} is not a results table: it lacks the columns image, frame and status.")
        validate_choice("column", column := columns.get(normalise_heading(column), column), columns.values())
        for row in reader:
            row["image"] = row["image"].removeprefix("'")
            if row["frame"]:  # The other rows report an error of a whole file.
                rows_by_stem[compute_stem_key(row["image"])].append(row)
    return column, rows_by_stem


def _parse_quantity(heading: str) -> _Quantity:
    words = normalise_heading(unicodedata.normalize("NFKC", heading))
    if not (match := _UNIT_SUFFIX.search(words)):
        return _Quantity(words)
    name, factor, exponent = words[: match.start()], parse_unit_factor(match[1]), match[2]
    return (
        _Quantity(name, f"mm{exponent}", factor ** int(exponent or 1)) if factor else _Quantity(name, f"px{exponent}")
    )


def _find_value_column(headings: Sequence[str], column: str, table_column: str | None) -> int:
    """The index of `table_column`, or else of the only heading that names the quantity of `column`."""
    if table_column:
        validate_choice("table column", table_column, headings)
        return headings.index(table_column)
    name, unit, _ = _parse_quantity(column)
    quantities = map(_parse_quantity, headings)
    indices = [index for index, quantity in enumerate(quantities) if quantity[:2] in ((name, unit), (name, ""))]
    if len(indices) != 1:
        raise InputError(
            f"Expected one column for {column} among the headings {', '.join(map(repr, headings))}; "
            f"got {len(indices)}. Name it with --table-column."
        )
    return indices[0]


def _compute_unit_factor(heading: str, column: str) -> float:
    """The factor that converts the values under `heading` to the unit of `column`."""
    source, target = _parse_quantity(heading), _parse_quantity(column)
    if source.unit not in ("", target.unit):
        raise InputError(f"The unit of the table's column {heading!r} cannot be converted to that of {column}.")
    return source.factor / target.factor if source.unit else 1.0


def _find_result(candidates: Sequence[dict[str, str]], name: str, frame: str) -> dict[str, str] | None:
    """The row whose image best matches `name`, at `frame` unless that is empty. Raises `ValueError` for a tie."""
    if frame:
        candidates = [row for row in candidates if parse_number(row["frame"]) == parse_number(frame)]
    scores = [compute_match_score(name, row["image"]) or () for row in candidates]
    best_score = max(scores, default=())
    matches = [row for row, score in zip(candidates, scores, strict=True) if score and score == best_score]
    if len(matches) > 1:
        first, second = matches[0]["image"], matches[1]["image"]
        if first == second:
            raise ValueError(f"{first!r} has several frames. Add a column named frame, counted from 0.")
        raise ValueError(f"{name!r} matches both {first!r} and {second!r}. Give its path below the input directory.")
    return matches[0] if matches else None


def _parse_value(text: str, column: str, factor: float, measured: float) -> float:
    """A manual value in the unit of `column`. `measured` only reveals a separator that groups thousands."""
    if column.endswith("_mm"):
        value = parse_length(text, factor)
    elif (value := parse_weeks(text) if column.endswith("_weeks") else parse_number(text)) is not None:
        value *= factor
    if value is None:
        raise ValueError(f"expected a number for {column}; got {text!r}.")
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text) and abs(1000 * value - measured) < measured / 2:
        raise ValueError(f"{text!r} may have a thousands separator, or another unit than {column}.")
    return value
