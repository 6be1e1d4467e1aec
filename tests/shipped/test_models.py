import subprocess
import sys

import cv2
import numpy as np
import pytest
import skimage.data
from pydicom.data import get_testdata_file

import delineo
from delineo.core.frame import Frame
from delineo.datasets.phantoms import head_phantom
from delineo.geometry.polygons import compute_dice
from delineo.tasks import SHIPPED_TASKS, get_task

RETINA = skimage.data.retina()


@pytest.fixture(scope="module")
def segmenters():
    return {task: delineo.Segmenter(task) for task in SHIPPED_TASKS}


@pytest.mark.parametrize("seed", range(5000, 5004))
def test_a_phantoms_circumference_is_found(segmenters, seed):
    phantom = head_phantom(seed)
    result = segmenters["fetal-head"](phantom.frame.pixels, pixel_size=phantom.frame.pixel_size)
    assert result.status == "ok"
    assert result.measurements.head_circumference_mm == pytest.approx(phantom.circumference_mm, rel=0.025)


def test_the_disc_is_found_in_a_real_photograph_and_not_in_a_crop_without_it(segmenters):
    result = segmenters["optic-disc"](RETINA)
    assert (result.measurements.center_x_px, result.measurements.center_y_px) == pytest.approx((225, 640), abs=40)
    assert 150 < result.measurements.vertical_diameter_px < 260
    cropped = segmenters["optic-disc"](RETINA[300:1100, 480:1280])
    assert (cropped.status, cropped.contours, cropped.mask.any()) == ("review", (), False)


@pytest.mark.slow
def test_vessel_measurements_are_invariant_to_resizing_and_rotation(segmenters):
    original = segmenters["retinal-vessels"](RETINA, pixel_size=0.01)
    transformed = segmenters["retinal-vessels"](np.rot90(cv2.resize(RETINA, None, fx=2, fy=2)), pixel_size=0.005)
    assert original.status == transformed.status == "ok"
    assert compute_dice(np.rot90(transformed.mask, -1)[::2, ::2].copy(), original.mask) > 0.85
    assert not original.mask[cv2.dilate(RETINA.max(2), np.ones((9, 9))) < 20].any()
    for name in ("density", "length_mm", "calibre_mm", "tortuosity", "fractal_dimension"):
        assert getattr(transformed.measurements, name) == pytest.approx(getattr(original.measurements, name), rel=0.05)


@pytest.mark.parametrize("task", SHIPPED_TASKS)
@pytest.mark.slow
def test_other_modalities_go_to_review(segmenters, task):
    noise = np.random.default_rng(0).integers(0, 256, (300, 400), np.uint8)
    other_image = head_phantom(0).frame.pixels if segmenters[task].task.modality != "ultrasound" else RETINA
    for image, reason in ((np.zeros((300, 400)), "blank"), (noise, "looks like"), (other_image, "looks like")):
        result = segmenters[task](image)
        assert (result.status, reason in result.message) == ("review", True)


@pytest.mark.parametrize("task", SHIPPED_TASKS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 1, 3), (9, 9, 4)])
@pytest.mark.slow
def test_degenerate_shapes_go_to_review_at_their_own_size(segmenters, task, shape):
    result = segmenters[task](np.random.default_rng(0).random(shape))
    assert (result.status, result.mask.shape) == ("review", shape[:2])


@pytest.mark.parametrize("size", [0, -1, 280, float("nan"), "wide", (1, 2, 3)])
def test_an_invalid_pixel_size_is_refused(segmenters, size):
    with pytest.raises(delineo.InputError, match=r"pixel.size"):
        segmenters["fetal-head"](RETINA, pixel_size=size)


def test_a_missing_file_is_an_input_error(segmenters, tmp_path):
    with pytest.raises(delineo.InputError):
        segmenters["fetal-head"](tmp_path / "absent.png")


def test_measuring_an_image_imports_neither_torch_nor_monai():
    code = "import sys, delineo; delineo.segment('fetal-head', [[0, 9]]); print({'torch', 'monai'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("name", ["examples_palette.dcm", "examples_rgb_color.dcm", "examples_ybr_color.dcm"])
def test_an_ultrasound_file_without_a_head_says_so(segmenters, name):
    result = next(segmenters["fetal-head"].frames(get_testdata_file(name, download=False)))
    assert (result.status, result.measurements.head_circumference_px) == ("review", None)
    assert "No fetal head" in result.message


def test_a_dicom_modality_overrules_the_classifier(segmenters):
    pipeline, predictor = segmenters["fetal-head"].pipeline, segmenters["fetal-head"].predictor
    noise = np.random.default_rng(0).integers(0, 256, (300, 400), np.uint8)
    frames = [Frame(noise, modality="US"), Frame(head_phantom(5000).frame.pixels, modality="CT")]
    trusted, refused = pipeline.segment_frames(frames, predictor)
    assert (trusted.checks["modality"], refused.status, "Modality is CT" in refused.message) == (0, "review", True)


def test_two_eyes_in_one_picture_go_to_review(segmenters):
    photograph = RETINA[::3, ::3]
    assert "more than one" in segmenters["optic-disc"](np.hstack([photograph, photograph[:, ::-1]])).message


def test_a_red_free_photograph_in_the_green_channel_equals_the_grey_one(segmenters):
    photograph = RETINA[::2, ::2]
    grey, green = (segmenters["optic-disc"](item) for item in (photograph[..., 1], photograph * np.uint8([0, 1, 0])))
    assert grey.mask.any()
    np.testing.assert_array_equal(green.mask, grey.mask)


def test_an_outline_is_measured_as_drawn(segmenters):
    scan = head_phantom(5000).frame.pixels
    automatic = segmenters["fetal-head"](scan, pixel_size=0.15)
    expected = automatic.measurements.head_circumference_mm
    for outline, factor in ((automatic.contours[0] * 0.9, 0.9), (automatic.mask, 1), ({"head": automatic.contours}, 1)):
        result = segmenters["fetal-head"](scan, pixel_size=0.15, outline=outline)
        assert result.measurements.head_circumference_mm == pytest.approx(factor * expected, rel=0.001)


@pytest.mark.parametrize("is_left", [True, False])
def test_a_localiser_without_a_clear_seam_is_not_part_of_the_scan(is_left):
    rows, columns = np.mgrid[:400, :600]
    depth = rows - 170 - 25 * np.sin(columns / 170)
    layers = np.interp(depth, [-4, 0, 12, 40, 55, 66, 72, 80, 130], [25, 170, 100, 90, 50, 200, 220, 90, 25])
    scan = (layers * np.random.default_rng(0).gamma(12, 1 / 12, layers.shape)).clip(0, 255).astype(np.uint8)
    localiser = cv2.normalize(cv2.resize(RETINA[300:1100, 100:900, 1], (400, 400)), None, 0, 200, cv2.NORM_MINMAX)
    image = np.hstack([localiser, scan])[:, :: 1 if is_left else -1]
    box = get_task("oct-fluid").find_foreground(Frame(np.ascontiguousarray(image))).box
    assert box == pytest.approx((400, 0, 1000, 400) if is_left else (0, 0, 600, 400), abs=3)
