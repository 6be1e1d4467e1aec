import json
import math
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from delineo.cli import main
from delineo.core.errors import InputError
from delineo.runs.directory import OutputDirectory
from delineo.runs.folder import segment_folder


@pytest.fixture
def outline_directory(tmp_path):
    (tmp_path / "outlines").mkdir()
    return tmp_path / "outlines"


@pytest.fixture
def segment_heads(input_directory, output_directory):
    return lambda **options: segment_folder("fetal-head", input_directory, output_directory, **options)


def create_disc_image(radius, shape):
    return Image.fromarray(cv2.circle(np.zeros(shape, np.uint8), (200, 135), radius, 255, -1))


def test_contours_and_masks_are_measured_as_drawn(
    input_directory, output_directory, outline_directory, create_circle, get_head_pixels, read_table, segment_heads
):
    np.savetxt(outline_directory / "a.csv", create_circle(80), delimiter=",", fmt="%.3f")
    create_disc_image(60, get_head_pixels(1).shape).save(outline_directory / "b.png")
    arguments = input_directory, "--output", output_directory, "--outlines", outline_directory, "--reviewer", "=AB"
    assert main(["segment", "fetal-head", *map(str, arguments)]) == 0
    rows = read_table()
    assert [(row["decision"], row["reviewer"]) for row in rows] == [("corrected", "'=AB")] * 2
    assert [float(row["head_circumference_px"]) for row in rows] == pytest.approx([160 * math.pi, 120 * math.pi], 0.005)
    shutil.rmtree(outline_directory)
    assert (segment_heads().reused, read_table()) == (2, rows)


def test_an_outline_overrides_a_later_decision_only_when_it_changes(
    segment_heads, outline_directory, output_directory, create_circle, read_table
):
    (outline_directory / "a.json").write_text(json.dumps(create_circle(80).tolist()))
    segment_heads(outlines=outline_directory)
    with OutputDirectory(output_directory) as directory:
        directory.save_decision("a", "rejected", revision=1)
    assert segment_heads(outlines=outline_directory).rejected == 1
    (outline_directory / "a.json").write_text(json.dumps(create_circle(70).tolist()))
    segment_heads(outlines=outline_directory)
    assert float(read_table()[0]["bpd_px"]) == pytest.approx(140, 1e-3)


def test_in_a_copy_of_the_outputs_the_edited_file_counts(
    segment_heads, outline_directory, output_directory, create_circle, get_head_pixels, read_table
):
    segment_heads()
    for name in ("masks", "contours"):
        shutil.copytree(output_directory / name, outline_directory / name)
    create_disc_image(60, get_head_pixels(0).shape).save(outline_directory / "masks/a.png")
    segment_heads(outlines=outline_directory)
    rows = read_table()
    assert [row["decision"] for row in rows] == ["corrected", "accepted"]
    assert float(rows[0]["bpd_px"]) == pytest.approx(120, 0.01)
    (outline_directory / "contours/b.json").write_text(json.dumps(create_circle(70).tolist()))
    create_disc_image(60, get_head_pixels(1).shape).save(outline_directory / "masks/b.png")
    with pytest.raises(InputError, match="Two outline files"):
        segment_heads(outlines=outline_directory)


def test_outlines_apply_to_single_frames_and_as_a_stack(
    segment_heads, input_directory, outline_directory, save_phantom, create_circle, get_head_pixels, read_table
):
    for name in "xy":
        save_phantom(input_directory / f"{name}.tif", 0, 0)
    (outline_directory / "x_frame0001.json").write_text(json.dumps(create_circle(70).tolist()))
    first_page, second_page = (create_disc_image(radius, get_head_pixels(0).shape) for radius in (50, 60))
    first_page.save(outline_directory / "y.tif", save_all=True, append_images=[second_page])
    segment_heads(outlines=outline_directory)
    rows = read_table()[2:]
    assert [row["decision"] for row in rows] == ["automatic", *["corrected"] * 3]
    assert [float(row["bpd_px"]) for row in rows[1:]] == pytest.approx([140, 100, 120], 0.01)


def test_outlines_apply_after_inputs_were_deleted(
    segment_heads, input_directory, outline_directory, create_circle, read_table
):
    segment_heads()
    (input_directory / "a.png").unlink()
    for name in "ab":
        (outline_directory / f"{name}.json").write_text(json.dumps(create_circle(70).tolist()))
    segment_heads(outlines=outline_directory)
    assert [float(row["bpd_px"]) for row in read_table()] == pytest.approx([140, 140], 1e-3)


def test_masks_inside_the_input_directory_are_not_inputs(segment_heads, input_directory, get_head_pixels, read_table):
    (input_directory / "drawn").mkdir()
    create_disc_image(60, get_head_pixels(0).shape).save(input_directory / "drawn/a.png")
    segment_heads(outlines=input_directory / "drawn")
    assert [(row["image"], row["decision"]) for row in read_table()] == [("a.png", "corrected"), ("b.png", "automatic")]


def test_contours_may_lie_beside_their_images(segment_heads, input_directory, create_circle, read_table):
    (input_directory / "a.json").write_text(json.dumps(create_circle(70).tolist()))
    segment_heads(outlines=input_directory)
    assert [row["decision"] for row in read_table()] == ["corrected", "automatic"]


@pytest.mark.parametrize("subdirectory", [".", "masks"])
def test_the_outputs_themselves_are_refused_as_outlines(subdirectory, segment_heads, output_directory):
    with pytest.raises(InputError, match="where this run writes"):
        segment_heads(outlines=output_directory / subdirectory)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ('{"contours": [[[1, 1], [9, 1], [9, 9]]], "width": 20}', "for an image of 20×"),
        ('{"contours": [], "class_contours": {"cup": []}}', "cup"),
        ('{"contours": [], "class_contours": [1]}', "class_contours"),
        ("[[9000, 1], [9009, 1], [9009, 9]]", "outside the image"),
    ],
)
def test_an_invalid_outline_is_reported_after_the_others_are_applied(
    content, message, segment_heads, outline_directory, create_circle, read_table
):
    (outline_directory / "a.json").write_text(content)
    (outline_directory / "b.json").write_text(json.dumps(create_circle(70).tolist()))
    with pytest.raises(InputError, match=message):
        segment_heads(outlines=outline_directory)
    assert [row["decision"] for row in read_table()] == ["automatic", "corrected"]


def test_outlines_that_match_no_input_are_refused_before_any_work(segment_heads, outline_directory, predicted_indices):
    (outline_directory / "c.json").write_text("[]")
    with pytest.raises(InputError, match="has the stem of an input"):
        segment_heads(outlines=outline_directory)
    assert predicted_indices == []
