import csv
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from delineo.core.errors import DelineoError
from delineo.io.atomic import create_atomic_path, write_atomically
from delineo.io.masks import encode_png
from delineo.io.tables.writer import write_table


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "new" / ("x" * 127 + "𝔵" * 32)
    write_atomically(path, b"old")
    with pytest.raises(KeyboardInterrupt), create_atomic_path(path) as temporary_path:
        temporary_path.write_bytes(b"half")
        raise KeyboardInterrupt
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]
    temporary_path.write_bytes(b"left by a kill")
    write_atomically(path, b"new")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"new"]


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    cells = [
        *[
            ("=1+1.png", "'=1+1.png"),
            ("-a.png", "'-a.png"),
            (" @a", "' @a"),
            ('ü,"', 'ü,"'),
            ("\x1b[2J\n", r"\x1b[2J\x0a"),
        ],
        *[(-1.23456789, "-1.23457"), (np.float32(0.1), "0.1"), (1234567.8, "1234568"), (-3, "-3")],
        *[(None, ""), (float("nan"), "")],
    ]
    write_table(tmp_path / "a.csv", ["value", "absent"], ({"value": value} for value, _ in cells))
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["value", "absent"], *([text, ""] for _, text in cells)]


def test_png_round_trip(scan):
    for pixels, expected in [(scan > 99, (scan > 99) * 255), (scan, scan)]:
        image = Image.open(io.BytesIO(encode_png(pixels)))
        assert image.mode == "L"
        np.testing.assert_array_equal(image, expected)


def test_a_locked_file_is_reported_and_unchanged(tmp_path, monkeypatch):
    def raise_sharing_violation(*_):
        raise PermissionError(13, "Access is denied")

    write_atomically(tmp_path / "results.csv", b"old")
    monkeypatch.setattr(Path, "replace", raise_sharing_violation)
    with pytest.raises(DelineoError, match=r"results\.csv cannot be replaced"):
        write_table(tmp_path / "results.csv", ["value"], [])
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
