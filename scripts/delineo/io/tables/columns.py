"""Finds a table's headings, and the role of each column of a pixel-size table."""

import re
from collections import defaultdict
from itertools import zip_longest

from delineo.io.names import has_image_suffix
from delineo.io.tables.numerals import MM_PER_UNIT, parse_length, parse_unit_factor, parse_weeks
from delineo.io.tables.reader import Row

_UNIT = "|".join(MM_PER_UNIT)
_PIXEL = "px|pix|pixels?|voxel"
_X, _Y = "d?x|width|horizontal|lateral|col|column", "d?y|height|vertical|axial|row"
_SCALE = "spacing|res|resolution|scale|calibration|pitch|mpp"
_SIZE_WORD = rf"{_UNIT}|{_PIXEL}|{_X}|{_Y}|{_SCALE}|sizes?|pixel(?:size|spacing)|physical|delta|image|per|of|in(?= \w)"
_NAME = re.compile(r"(?:image |img |scan )?(?:file ?(?:name|path)?|name|path)|image|img|scan")
_SIZE = re.compile(rf"\b(?:(?:{_PIXEL}) ?(?:size|spacing|width|height|{_UNIT})|(?:{_UNIT}) (?:per )?(?:{_PIXEL}))s?\b")
_OTHER_QUANTITY = re.compile(
    rf"\b(?:(?:{_PIXEL}) per|dpi|ppi|inch|inches|in$|in per|circumference|hc|bpd|ofd|thickness|slice|id|kg|area)\b"
)
_AGE = re.compile(r"\b(?:ga|gest(?:ation(?:al)?)? ?age|gestation)\b")
_WEEKS, _DAYS = "weeks?|wks?|w", "days?|d"


def normalise_heading(heading: str) -> str:
    """A heading as lower-case words: `PixelSize_(mm/px)` gives `pixel size mm per px`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).replace("/", " per ")
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def split_headings(rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """The heading row, merged with a row of units or axes below it, and the data rows. Titles are dropped."""
    data_lines = {row.line for row in rows if _is_data_row(row)}
    if not data_lines:
        return None, []
    first_line, last_line = min(data_lines), max(data_lines)
    candidates = [row for row in rows if row.line not in data_lines and row.line < last_line and len(row.cells) > 1]
    scores = {row.line: sum(bool(_classify_heading(cell)) for cell in row.cells) for row in candidates}
    candidates = [row for row in candidates if scores[row.line] or row.line < first_line]
    if not candidates:
        return None, [row for row in rows if row.line >= first_line]
    heading = max(candidates, key=lambda row: (not _is_unit_row(row), scores[row.line], sum(map(bool, row.cells))))
    # Concatenated tables repeat their headings.
    data_rows = [row for row in rows if row.line > heading.line and row.cells != heading.cells]
    if _is_unit_row(data_rows[0]):
        pairs = zip_longest(heading.cells, data_rows.pop(0).cells, fillvalue="")
        heading = Row(heading.line, [f"{title} {unit}".strip() for title, unit in pairs])
    return heading, data_rows


def find_name_column(headings: list[str], rows: list[Row]) -> int:
    """The index of the first column that is headed as a name, else that holds file names, else that has a heading."""
    return min(
        range(len(headings)),
        key=lambda index: (
            _classify_heading(headings[index]) != "name",
            not any(has_image_suffix(row.get_cell(index)) for row in rows[:100]),
            not headings[index] and any(headings),
        ),
    )


def find_columns(headings: list[str], rows: list[Row]) -> dict[str, int]:
    """The column index of each role: name, x, y, weeks and days. Raises `ValueError` for an ambiguous table."""
    name_index = find_name_column(headings, rows)
    indices = defaultdict(list)
    for index, heading in enumerate(headings):
        if any(row.get_cell(index) for row in rows):
            indices[_classify_heading(heading)].append(index)
    if name_index in (*indices["x"], *indices["y"]):
        raise ValueError("there is no column of file names")
    # A bare "weeks" or "days" may count anything, unless the other part of an age accompanies it.
    indices["weeks"] = indices["weeks"] or (indices["bare weeks"] if indices["days"] or indices["bare days"] else [])
    indices["days"] = indices["days"] or (indices["bare days"] if indices["weeks"] else [])
    for role in ("x", "y", "weeks", "days"):
        if len(indices[role]) > 1:
            raise ValueError(
                f"the columns {' and '.join(repr(headings[i]) for i in indices[role])} give the same value"
            )
    columns = {"name": name_index} | {role: indices[role][0] for role in ("x", "y", "weeks", "days") if indices[role]}

    numeric_values = {
        index: [value for row in rows if (value := parse_length(row.get_cell(index), get_unit_factor(headings[index])))]
        for index in indices[""]
        if index != name_index
    }
    numeric_values = {index: values for index, values in numeric_values.items() if values}
    for index, values in numeric_values.items():
        words = normalise_heading(headings[index])
        may_be_size = min(values) > 0 and max(values) < 1 and not _OTHER_QUANTITY.search(words)
        if "x" not in columns and len(numeric_values) == 1 and index == name_index + 1 and may_be_size:
            columns["x"] = index
        elif "y" not in columns and may_be_size and (not words or _has_word(words, f"{_SIZE_WORD}|d?z|depth|höhe")):
            raise ValueError(f"column {index + 1} may be a pixel size, but its heading is not recognised")
        elif "days" not in columns and index == columns.get("weeks", -2) + 1 and set(values) <= set(range(7)):
            raise ValueError(f"column {index + 1} may be the days of an age: head it days, or move it")
    if "x" not in columns and ("y" in columns or columns.keys() == {"name"} or name_index + 1 in numeric_values):
        raise ValueError("no column clearly gives millimetres per pixel")
    return columns


def get_unit_factor(heading: str, default: float = 1.0) -> float:
    """Millimetres per unit of the column with this heading."""
    return parse_unit_factor(normalise_heading(heading)) or default


def _classify_heading(heading: str) -> str:
    words = normalise_heading(heading)
    if _NAME.fullmatch(words):
        return "name"
    if _AGE.search(words):
        return "days" if _has_word(words, _DAYS) and not _has_word(words, _WEEKS) else "weeks"
    if match := re.fullmatch(rf"(?:plus |and )?(?:({_WEEKS})|{_DAYS})", words):
        return "bare weeks" if match[1] else "bare days"
    is_size = _SIZE.search(words) or (_has_word(words, f"{_SCALE}|d?[xy]") and _has_only_words(words, _SIZE_WORD))
    if not is_size or _OTHER_QUANTITY.search(words) or _has_word(words, "d?z"):
        return ""
    return "y" if _has_word(words, _Y) else "x"


def _is_data_row(row: Row) -> bool:
    cells = [row.get_cell(index) for index in range(1, len(row.cells))]
    is_value = (has_image_suffix(cell) or parse_length(cell) is not None or parse_weeks(cell) for cell in cells)
    return any(is_value) or (bool(cells) and has_image_suffix(row.cells[0]))


def _is_unit_row(row: Row) -> bool:
    words = normalise_heading(" ".join(row.cells))
    return _has_only_words(words, f"{_UNIT}|{_PIXEL}|{_X}|{_Y}|{_WEEKS}|{_DAYS}|per|dpi|in|inch|inches|text")


def _has_word(words: str, pattern: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", words))


def _has_only_words(words: str, pattern: str) -> bool:
    return not re.sub(rf"\b(?:{pattern})\b", "", words).strip()
