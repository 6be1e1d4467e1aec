import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from delineo.core.errors import DelineoError, InputError
from delineo.runs.folder import segment_folder
from delineo.runs.lock import OutputLock
from delineo.runs.output import OutputWriter

KILLED_RUN_SCRIPT = """
import os, pathlib, sys
from delineo.runs.folder import segment_folder
from delineo.runs.output import OutputWriter

add_records = OutputWriter.add_records
def add_and_exit(self, records):
    add_records(self, records)
    if records[0].index == 2:
        pathlib.Path(sys.argv[2], "masks/.partial-0-x.png").write_bytes(b"half")
        os._exit(9)
OutputWriter.add_records = add_and_exit
segment_folder("fetal-head", sys.argv[1], sys.argv[2])
"""


def segment_heads(inputs, output, **options):
    return segment_folder("fetal-head", inputs, output, **options)


@pytest.fixture
def cine_path(tmp_path, save_phantom):
    return save_phantom(tmp_path / "loop.tif", 0, 1, 0, 1, 0, 1)


def test_a_finished_run_is_not_rewritten_and_new_inputs_are_added(
    input_directory, output_directory, read_table, save_phantom, predicted_indices
):
    segment_heads(input_directory, output_directory)
    files = [path for path in output_directory.rglob("[!.]*") if path.is_file()]
    stamps = [path.stat().st_mtime_ns for path in files]
    assert (segment_heads(input_directory, output_directory).reused, len(predicted_indices)) == (2, 2)
    assert [path.stat().st_mtime_ns for path in files] == stamps
    save_phantom(input_directory / "a.bmp", 1)
    assert (segment_heads(input_directory, output_directory).reused, len(predicted_indices)) == (2, 3)
    assert [(row["image"], row["stem"]) for row in read_table()] == [("a.bmp", "a_bmp"), ("a.png", "a"), ("b.png", "b")]


@pytest.mark.slow
def test_a_killed_run_resumes_inside_a_cine_loop(
    cine_path, output_directory, tmp_path, predicted_indices, read_contents
):
    assert subprocess.run([sys.executable, "-c", KILLED_RUN_SCRIPT, cine_path, output_directory]).returncode == 9
    segment_heads(cine_path, output_directory)
    assert sorted(predicted_indices) == [3, 4, 5]
    segment_heads(cine_path, tmp_path / "unbroken")
    assert read_contents(output_directory) == read_contents(tmp_path / "unbroken")


def test_ctrl_c_writes_the_partial_table(cine_path, output_directory, read_table, monkeypatch):
    add_records = OutputWriter.add_records

    def interrupt_run(self, records):
        if records[0].index == 2:
            raise KeyboardInterrupt
        add_records(self, records)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OutputWriter, "add_records", interrupt_run)
        segment_heads(cine_path, output_directory)
    assert [row["frame"] for row in read_table()] == ["0", "1"]
    assert (segment_heads(cine_path, output_directory).reused, len(read_table())) == (2, 6)


def test_a_full_disk_stops_the_run_and_loses_nothing(cine_path, output_directory, monkeypatch):
    write = Path.write_bytes

    def write_to_full_disk(path, data):
        if path.name.endswith("0003.png"):
            write(path, data[:9])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", write_to_full_disk)
        segment_heads(cine_path, output_directory)
    assert not list(output_directory.rglob(".partial*"))
    counts = segment_heads(cine_path, output_directory)
    assert (counts.reused, counts.ok + counts.review, counts.failed) == (3, 6, 0)


def test_failures_are_retried_and_removed_with_their_files(input_directory, output_directory, read_table, save_phantom):
    for name in ("c.png", "d.png"):
        (input_directory / name).touch()
    assert segment_heads(input_directory, output_directory).failed == 2
    save_phantom(input_directory / "c.png", 0)
    (input_directory / "d.png").unlink()
    assert segment_heads(input_directory, output_directory).failed == 0
    assert [row["image"] for row in read_table()] == ["a.png", "b.png", "c.png"]


def test_a_changed_file_keeps_nothing_stale(cine_path, output_directory, read_table, save_phantom):
    segment_heads(cine_path, output_directory)
    save_phantom(cine_path, 1)
    segment_heads(cine_path, output_directory)
    assert [path.name for path in (output_directory / "masks").iterdir()] == ["loop.png"]
    assert len(read_table()) == 1


def test_a_change_is_detected_despite_equal_size_and_mtime(tmp_path, output_directory, read_table, save_phantom):
    path = save_phantom(tmp_path / "a.bmp", 0)
    segment_heads(path, output_directory)
    before, stat = read_table(), path.stat()
    os.utime(save_phantom(path, 1), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    segment_heads(path, output_directory)
    assert read_table()[0]["head_circumference_px"] != before[0]["head_circumference_px"]


def test_only_a_changed_row_polygon_or_deleted_output_is_recomputed(
    input_directory, output_directory, read_table, tmp_path, caplog
):
    sizes, polygon_directory = tmp_path / "sizes.csv", tmp_path / "drawn"
    sizes.write_text("a.png,0.3\nb.png,0.3\n")
    segment_heads(input_directory, output_directory, pixel_sizes=sizes)
    sizes.write_text("a.png,0.3\nb.png,0.2\n")
    assert segment_heads(input_directory, output_directory, pixel_sizes=sizes).reused == 1
    assert [row["pixel_size_mm"] for row in read_table()] == ["0.3", "0.2"]
    assert "recomputed" in caplog.text
    polygon_directory.mkdir()
    shutil.copy(output_directory / "contours/a.json", polygon_directory)
    assert [
        segment_heads(input_directory, output_directory, pixel_sizes=sizes, polygons=polygon_directory).reused
        for _ in range(2)
    ] == [1, 2]
    (polygon_directory / "a.json").write_text(json.dumps([[100, 80], [300, 80], [200, 220]]))
    assert segment_heads(input_directory, output_directory, pixel_sizes=sizes, polygons=polygon_directory).reused == 1
    (output_directory / "masks/b.png").unlink()
    assert segment_heads(input_directory, output_directory, pixel_sizes=sizes, polygons=polygon_directory).reused == 1
    assert (output_directory / "masks/b.png").exists()


def test_results_outlive_their_input_with_a_warning(input_directory, output_directory, read_table, caplog):
    segment_heads(input_directory, output_directory)
    (input_directory / "a.png").unlink()
    segment_heads(input_directory, output_directory)
    assert len(read_table()) == 2
    assert "inputs that are missing: 1" in caplog.text


def test_other_results_are_kept_and_not_mixed_in(
    input_directory, output_directory, tmp_path, save_phantom, read_contents
):
    segment_heads(input_directory, output_directory, pixel_size=0.3)
    before = read_contents(output_directory)
    for message, task, inputs, options in (
        ("their task", "retinal-vessels", input_directory, {"pixel_size": 0.3}),
        ("their pixel_size", "fetal-head", input_directory, {"pixel_size": 0.2}),
        ("their pixel_size", "fetal-head", input_directory, {}),
        ("their start", "fetal-head", input_directory, {"pixel_size": 0.3, "start": "circle"}),
        ("other inputs", "fetal-head", save_phantom(tmp_path / "other/a.png", 1).parent, {"pixel_size": 0.3}),
        ("where this run writes", "fetal-head", output_directory / "masks", {"pixel_size": 0.3}),
        (
            "where this run writes",
            "fetal-head",
            input_directory,
            {"pixel_size": 0.3, "polygons": output_directory / "contours"},
        ),
    ):
        with pytest.raises(InputError, match=message):
            segment_folder(task, inputs, output_directory, **options)
    assert read_contents(output_directory) == before


def test_an_emptied_directory_starts_a_new_run(input_directory, output_directory, read_table):
    segment_heads(input_directory, output_directory, pixel_size=0.3)
    for path in output_directory.glob("[!.]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    segment_heads(input_directory / "b.png", output_directory, pixel_size=0.2)
    assert [(row["image"], row["pixel_size_mm"]) for row in read_table()] == [("b.png", "0.2")]


@pytest.mark.parametrize("name", ["results.csv", "masks/mine.png", "run.json"])
def test_unmanaged_files_are_not_touched(name, input_directory, output_directory):
    (output_directory / name).parent.mkdir(parents=True)
    (output_directory / name).write_text("mine")
    with pytest.raises(InputError, match="not from this run"):
        segment_heads(input_directory, output_directory)
    assert [path.read_text() for path in output_directory.rglob("*") if path.is_file()] == ["mine"]


def test_a_new_input_backs_up_an_unmanaged_mask(input_directory, output_directory, read_backups):
    segment_heads(input_directory / "a.png", output_directory)
    (output_directory / "masks/b.png").write_text("mine")
    segment_heads(input_directory, output_directory)
    assert read_backups("masks/b.png") == [b"mine"]


def test_concurrent_runs_are_refused(input_directory, output_directory):
    segment_heads(input_directory, output_directory)
    with OutputLock(output_directory), pytest.raises(DelineoError, match="Another run"):
        segment_heads(input_directory, output_directory)


@pytest.mark.parametrize("subdirectory", [".", "results"])
def test_outputs_among_the_inputs_are_not_inputs(subdirectory, input_directory, read_table, save_phantom):
    save_phantom(input_directory / "dicom/c.png", 0)
    for output in (input_directory / subdirectory, input_directory / subdirectory, input_directory / "second"):
        counts = segment_heads(input_directory, output)
        assert [row["image"] for row in read_table(directory=output)] == ["a.png", "b.png", "dicom/c.png"]
        assert counts.skipped == 0
        save_phantom(output / "agreement/plot.png", 0)
