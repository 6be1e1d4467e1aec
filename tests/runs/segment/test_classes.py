"""Several classes, volumes and cine loops, with a predictor that thresholds the image in place of a network."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import skimage.data
from msgspec import structs
from PIL import Image

from delineo.core.annotation import Annotation
from delineo.core.config import SnakeConfig
from delineo.core.errors import InputError
from delineo.inference.pipeline import Pipeline
from delineo.runs.directory import OutputDirectory
from delineo.runs.folder import segment_folder
from delineo.runs.tables import mark_best_frame
from delineo.tasks import load_pipeline

CLASSES = ("fluid", "intraretinal", "subretinal")
PIXEL_AREA_MM2 = 0.03 * 0.012


@pytest.fixture
def oct_volume(tmp_path, monkeypatch):
    """Two B-scans without a slice spacing. Each has one pocket of each class, on its own side."""
    shipped = load_pipeline("oct-fluid")
    config = structs.replace(shipped.config, classes=CLASSES, snake=SnakeConfig(max_steps=0), check_kind=False)
    pipeline = Pipeline(shipped.task, config, [replace(shipped.models[0], config=config)])

    def predict_pockets(images):
        outputs = np.zeros((len(images), config.out_channels, *images.shape[2:]), np.float32)
        is_fluid = images[:, 0] > (images.max() + np.median(images)) / 2
        is_left = np.arange(images.shape[3]) < images.shape[3] / 2
        for name, mask in zip(CLASSES, (is_fluid, is_fluid & is_left, is_fluid & ~is_left), strict=True):
            outputs[:, config.logit_channels[name]] = 20 * mask - 10
        return outputs

    monkeypatch.setattr(pipeline, "create_predictor", lambda *_, **__: predict_pockets)
    monkeypatch.setattr("delineo.runs.options.load_pipeline", lambda *_, **__: pipeline)
    voxels = np.random.default_rng(0).integers(0, 20, (2, 120, 200), np.uint8)
    voxels[:, 20:100] += 100
    voxels[:, 50:70, 30:60] = voxels[:, 60:85, 120:170] = 255
    image = nibabel.Nifti1Image(voxels.T, np.diag([0.03, 0.012, 1, 1]))
    image.header.set_xyzt_units("mm")
    image.to_filename(tmp_path / "eye.nii.gz")
    return tmp_path / "eye.nii.gz"


def test_each_class_gets_masks_contours_and_a_volume(oct_volume, output_directory, read_table):
    segment_folder("oct-fluid", oct_volume, output_directory, slice_spacing=0.25)
    (volume,) = read_table("volumes.csv")
    contours = json.loads((output_directory / "contours/eye_frame0000.json").read_text())
    assert {"contours", "width", "height", "pixel_size_mm"} < contours.keys()
    for name, area_px2 in (("intraretinal", 600), ("subretinal", 1250)):
        mask = np.asarray(Image.open(output_directory / f"class_masks/{name}/eye_frame0001.png"))
        assert np.count_nonzero(mask) == pytest.approx(area_px2, 0.1)
        voxels = nibabel.load(output_directory / f"class_masks/{name}/eye.nii.gz").get_fdata()
        np.testing.assert_array_equal(voxels.T[1] * 255, mask)
        assert float(volume[f"{name}_volume_mm3"]) == pytest.approx(voxels.sum() * PIXEL_AREA_MM2 * 0.25, 1e-4)
        assert len(contours["class_contours"][name]) == 1
    assert float(volume["volume_mm3"]) == pytest.approx(2 * 1850 * PIXEL_AREA_MM2 * 0.25, 0.1)


def test_an_outline_of_one_class_keeps_the_others(oct_volume, output_directory, tmp_path, read_table):
    (tmp_path / "outlines/subretinal").mkdir(parents=True)
    Image.new("L", (200, 120)).save(tmp_path / "outlines/subretinal/eye_frame0000.png")
    segment_folder("oct-fluid", oct_volume, output_directory, outlines=tmp_path / "outlines")
    row = read_table()[0]
    assert (row["decision"], row["subretinal_area_px2"]) == ("corrected", "0")
    assert row["area_px2"] == row["intraretinal_area_px2"] == row["automatic_intraretinal_area_px2"] != "0"
    assert [pocket["frame"] for pocket in read_table("pockets.csv")] == ["0", "1", "1"]
    voxels = nibabel.load(output_directory / "class_masks/subretinal/eye.nii.gz").get_fdata()
    assert voxels.any((0, 1)).tolist() == [False, True]


def test_a_rejected_slice_gives_no_volume_and_no_pockets(oct_volume, output_directory, read_table):
    segment_folder("oct-fluid", oct_volume, output_directory, slice_spacing=0.25)
    oct_volume.unlink()
    with OutputDirectory(output_directory) as directory:
        directory.save_decision("eye_frame0000", "rejected", revision=0)
    (volume,) = read_table("volumes.csv")
    assert (volume["status"], volume["volume_mm3"], volume["subretinal_volume_mm3"]) == ("review", "", "")
    assert {pocket["frame"] for pocket in read_table("pockets.csv")} == {"1"}
    assert nibabel.load(output_directory / "masks/eye.nii.gz").get_fdata().any((0, 1)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("task", "spacing"), [("oct-fluid", 0), ("oct-fluid", 120), ("oct-fluid", np.nan), ("fetal-head", 1)]
)
def test_an_invalid_slice_spacing_is_refused(task, spacing, input_directory, output_directory):
    with pytest.raises(InputError, match="--slice-spacing"):
        segment_folder(task, input_directory, output_directory, slice_spacing=spacing)


@pytest.mark.slow
def test_a_composite_task_stores_and_corrects_the_classes_of_every_model(
    tmp_path, output_directory, read_table, create_circle
):
    Image.fromarray(skimage.data.retina()[::2, ::2]).save(tmp_path / "eye.png", compress_level=1)
    segment_folder("fundus", tmp_path / "eye.png", output_directory)
    vessel_mask = np.asarray(Image.open(output_directory / "class_masks/vessel/eye.png")) > 0
    with OutputDirectory(output_directory) as directory:
        disc = Annotation(contours={"disc": [create_circle(45, (110, 320))]})
        directory.save_decision("eye", "corrected", revision=0, annotation=directory.load_annotation("eye") | disc)
        masks = directory.load_masks("eye")
    np.testing.assert_array_equal(masks["vessel"], vessel_mask)
    assert masks["disc"].sum() == pytest.approx(np.pi * 45**2, 0.01)
    assert read_table()[0]["decision"] == "corrected"
    assert read_table("segments.csv")


def test_the_best_frame_has_the_largest_value_among_the_measured_ones():
    rows = [{"density": 0.1}, {"status": "rejected"}, {"density": 0.3}, {"density": 0.3}]
    mark_best_frame(rows, "density")
    assert [row.get("best_frame") for row in rows] == [0, None, 1, 0]


def test_a_cine_loop_marks_its_best_filled_frame(tmp_path, output_directory, read_table):
    masks = np.zeros((3, 128, 128), np.uint8)
    for mask, width in zip(masks, (2, 6, 4), strict=True):
        mask[20:108, 60 : 60 + width] = 255
    (tmp_path / "outlines").mkdir()
    pixels = np.random.default_rng(0).integers(150, 170, masks.shape, np.uint8) - masks // 3
    for path, pages in ((tmp_path / "cine.tif", pixels), (tmp_path / "outlines/cine.tif", masks)):
        first_page, *other_pages = map(Image.fromarray, pages)
        first_page.save(path, save_all=True, append_images=other_pages)
    segment_folder("coronary-vessels", tmp_path / "cine.tif", output_directory, outlines=tmp_path / "outlines")
    assert [row["best_frame"] for row in read_table()] == ["0", "1", "0"]
