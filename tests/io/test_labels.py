import json

import numpy as np
import pytest
from PIL import Image

from delineo.core.errors import InputError
from delineo.io.label_images import read_label_images
from delineo.io.labels import read_mask, read_polygon, read_polygons

MASK = np.pad(np.ones((9, 12), bool), ((3, 8), (5, 7)))
DISTANCE = np.hypot(*(np.indices((100, 100)) - 50))
POINTS = [[1.5, 2], [30, 4], [5, 60.25]]


@pytest.mark.parametrize(
    ("background", "foreground", "name"),
    [
        ([0], [1], "a.png"),
        ([3], [253], "a.gif"),
        ([0], [255], "a.jpg"),
        ([0, 0, 0], [0, 0, 128], "a.png"),
        ([68, 1, 84], [253, 231, 37], "a.png"),
        ([255, 255, 255], [255, 0, 0], "a.png"),
        ([0, 0, 0, 0], [0, 0, 0, 255], "a.png"),
        ([255, 255, 255, 0], [255, 0, 0, 128], "a.png"),
    ],
)
def test_masks(tmp_path, background, foreground, name):
    Image.fromarray(np.where(MASK[..., None], foreground, background).astype(np.uint8).squeeze()).save(tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name), MASK, strict=True)


@pytest.mark.parametrize(("maximum", "name"), [(0, "a.png"), (6, "a.jpg")])
def test_a_blank_label_is_empty(tmp_path, maximum, name):
    Image.fromarray(np.random.default_rng(0).integers(0, maximum + 1, (20, 20), np.uint8)).save(tmp_path / name)
    assert not read_mask(tmp_path / name).any()


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_an_antialiased_edge_is_no_class(tmp_path, name):
    coverage = np.clip((30 - DISTANCE) / 3 + 0.5, 0, 1)
    Image.fromarray((255 * coverage).astype(np.uint8)).save(tmp_path / name)
    assert read_mask(tmp_path / name).sum() == pytest.approx(np.pi * 30**2, rel=0.01)


@pytest.mark.parametrize(
    ("values", "name", "listed", "inner_value"),
    [
        (np.uint8([0, 1, 3]), "a.png", "0, 1, 3", 3),
        (np.uint8([0, 127, 255]), "a.png", "0, 127, 255", 255),
        (np.uint8([255, 128, 0]), "a.bmp", "0, 128, 255", 0),
        (np.uint8([0, 128, 255]), "a.jpg", "0, 128, 255", 255),
        (np.uint8([255, 255, 0]), "a.png", "0, 255", 0),
        (np.uint16([0, 300, 1000]), "a.png", "0, 300, 1000", 1000),
        (np.uint8([[0, 0, 0], [255, 0, 0], [0, 0, 255]]), "a.png", "#000000, #0000ff, #ff0000", "#0000ff"),
    ],
)
def test_an_ambiguous_label_needs_its_values_mapped(tmp_path, values, name, listed, inner_value):
    Image.fromarray(values[(DISTANCE < 35).astype(int) + (DISTANCE < 18)]).save(tmp_path / name, quality=95)
    with pytest.raises(InputError, match=f"values {listed},"):
        read_mask(tmp_path / name)
    (label,) = read_label_images(tmp_path / name)
    np.testing.assert_array_equal(label.select_values(inner_value), DISTANCE < 18)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "1.5 , 2\r\n30 , 4\r\n5 , 60.25\r\n"),
        ("a.txt", "1.5   2\n30 4\n\n 5 60.25"),
        ("a.csv", "\ufeffOutline\nn;Y;X\n1;2;1,5\n2;4;30\n3;60,25;5\n"),
        ("a.json", json.dumps(POINTS)),
        ("a.json", json.dumps({"contours": [POINTS]})),
    ],
)
def test_polygons(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_polygon(tmp_path / name).tolist() == POINTS


@pytest.mark.parametrize("count", [0, 2])
def test_several_polygons(tmp_path, count):
    (tmp_path / "a.json").write_text(json.dumps({"contours": [POINTS] * count}))
    assert len(read_polygons(tmp_path / "a.json")) == count
    with pytest.raises(InputError, match=f"has {count}"):
        read_polygon(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "1,2\n3,x\n5,6", "line 2"),
        ("a.csv", "1,2", "three"),
        ("a.json", "[[1,", "JSON"),
        ("a.json", "{}", "list"),
    ],
)
def test_bad_polygons(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_polygon(tmp_path / name)
