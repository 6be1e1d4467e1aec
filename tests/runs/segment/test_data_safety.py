"""Edited outputs, moved projects, deleted inputs, locked tables and unusual names."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delineo.core.errors import InputError
from delineo.io.names import normalise_file_name
from delineo.runs import layout, resuming
from delineo.runs.folder import segment_folder


def segment_heads(inputs, output, **options):
    return segment_folder("fetal-head", inputs, output, **options)


def test_new_time_stamps_recompute_nothing_and_are_hashed_once(
    input_directory, output_directory, read_contents, predicted_indices, monkeypatch
):
    segment_heads(input_directory, output_directory)
    (output_directory / "masks/a.png").write_bytes(b"edited")
    files = read_contents(output_directory)
    (input_directory / "a.png").chmod(0o400)
    os.utime(input_directory / "b.png", (0, 0))
    assert segment_heads(input_directory, output_directory).reused == 2
    monkeypatch.delattr(resuming, "compute_file_digest")
    assert segment_heads(input_directory, output_directory).reused == 2
    assert (len(predicted_indices), read_contents(output_directory)) == (2, files)


def test_an_unreadable_input_keeps_its_results(input_directory, output_directory, read_table):
    segment_heads(input_directory, output_directory)
    rows = read_table()
    (input_directory / "a.png").unlink()
    (input_directory / "a.png").symlink_to("unmounted.png")
    segment_heads(input_directory, output_directory)
    assert read_table() == rows


@pytest.mark.parametrize(
    "name",
    ["results.csv", "submission.csv", "report.html", "run.json", "masks/a.png", "contours/a.json", "previews/a.jpg"],
)
def test_an_edited_output_is_backed_up_before_it_is_replaced(
    name, input_directory, output_directory, read_contents, read_backups
):
    segment_heads(input_directory, output_directory, submission=True)
    edited_content = (output_directory / name).read_bytes() + b"\nnote"
    (output_directory / name).write_bytes(edited_content)
    segment_heads(input_directory, output_directory, submission=True, pixel_size=0.3)
    assert (output_directory / name).read_bytes() != edited_content
    assert list(read_contents(output_directory / "result_backups").values()) == read_backups(name) == [edited_content]


def test_a_note_in_the_table_is_kept_when_an_image_is_added(
    input_directory, output_directory, save_phantom, read_table, read_backups
):
    segment_heads(input_directory, output_directory)
    for number, name in enumerate("cd"):
        with (output_directory / "results.csv").open("a") as file:
            file.write(f"note {number}")
        segment_heads(save_phantom(input_directory / f"{name}.png", 0).parent, output_directory)
    assert [content[-6:] for content in read_backups("results.csv")] == [b"note 0", b"note 1"]
    assert len(read_table()) == 4


def test_a_table_that_a_spreadsheet_locks_does_not_stop_the_run(
    input_directory, output_directory, save_phantom, read_table, monkeypatch, caplog
):
    segment_heads(input_directory, output_directory)
    save_phantom(input_directory / "c.png", 0)
    replace_path = Path.replace

    def replace_unless_locked(path, target):
        if target.name == "results.csv":
            raise PermissionError(13, "The process cannot access the file")
        return replace_path(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_locked)
        assert segment_heads(input_directory, output_directory).failed == 0
    assert "results.csv is locked" in caplog.text
    assert (len(read_table()), len(read_table("results.new.csv"))) == (2, 3)
    segment_heads(input_directory, output_directory)
    assert len(read_table()) == 3
    assert not (output_directory / "results.new.csv").exists()


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
@pytest.mark.parametrize(("moves_inputs", "moves_outputs"), [(True, True), (True, False), (False, True)])
def test_a_moved_or_copied_project_resumes(
    transfer, moves_inputs, moves_outputs, input_directory, output_directory, tmp_path, save_phantom, read_table
):
    segment_heads(input_directory, output_directory)
    (tmp_path / "moved").mkdir()
    inputs = Path(transfer(input_directory, tmp_path / "moved/scans")) if moves_inputs else input_directory
    outputs = Path(transfer(output_directory, tmp_path / "moved/out")) if moves_outputs else output_directory
    save_phantom(inputs / "c.png", 0)
    assert segment_heads(inputs, outputs).reused == 2
    assert [row["stem"] for row in read_table(directory=outputs)] == ["a", "b", "c"]


def test_another_study_with_the_same_names_is_refused_after_the_first_was_deleted(
    input_directory, output_directory, tmp_path, save_phantom
):
    segment_heads(input_directory, output_directory)
    shutil.rmtree(input_directory)
    with pytest.raises(InputError, match="other inputs"):
        segment_heads(save_phantom(tmp_path / "other/a.png", 2).parent, output_directory)


@pytest.mark.parametrize("lists_files", [False, True])
def test_polygons_and_options_can_be_added_after_an_input_was_deleted(
    lists_files, input_directory, output_directory, tmp_path, create_circle, read_table, predicted_indices
):
    segment_heads(input_directory, output_directory)
    deleted_row = read_table()[0]
    (input_directory / "a.png").unlink()
    (tmp_path / "polygons").mkdir()
    (tmp_path / "polygons/b.json").write_text(json.dumps(create_circle(80).tolist()))
    inputs = input_directory / "b.png" if lists_files else input_directory
    segment_heads(inputs, output_directory, polygons=tmp_path / "polygons", pixel_size=0.3)
    assert (read_table()[0], read_table()[1]["pixel_size_mm"], len(predicted_indices)) == (deleted_row, "0.3", 3)
    if not lists_files:
        (input_directory / "b.png").rename(input_directory / "c.png")
        assert segment_heads(inputs, output_directory, polygons=tmp_path / "polygons", pixel_size=0.3).reused == 2


def test_an_output_can_be_added_after_all_inputs_were_deleted(input_directory, output_directory, read_table):
    segment_heads(input_directory, output_directory, pixel_size=0.3)
    for path in input_directory.iterdir():
        path.unlink()
    segment_heads(input_directory, output_directory, pixel_size=0.3, submission=True)
    assert [bool(row["center_x_mm"]) for row in read_table("submission.csv")] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
def test_long_names_and_control_characters_give_results(tmp_path, output_directory, save_phantom, read_table):
    for name in ("n" * 251 + ".tif", "n" * 250 + "m.tif", "語" * 83 + ".tif", "\x1b[31mred\n.tif"):
        save_phantom(tmp_path / "in" / name, 0, 1)
    assert segment_heads(tmp_path / "in", output_directory).failed == 0
    masks = {row["mask"] for row in read_table()}
    assert len(masks) == 8
    assert all((output_directory / mask).is_file() for mask in masks)
    assert b"\x1b" not in (output_directory / "results.csv").read_bytes()


def test_a_console_that_is_not_utf8(tmp_path, save_phantom):
    source = save_phantom(tmp_path / "語.png", 0)
    arguments = sys.executable, "-m", "delineo", "segment", "fetal-head", source, "--output", tmp_path / "結果"
    process = subprocess.run(arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert process.returncode == 0
    assert b"report.html" in process.stdout


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "A", "a_png", "a_2", "a_frame0000", "é", "e\u0301", "n" * 250]),
            st.sampled_from([".png", ".PNG", ".tif", ""]),
        ).map("".join),
        unique=True,
    ),
    st.integers(0, 8),
)
def test_allocated_stems_never_collide(names, earlier_count):
    stems = layout.allocate_stems(names[:earlier_count], ())
    stems += layout.allocate_stems(names[earlier_count:], stems)
    keys = [normalise_file_name(stem + suffix) for stem in stems for suffix in ("", "_frame0000")]
    assert len(set(keys)) == 2 * len(names)
    assert all(len(f"{key}.seg.dcm".encode()) <= 255 for key in keys)


@pytest.mark.parametrize("name", ["../a.png", "masks/../../a.png", "/a.png"])
def test_an_output_name_cannot_leave_the_directory(name, tmp_path):
    with pytest.raises(InputError, match="not within"):
        layout.get_output_path(tmp_path, name)


def test_only_colliding_stems_keep_their_suffix():
    assert layout.allocate_stems(["a.png", "a.jpg", "b.nii.gz", "x/a.png"], ()) == ["a_png", "a_jpg", "b", "x/a"]
