import json
import math
import os
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import skimage.data
from PIL import Image

from delineo import Segmenter
from delineo.cli import main
from delineo.datasets.phantoms import head_phantom
from delineo.inference.pipeline import Pipeline
from delineo.measures.biometry import compute_head_centile
from delineo.runs.folder import segment_folder
from delineo.runs.tables import compute_volume


def run_command(task, *arguments):
    return main(["segment", task, *map(str, arguments)])


@pytest.mark.slow
def test_the_command_writes_the_results_of_the_api(input_directory, output_directory, read_table, capsys):
    (input_directory / "notes.txt").write_text("not an image")
    flags = "--submission", "--probabilities", "--fields"
    assert run_command("fetal-head", input_directory, "--output", output_directory, "--pixel-size", 0.3, *flags) == 0
    assert "Stray files skipped: 1." in capsys.readouterr().out
    segmenter = Segmenter("fetal-head")
    result = segmenter(input_directory / "a.png", pixel_size=0.3, probability=True)
    first, second = read_table()
    leading = ["image", "frame", "status", "message", "pixel_size_mm", "pixel_size_y_mm", "pixel_size_source"]
    assert list(first)[:8] == [*leading, "head_circumference_mm"]
    assert [first[name] for name in leading] == ["a.png", "0", result.status, result.message, "0.3", "0.3", "option"]
    assert second["image"] == "b.png"
    circumference = float(first["head_circumference_mm"])
    assert circumference == pytest.approx(result.measurements.head_circumference_mm, rel=1e-4)
    phantom = head_phantom(0)
    assert circumference == pytest.approx(phantom.circumference_mm / phantom.frame.pixel_size.x * 0.15, rel=0.1)
    np.testing.assert_array_equal(Image.open(output_directory / first["mask"]), result.mask * 255)
    np.testing.assert_allclose(Image.open(output_directory / "probabilities/a.png"), result.probability, atol=1)
    np.testing.assert_allclose(
        json.loads((output_directory / "contours/a.json").read_text())["contours"], result.contours, atol=0.01
    )
    assert Image.open(output_directory / "fields/a.png").format == "PNG"
    assert read_table("submission.csv")[0] == {
        "filename": "a.png",
        **{name: first[name] for name in ("center_x_mm", "center_y_mm", "angle_rad")},
        **{f"semi_axes_{axis}_mm": first[f"semi_axis_{axis}_mm"] for axis in "ab"},
    }
    run = json.loads((output_directory / "run.json").read_text())
    assert (run["format"], run["model_sha256"], run["options"]["pixel_size"]) == (
        2,
        segmenter.pipeline.digest,
        [0.3, 0.3],
    )


def test_failures_get_rows_and_do_not_stop_the_run(
    input_directory, output_directory, read_table, save_phantom, monkeypatch
):
    (input_directory / "cut.png").write_bytes((input_directory / "a.png").read_bytes()[:2000])
    (input_directory / "empty.jpg").touch()
    save_phantom(input_directory / "loop.tif", 0, 1, 0)
    postprocess_predictions = Pipeline.postprocess_predictions

    def fail_on_second_frame(self, predictions, **options):
        if any(prediction.frame.index == 1 for prediction in predictions):
            raise RuntimeError("injected failure")
        return postprocess_predictions(self, predictions, **options)

    monkeypatch.setattr(Pipeline, "postprocess_predictions", fail_on_second_frame)
    assert run_command("fetal-head", input_directory, "--output", output_directory) == 1
    failed = {(row["image"], row["frame"]): row["message"] for row in read_table() if row["status"] == "failed"}
    assert list(failed) == [("cut.png", "0"), ("empty.jpg", "0"), ("loop.tif", "1")]
    assert (failed["empty.jpg", "0"], failed["loop.tif", "1"]) == (
        "The file is empty.",
        "RuntimeError: injected failure",
    )
    assert sorted(path.stem for path in (output_directory / "masks").iterdir()) == [
        "a",
        "b",
        "loop_frame0000",
        "loop_frame0002",
    ]


@pytest.mark.slow
def test_batches_on_a_torch_device_match_single_frames(input_directory, output_directory, read_table, tmp_path):
    (input_directory / "empty.png").touch()
    segment_folder("fetal-head", input_directory, output_directory, precision="float32")
    segment_folder("fetal-head", input_directory, tmp_path / "batched", device="cpu:0")
    single, batched = (
        [float(row["head_circumference_px"] or 0) for row in read_table(directory=directory)]
        for directory in (output_directory, tmp_path / "batched")
    )
    assert batched == pytest.approx(single, rel=1e-3)
    assert [value > 0 for value in batched] == [True, True, False]


def test_a_table_gives_sizes_and_centiles(
    input_directory, output_directory, read_table, get_head_pixels, save_dicom, tmp_path
):
    save_dicom(input_directory / "c.dcm", get_head_pixels(0), PixelSpacing=[0.25, 0.25])
    (tmp_path / "sizes.csv").write_text("filename,pixel_size_mm,gestational_age_weeks\na.png,0.3,20+0\n")
    segment_folder("fetal-head", input_directory, output_directory, pixel_sizes=tmp_path / "sizes.csv")
    listed, unlisted, self_calibrated = read_table()
    assert (listed["pixel_size_source"], listed["given_age_weeks"]) == ("table", "20")
    expected = compute_head_centile(float(listed["head_circumference_mm"]), 20)
    assert float(listed["head_circumference_centile"]) == pytest.approx(expected, abs=0.01)
    assert (unlisted["status"], unlisted["head_circumference_mm"]) == ("review", "")
    assert "The table gives no pixel size" in unlisted["message"]
    assert (self_calibrated["pixel_size_mm"], self_calibrated["head_circumference_centile"]) == ("0.25", "")
    assert "table" not in self_calibrated["message"]


def test_no_two_frames_share_a_mask(tmp_path, output_directory, read_table, save_phantom):
    for name, *seeds in (("x.tif", 0, 1), ("X_frame0001.png", 0), ("y.png", 0), ("y.bmp", 1), ("=1+1.png", 0)):
        save_phantom(tmp_path / "in" / name, *seeds)
    segment_folder("fetal-head", tmp_path / "in", output_directory)
    assert len({row["mask"].lower() for row in read_table()}) == len(list((output_directory / "masks").iterdir())) == 6
    assert read_table()[0]["image"] == "'=1+1.png"


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
def test_a_name_that_is_not_utf8(tmp_path, output_directory, read_table, save_phantom):
    save_phantom(tmp_path / "in" / os.fsdecode(b"caf\xe9.png"), 0)
    assert [segment_folder("fetal-head", tmp_path / "in", output_directory).reused for _ in range(2)] == [0, 1]
    assert read_table()[0]["image"] == "caf?.png"


def test_vessels_get_a_table_of_segments(tmp_path, output_directory, read_table):
    Image.fromarray(skimage.data.retina()[::2, ::2]).save(tmp_path / "eye.png", compress_level=1)
    segment_folder("retinal-vessels", tmp_path / "eye.png", output_directory)
    (row,), segments = read_table(), read_table("segments.csv")
    assert {(segment["image"], segment["frame"]) for segment in segments} == {("eye.png", "0")}
    assert sum(float(segment["length_px"]) for segment in segments) == pytest.approx(float(row["length_px"]), rel=0.01)
    assert not (output_directory / "contours").exists()


def test_an_oct_volume_gets_a_nifti_mask_and_a_volume(tmp_path, output_directory, read_table):
    scan = np.random.default_rng(0).integers(0, 30, (3, 120, 200), np.uint8)
    scan[:, 30:90] += 140
    scan[:, 50:70, 70:130] = 10
    image = nibabel.Nifti1Image(scan.T, np.diag([0.01, 0.004, 0.1, 1]))
    image.header.set_xyzt_units("mm")
    image.to_filename(tmp_path / "eye.nii.gz")
    segment_folder("oct-fluid", tmp_path / "eye.nii.gz", output_directory)
    mask = nibabel.load(output_directory / "masks/eye.nii.gz")
    np.testing.assert_array_equal(mask.affine, nibabel.load(tmp_path / "eye.nii.gz").affine)
    np.testing.assert_array_equal(
        mask.get_fdata().T * 255, [Image.open(output_directory / row["mask"]) for row in read_table()]
    )
    (row,) = read_table("volumes.csv")
    assert (row["slices"], row["slice_mm"]) == ("3", "0.1")
    assert float(row["volume_mm3"]) == pytest.approx(mask.get_fdata().sum() * 0.01 * 0.004 * 0.1, rel=1e-4)
    assert len(read_table("pockets.csv")) == sum(int(row["pocket_count"]) for row in read_table())


@pytest.mark.parametrize(
    ("change", "status", "expected"),
    [
        ({}, "ok", 2.0),
        ({"status": "review"}, "review", 2.0),
        ({"status": "failed"}, "failed", None),
        ({"pixel_size_mm": None}, "review", None),
        ({"slice_mm": None}, "review", None),
        ({"slice_mm": 1.5}, "ok", 4.0),
        ({"slice_problem": "The B-scans are radial."}, "review", None),
        ({"status": "rejected", "area": None}, "review", None),
    ],
)
def test_a_volume_needs_every_slice(change, status, expected):
    slice_row = {"status": "ok", "area": 2.0, "slice_mm": 0.5, "pixel_size_mm": 0.01}
    row = compute_volume([slice_row, slice_row | change], {"area": "volume_mm3"}, is_complete=True)
    assert (row["status"], row.get("volume_mm3")) == (status, expected)


def test_dicom_objects_hold_the_results_and_nothing_else_names_the_patient(
    input_directory, output_directory, read_table, get_head_pixels, save_dicom, read_contents, capsys
):
    highdicom = pytest.importorskip("highdicom")
    save_dicom(input_directory / "loop", np.stack([get_head_pixels(0), get_head_pixels(1)]), PixelSpacing=[0.3, 0.3])
    save_dicom(input_directory / "orphan", get_head_pixels(0), StudyInstanceUID="")
    assert (
        run_command(
            "fetal-head", input_directory / "loop", input_directory / "orphan", "--output", output_directory, "--dicom"
        )
        == 1
    )
    *frames, unwritten, measured = read_table()
    masks = highdicom.seg.segread(output_directory / "dicom/loop.seg.dcm").pixel_array
    np.testing.assert_array_equal(masks * 255, [Image.open(output_directory / row["mask"]) for row in frames])
    groups = highdicom.sr.srread(output_directory / "dicom/loop.sr.dcm").content.get_image_measurement_groups()
    expected = [float(row["head_circumference_mm"]) for row in frames]
    assert [group.get_measurements()[0].value for group in groups] == pytest.approx(expected, rel=1e-5)
    assert measured["head_circumference_px"]
    assert (unwritten["frame"], unwritten["status"]) == ("", "failed")
    assert "StudyInstanceUID" in unwritten["message"]
    published_data = [data for name, data in read_contents(output_directory).items() if not name.startswith("dicom/")]
    assert b"secret" not in b"".join([*published_data, "".join(capsys.readouterr()).encode()]).lower()


def test_polygons_reach_their_own_frames(input_directory, output_directory, save_phantom, tmp_path, monkeypatch):
    save_phantom(input_directory / "loop.tif", 0, 1)
    (tmp_path / "drawn").mkdir()
    polygon = [[200 + 80 * math.cos(angle), 140 + 70 * math.sin(angle)] for angle in range(6)]
    (tmp_path / "drawn/b.json").write_text(json.dumps({"contours": [polygon]}))
    (tmp_path / "drawn/loop_frame0001.txt").write_text("\n".join(f"{x},{y}" for x, y in polygon[:5]))
    calls, predict_batch = [], Pipeline.predict_batch

    def record_call(self, frames, forward, polygons):
        calls.append((frames[0].index, sum(map(len, polygons[0]))))
        return predict_batch(self, frames, forward, polygons)

    monkeypatch.setattr(Pipeline, "predict_batch", record_call)
    segment_folder("fetal-head", input_directory, output_directory, polygons=tmp_path / "drawn")
    assert sorted(calls) == [(0, 0), (0, 0), (0, 6), (1, 5)]


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("retinal-vessels", ["--submission"], "--submission does not apply"),
        ("retinal-vessels", ["--fields"], "--fields does not apply"),
        ("retinal-vessels", ["--start", "region"], "--start does not apply"),
        ("retinal-vessels", ["--polygons", "p.json"], "--polygons does not apply"),
        ("fetal-head", ["--pixel-size", "0"], "positive pixel size"),
        ("fetal-head", ["--pixel-sizes", "absent.csv"], "absent.csv"),
        pytest.param("fetal-head", ["--device", "abacus"], "cannot be used", marks=pytest.mark.slow),
        ("fetal-head", ["--dicom"], "dicom-output"),
    ],
)
def test_unusable_options_are_refused_before_any_work(
    task, options, message, input_directory, output_directory, capsys, monkeypatch
):
    monkeypatch.setitem(sys.modules, "highdicom", None)
    monkeypatch.delitem(sys.modules, "delineo.io.dicom.derivation", raising=False)
    assert run_command(task, input_directory, "--output", output_directory, *options) == 2
    assert message in capsys.readouterr().err
    assert not output_directory.exists()


def test_the_default_path_imports_nothing_heavy(input_directory, output_directory):
    code = "import sys; from delineo.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code, "segment", "fetal-head", input_directory, "--output", output_directory],
        capture_output=True,
        text=True,
    )
    assert "onnxruntime" in process.stdout.split()
    assert not {"torch", "scipy", "matplotlib", "pydicom", "nibabel", "monai"} & set(process.stdout.split())
