"""The directories in `format-1` were written by Delineo 0.1.0 from phantoms, at another path."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import nibabel
import pytest

from delineo.core.annotation import Annotation
from delineo.core.errors import InputError
from delineo.runs.directory import OutputDirectory
from delineo.runs.folder import segment_folder


@pytest.fixture
def copy_project(tmp_path):
    """Returns the input and output directories of a copy of a format 1 project."""

    def copy_directories(name):
        project = shutil.copytree(Path(__file__).with_name("format-1") / name, tmp_path / name)
        return project / "scans", project / "results"

    return copy_directories


def test_opening_changes_no_file_and_a_decision_keeps_every_value(
    copy_project, read_contents, read_table, read_backups
):
    _, results = copy_project("head")
    files, rows = read_contents(results), read_table(directory=results)
    with OutputDirectory(results) as directory:
        assert [(frame.stem, frame.status) for frame in directory.list_frames()] == [
            ("a", "ok"),
            ("b", "ok"),
            ("empty", "failed"),
        ]
        assert directory.has_input("a")
        assert directory.load_frame("a").pixel_size.x == 0.4
        assert read_contents(results) == files
        directory.save_decision("a", "accepted", revision=0)
    new_rows = read_table(directory=results)
    assert [{column: row[column] for column in rows[0]} for row in new_rows] == rows
    assert new_rows[0]["decision"] == "accepted"
    assert read_backups("results.csv", results) == [files["results.csv"]]


def test_a_rerun_backs_up_everything_and_keeps_decisions(
    copy_project, read_contents, read_table, read_backups, create_circle
):
    scans, results = copy_project("head")
    (results / "masks/b.png").write_bytes(b"edited")
    with OutputDirectory(results) as directory:
        annotation = Annotation(contours={"head": [create_circle(50, (130, 90))]})
        directory.save_decision("a", "corrected", revision=0, annotation=annotation)
    counts = segment_folder("fetal-head", scans, results, pixel_size=0.4, submission=True)
    assert (counts.ok + counts.review, counts.failed, counts.reused) == (2, 1, 0)
    rows = read_table(directory=results)
    assert (rows[0]["decision"], float(rows[0]["bpd_mm"])) == ("corrected", pytest.approx(40, 1e-3))
    assert float(rows[1]["head_circumference_mm"]) == pytest.approx(141.16, 0.05)
    assert read_backups("masks/b.png", results) == [b"edited"]
    files = read_contents(results)
    assert segment_folder("fetal-head", scans, results, pixel_size=0.4, submission=True).reused == 2
    assert read_contents(results) == files


def test_a_retired_column_is_kept(copy_project, read_table, read_backups, create_circle):
    scans, results = copy_project("oct")
    values = [row["dark_spaces_percent"] for row in read_table(directory=results)]
    with OutputDirectory(results) as directory:
        directory.save_decision("eye_frame0000", "accepted", revision=0)
        annotation = Annotation(contours={"fluid": [create_circle(15, (100, 60))]})
        directory.save_decision("eye_frame0001", "corrected", revision=0, annotation=annotation)
    rows = read_table(directory=results)
    assert [row["dark_spaces_percent"] for row in rows] == [values[0], "", values[2]]
    assert [row["automatic_dark_spaces_percent"] for row in rows] == values
    area_px2 = nibabel.load(results / "masks/eye.nii.gz").get_fdata().sum()
    assert area_px2 == float(rows[1]["area_px2"]) == pytest.approx(707, 0.02)
    assert float(read_table("volumes.csv", results)[0]["volume_mm3"]) == pytest.approx(
        area_px2 * 0.03 * 0.012 * 0.1, 1e-4
    )
    segment_folder("oct-fluid", scans, results)
    assert values[2].encode() in read_backups("results.csv", results)[0]


def test_an_unfinished_directory_is_completed(copy_project, read_table):
    scans, results = copy_project("oct")
    with closing(sqlite3.connect(results / ".delineo.sqlite")) as connection:
        connection.executescript("DELETE FROM frames WHERE frame = 2; UPDATE files SET finished = 0")
    with OutputDirectory(results) as directory:
        directory.save_decision("eye_frame0001", "accepted", revision=0)
    assert read_table("volumes.csv", results)[0]["status"] == "failed"
    segment_folder("oct-fluid", scans, results)
    assert [row["decision"] for row in read_table(directory=results)] == ["automatic", "accepted", "automatic"]
    assert read_table("volumes.csv", results)[0]["volume_mm3"]


def test_a_later_format_is_refused(copy_project):
    _, results = copy_project("head")
    with closing(sqlite3.connect(results / ".delineo.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="format 3"):
        OutputDirectory(results)
