"""Reads reference labels: masks from images, and polygons from text or JSON."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError
from delineo.io.decoder_errors import translate_read_errors
from delineo.io.label_images import read_label_images
from delineo.io.tables.numerals import parse_number
from delineo.io.tables.reader import create_line_error, read_rows, read_text


def read_mask(path: Path, *, is_bright: bool = False) -> NDArray[np.bool_]:
    """The (rows, columns) mask in a binary label image. See `LabelImage.convert_to_mask`."""
    labels = list(islice(read_label_images(path), 2))
    if len(labels) > 1:
        raise InputError(f"Expected one mask, but {path.name} has several frames. Save each in a file of its own.")
    return labels[0].convert_to_mask(is_bright=is_bright)[0]


def read_polygon(path: Path) -> NDArray[np.float64]:
    """The one outline in a text or JSON file, as (points, 2) in (x, y) order, with the numbers as written."""
    polygons = read_polygons(path)
    if len(polygons) != 1:
        raise InputError(f"Expected one outline in {path.name}, but it has {len(polygons)}.")
    return polygons[0]


def read_polygons(path: Path) -> list[NDArray[np.float64]]:
    """Every outline in a file: rows of `x, y`, or JSON with a list of points, a list of those, or "contours"."""
    outlines = _read_json_outlines(path) if path.suffix.lower() == ".json" else [_read_table_outline(path)]
    return [_convert_to_polygon(points, path) for points in outlines]


def _read_json_outlines(path: Path) -> list:
    with translate_read_errors(path.name, problem="is not valid JSON"):
        content = json.loads(read_text(path))
    outlines = content.get("contours") if isinstance(content, dict) else content
    if not isinstance(outlines, list):
        raise InputError(f'Expected a list of [x, y] points or a "contours" list in {path.name}.')
    nested = all(isinstance(points, list) and points and isinstance(points[0], list) for points in outlines)
    return outlines if nested else [outlines]


def _read_table_outline(path: Path) -> list[list[float | None]]:
    points: list[list[float | None]] = []
    columns = None
    for line, cells in read_rows(path, delimiters="\t;,| "):
        names = [cell.lower() for cell in cells]
        if not points and "x" in names and "y" in names:
            columns = names.index("x"), names.index("y")
            continue
        fields = [cells[column] for column in columns if column < len(cells)] if columns else filter(None, cells)
        point = [parse_number(field) for field in fields]
        if len(point) == 2 and None not in point:
            points.append(point)
        elif points or any(value is not None for value in point):
            raise create_line_error(path, line, f"expected two numbers, x and y, but found {', '.join(cells)!r}.")
    return points


def _convert_to_polygon(points: list, path: Path) -> NDArray[np.float64]:
    with translate_read_errors(f"An outline in {path.name}", problem="is not a list of [x, y] numbers", quote=False):
        polygon = np.array(points, dtype=np.float64)
    if polygon.ndim != 2 or polygon.shape[1] != 2 or len(polygon) < 3 or not np.isfinite(polygon).all():
        raise InputError(f"Expected an outline of three or more finite (x, y) points in {path.name}.")
    return polygon
