"""Reads the text files and Excel workbooks that users supply, and splits their tables into cells."""

import csv
import io
import re
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from delineo.core.errors import InputError
from delineo.io.decoder_errors import translate_read_errors
from delineo.io.limits import validate_table_size

_MISSING_VALUES = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}


class Row(NamedTuple):
    """A table's row, with the line number at which an editor shows it."""

    line: int
    cells: list[str]

    def get_cell(self, index: int) -> str:
        """A cell's text without a spreadsheet's escape (an apostrophe or ="…"), or "" for a missing value."""
        text = re.sub(r"""^="(.*)"$|^'""", r"\1", self.cells[index]) if index < len(self.cells) else ""
        return "" if text.casefold() in _MISSING_VALUES else text


def read_text(path: Path) -> str:
    """The content of a UTF-8 file."""
    with translate_read_errors(path.name, problem='is not UTF-8 text. Save it as "CSV UTF-8" or .xlsx', quote=False):
        validate_table_size(path.name, path.stat().st_size)
        return path.read_text(encoding="utf-8-sig")


def read_rows(path: Path, *, delimiters: str = "\t;,|") -> list[Row]:
    """The non-empty rows of a text table or of a workbook's first sheet with two columns, without padding.

    The delimiter is the first of `delimiters` that splits over half as many rows as any other does. Semicolons
    precede commas, because a table that has both uses the comma as its decimal separator.
    """
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook_rows(path)
    text = read_text(path)
    with translate_read_errors(path.name, problem="is not a well-formed table"):
        tables = {delimiter: _split_text(text, delimiter) for delimiter in delimiters}
    counts = {delimiter: sum(len(row.cells) > 1 for row in rows) for delimiter, rows in tables.items()}
    return tables[next((delimiter for delimiter in delimiters if 2 * counts[delimiter] > max(counts.values())), ",")]


def create_line_error(path: Path, line: int, problem: str) -> InputError:
    """An error that names the file and the line of `problem`."""
    return InputError(f"{path.name}, line {line}: {problem}")


def _split_text(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [row for row in rows if any(row.cells) and not re.match(r"# |sep=|```", row.cells[0])]


def _read_workbook_rows(path: Path) -> list[Row]:
    from openpyxl import load_workbook

    with translate_read_errors(path.name, problem="is not a readable .xlsx workbook"):
        with ZipFile(path) as archive:
            validate_table_size(path.name, sum(member.file_size for member in archive.infolist()))
        with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # Some programs store a wrong extent, which would drop cells.
                rows = [
                    Row(line, ["" if value is None else str(value).strip() for value in values])
                    for line, values in enumerate(sheet.values, 1)
                    if any(value is not None for value in values)
                ]
                if sheet.sheet_state == "visible" and any(sum(map(bool, row.cells)) > 1 for row in rows):
                    return rows
    return []
