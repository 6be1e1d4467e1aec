"""The report: one offline HTML page that embeds every row as JSON and renders one page of rows at a time."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from delineo.io.atomic import create_atomic_path
from delineo.report.colours import assign_legend_colours
from delineo.report.formatting import format_column_label, format_measurement

_ROW_FIELDS = ("image", "frame", "status", "message", "stem", "doubt", "decision", "reviewer", "decided_at")


def write_page(
    path: Path,
    rows: Iterable[Mapping[str, Any]],
    *,
    columns: Sequence[str],
    settings: Mapping[str, Any],
    pictures: tuple[str, str],
    classes: Sequence[str] = (),
    table: str = "results.csv",
) -> None:
    """Stream `rows` of the results table, with their measurement `columns`, into the page at `path`.

    `pictures` are the path patterns of a preview and of its overlay, with `{}` for a row's stem. They and `table` are
    relative to the page. `classes` are the legend's entries, with the main class first.
    """
    header = {
        "fields": _ROW_FIELDS,
        "labels": [format_column_label(column) for column in columns],
        "settings": settings,
        "pictures": pictures,
        "legend": list(assign_legend_colours(classes).items()),
        "table": table,
    }
    html, css, script = (files(__package__).joinpath(f"page.{suffix}").read_bytes() for suffix in ("html", "css", "js"))
    prefix, suffix = html.replace(b"@STYLE@", css).replace(b"@SCRIPT@", script).split(b"@DATA@")
    with create_atomic_path(path) as temporary, temporary.open("wb") as page:
        page.write(prefix + b"[" + _encode_script_json(header))
        for row in rows:
            values = [format_measurement(column, row.get(column)) for column in columns]
            page.write(b",\n" + _encode_script_json([values, *map(row.get, _ROW_FIELDS)]))
        page.write(b"]" + suffix)


def _encode_script_json(value: Any) -> bytes:
    """Encode JSON with `<` escaped, so that it cannot close the enclosing script element."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")
