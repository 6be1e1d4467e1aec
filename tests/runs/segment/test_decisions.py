import contextlib
import itertools
import json
import math
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from delineo.core.annotation import Annotation
from delineo.core.errors import DelineoError, InputError
from delineo.runs.directory import OutputDirectory, RevisionConflictError
from delineo.runs.folder import segment_folder
from delineo.runs.lock import OutputLock

KILLED_REVIEW_SCRIPT = """
import os, sys
from delineo.runs.directory import OutputDirectory
from delineo.runs.result_store import ResultStore

ResultStore.refresh_frame_outputs = lambda self: os._exit(9)
OutputDirectory(sys.argv[1]).save_decision("a", "rejected", revision=0)
"""


@pytest.fixture
def segment_heads(input_directory, output_directory):
    return lambda **options: segment_folder("fetal-head", input_directory, output_directory, **options)


@pytest.fixture
def directory(segment_heads, output_directory):
    segment_heads(pixel_size=0.3, submission=True)
    with OutputDirectory(output_directory) as opened_directory:
        yield opened_directory


@pytest.fixture
def annotation(create_circle):
    return Annotation(contours={"head": [create_circle(80)]})


def save_decision(directory, stem, decision, annotation=None, reviewer="AB"):
    revision = directory.get_row(stem)["revision"]
    row = directory.save_decision(stem, decision, revision=revision, reviewer=reviewer, annotation=annotation)
    directory.flush()
    return row


def test_a_correction_reaches_every_output_beside_the_automatic_result(
    directory, annotation, output_directory, read_table, read_contents
):
    automatic_row, automatic_files = read_table()[0], read_contents(output_directory)
    assert directory.measure_annotation("a", annotation)[1]["head_circumference_px"] == pytest.approx(
        160 * math.pi, 1e-3
    )
    assert read_contents(output_directory) == automatic_files
    save_decision(directory, "a", "corrected", annotation)
    row, other_row = read_table()
    assert (row["decision"], row["reviewer"], row["status"], other_row["decision"]) == (
        "corrected",
        "AB",
        "ok",
        "automatic",
    )
    assert abs(datetime.now(UTC) - datetime.fromisoformat(row["decided_at"])).total_seconds() < 600
    assert float(row["head_circumference_mm"]) == pytest.approx(48 * math.pi, 1e-3)
    assert row["automatic_head_circumference_mm"] == automatic_row["head_circumference_mm"]
    assert float(read_table("submission.csv")[0]["semi_axes_a_mm"]) == pytest.approx(24, 1e-3)
    assert np.count_nonzero(Image.open(output_directory / row["mask"])) == pytest.approx(6400 * math.pi, 0.01)
    files = read_contents(output_directory)
    for name in ("masks/a.png", "contours/a.json"):
        assert files[name] != automatic_files[name] == files[f"automatic_results/{name}"]
    assert files["previews/a.svg"] != automatic_files["previews/a.svg"]
    assert b"corrected" in files["report.html"]
    np.testing.assert_allclose(directory.load_annotation("a").contours["head"][0].mean(0), (200, 135), atol=0.1)
    automatic_contours = json.loads(automatic_files["contours/a.json"])["contours"]
    np.testing.assert_array_equal(directory.load_annotation("a", automatic=True).contours["head"], automatic_contours)
    save_decision(directory, "a", "automatic")
    assert read_contents(output_directory) == automatic_files


def test_a_rejected_row_has_no_measurement_and_no_mask(directory, segment_heads, output_directory, read_table):
    save_decision(directory, "a", "rejected")
    row = read_table()[0]
    assert (row["status"], row["head_circumference_mm"], row["head_circumference_px"], row["mask"]) == (
        "rejected",
        "",
        "",
        "",
    )
    assert row["automatic_head_circumference_mm"]
    assert read_table("submission.csv")[0]["center_x_mm"] == ""
    assert [path.name for path in output_directory.glob("masks/*")] == ["b.png"]
    counts = segment_heads(pixel_size=0.3, submission=True)
    assert (counts.rejected, counts.reused, counts.failed) == (1, 2, 0)


def test_accepting_keeps_the_numbers_and_any_calibration_problem(
    input_directory, output_directory, tmp_path, read_table
):
    (tmp_path / "sizes.csv").write_text("filename,pixel_size_mm\na.png,0.3\n")
    segment_folder("fetal-head", input_directory, output_directory, pixel_sizes=tmp_path / "sizes.csv")
    with OutputDirectory(output_directory) as directory:
        rows = [save_decision(directory, stem, "accepted") for stem in "ab"]
    assert [row["status"] for row in rows] == ["ok", "review"]
    assert all(row["head_circumference_px"] == row["automatic_head_circumference_px"] for row in rows)
    assert "no pixel size" in read_table()[1]["message"]


def test_accepting_a_correction_keeps_it_and_its_author(directory, annotation):
    corrected_row = save_decision(directory, "a", "corrected", annotation)
    row = save_decision(directory, "a", "accepted", reviewer="CD")
    assert (row["decision"], row["reviewer"]) == ("corrected", "AB")
    assert row["bpd_mm"] == pytest.approx(corrected_row["bpd_mm"], 1e-4)


def test_of_concurrent_decisions_on_one_revision_exactly_one_is_saved(directory):
    def try_decision(reviewer):
        try:
            return directory.save_decision("a", "rejected", revision=0, reviewer=reviewer)["reviewer"]
        except RevisionConflictError:
            return None

    with ThreadPoolExecutor(4) as executor:
        (winner,) = filter(None, executor.map(try_decision, "WXYZ"))
    assert directory.get_row("a")["reviewer"] == winner
    assert [frame.revision for frame in directory.list_frames()] == [1, 0]


def test_invalid_decisions_change_nothing(directory, annotation, output_directory):
    with pytest.raises(KeyError):
        directory.get_row("../a")
    for decision, invalid_annotation in (
        ("approved", None),
        ("corrected", None),
        ("accepted", annotation),
        ("corrected", Annotation(masks={"head": np.ones((3, 3), bool)})),
    ):
        with pytest.raises(InputError):
            save_decision(directory, "a", decision, invalid_annotation)
    with OutputLock(output_directory), pytest.raises(DelineoError, match="Another run"):
        save_decision(directory, "a", "rejected")
    assert directory.get_row("a")["revision"] == 0


def test_a_decision_survives_a_kill_before_its_files_are_written(segment_heads, output_directory, read_table):
    segment_heads()
    assert subprocess.run([sys.executable, "-c", KILLED_REVIEW_SCRIPT, output_directory]).returncode == 9
    OutputDirectory(output_directory).close()
    assert read_table()[0]["decision"] == "rejected"
    assert not (output_directory / "masks/a.png").exists()


def test_decisions_survive_a_newer_model(
    annotation,
    segment_heads,
    input_directory,
    output_directory,
    save_phantom,
    install_new_model,
    read_table,
    read_contents,
    read_backups,
):
    for name in "cd":
        save_phantom(input_directory / f"{name}.png", 0)
    segment_heads()
    with OutputDirectory(output_directory) as directory:
        save_decision(directory, "a", "corrected", annotation)
        save_decision(directory, "b", "accepted")
        save_decision(directory, "c", "rejected")
        rows, files = read_table(), read_contents(output_directory)
        install_new_model()
        assert segment_heads().reused == 0
        with pytest.raises(DelineoError, match="open it again"):
            save_decision(directory, "d", "accepted")
    new_rows, new_files = read_table(), read_contents(output_directory)
    for column in ("decision", "reviewer", "decided_at"):
        assert [row[column] for row in new_rows] == [row[column] for row in rows]
    assert float(new_rows[0]["bpd_px"]) == pytest.approx(160, 1e-3)
    assert new_rows[1]["bpd_px"] == rows[1]["bpd_px"]
    assert {row["model"] for row in new_rows} == {"f" * 12}
    assert [new_files.get(f"masks/{name}.png") == files.get(f"masks/{name}.png") for name in "abcd"] == [True] * 3 + [
        False
    ]
    assert new_files["automatic_results/masks/c.png"] == new_files["masks/d.png"]
    for name in ("results.csv", "masks/d.png", "run.json"):
        assert read_backups(name) == [files[name]]
    (backup_directory,) = output_directory.glob("result_backups/*")
    with OutputDirectory(backup_directory) as backup:
        assert [frame.decision for frame in backup.list_frames()] == ["corrected", "accepted", "rejected", "automatic"]


@pytest.mark.slow
def test_a_model_upgrade_can_stop_at_any_file_operation(
    annotation, input_directory, output_directory, tmp_path, install_new_model, read_contents, monkeypatch
):
    def upgrade_directory(path):
        segment_folder("fetal-head", input_directory, path, pixel_size=0.3)
        return {name: data for name, data in read_contents(path).items() if not name.startswith("result_backups")}

    def stop_after_countdown(operation):
        def run_operation(path, *arguments, **options):
            if path.exists() and next(countdown) == 0:
                raise SystemExit
            return operation(path, *arguments, **options)

        return run_operation

    segment_folder("fetal-head", input_directory, output_directory)
    with OutputDirectory(output_directory) as directory:
        save_decision(directory, "a", "corrected", annotation)
    install_new_model()
    expected_files = upgrade_directory(shutil.copytree(output_directory, tmp_path / "uninterrupted"))
    for operation_count in itertools.count(0, 2):
        path, countdown = (
            shutil.copytree(output_directory, tmp_path / str(operation_count)),
            itertools.count(-operation_count),
        )
        with monkeypatch.context() as patch, contextlib.suppress(SystemExit):
            for name in ("replace", "unlink"):
                patch.setattr(Path, name, stop_after_countdown(getattr(Path, name)))
            upgrade_directory(path)
            break
        assert upgrade_directory(path) == expected_files
    assert operation_count > 10


def test_decisions_are_measured_again_with_a_new_pixel_size(segment_heads, annotation, output_directory, read_table):
    segment_heads()
    with OutputDirectory(output_directory) as directory:
        save_decision(directory, "a", "corrected", annotation)
        save_decision(directory, "b", "accepted")
    segment_heads(pixel_size=0.3)
    corrected_row, accepted_row = read_table()
    assert float(corrected_row["bpd_mm"]) == pytest.approx(48, 1e-3)
    assert accepted_row["bpd_mm"] == accepted_row["automatic_bpd_mm"] != ""
    assert not (output_directory / "result_backups").exists()


def test_a_decision_does_not_pass_to_another_image(
    directory, annotation, segment_heads, input_directory, output_directory, save_phantom, read_table, read_backups
):
    revision = save_decision(directory, "a", "corrected", annotation)["revision"]
    corrected_contours = (output_directory / "contours/a.json").read_bytes()
    save_phantom(input_directory / "a.png", 1)
    assert not directory.has_input("a")
    segment_heads(pixel_size=0.3, submission=True)
    first_row, second_row = read_table()
    assert (first_row["decision"], first_row["bpd_mm"]) == ("automatic", second_row["bpd_mm"])
    assert read_backups("contours/a.json") == [corrected_contours]
    with pytest.raises(RevisionConflictError):
        directory.save_decision("a", "accepted", revision=revision)


def test_a_frame_loads_from_moved_inputs_or_else_from_its_preview(
    directory, annotation, input_directory, output_directory, tmp_path, get_head_pixels
):
    shutil.move(input_directory, tmp_path / "archive")
    with OutputDirectory(output_directory, inputs=tmp_path / "archive") as relocated_directory:
        np.testing.assert_array_equal(relocated_directory.load_frame("a").pixels, get_head_pixels(0))
    assert not directory.has_input("a")
    assert np.abs(directory.load_frame("a").pixels - get_head_pixels(0).astype(int)).mean() < 8
    row = save_decision(directory, "a", "corrected", annotation)
    assert (row["status"], row["bpd_mm"]) == ("review", pytest.approx(48, 1e-3))


def test_a_failed_frame_can_be_rejected_but_not_accepted(segment_heads, input_directory, output_directory):
    (input_directory / "c.png").touch()
    assert segment_heads().failed == 1
    with OutputDirectory(output_directory) as directory:
        assert directory.load_annotation("c") is None
        with pytest.raises(InputError):
            save_decision(directory, "c", "accepted")
        save_decision(directory, "c", "rejected")
    counts = segment_heads()
    assert (counts.failed, counts.rejected) == (0, 1)


def test_decisions_reach_the_dicom_objects(annotation, tmp_path, output_directory, get_head_pixels, save_dicom):
    highdicom = pytest.importorskip("highdicom")
    source = save_dicom(tmp_path / "cine.dcm", np.stack([get_head_pixels(0)] * 2), PixelSpacing=[0.3, 0.3])
    segment_folder("fetal-head", source, output_directory, dicom=True)
    with OutputDirectory(output_directory) as directory:
        save_decision(directory, "cine_frame0000", "rejected")
        save_decision(directory, "cine_frame0001", "corrected", annotation)
    masks = highdicom.seg.segread(output_directory / "dicom/cine.seg.dcm").pixel_array
    assert masks.sum((1, 2)).tolist() == [0, pytest.approx(6400 * math.pi, 0.01)]
    rejected, corrected = highdicom.sr.srread(
        output_directory / "dicom/cine.sr.dcm"
    ).content.get_image_measurement_groups()
    assert rejected.get_measurements() == []
    assert corrected.get_measurements()[0].value == pytest.approx(48 * math.pi, 1e-3)
    assert not (output_directory / "result_backups").exists()
