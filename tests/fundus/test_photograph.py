"""The shipped quality model, the laterality cues and the shipped networks on a real photograph."""

import cv2
import numpy as np
import pytest

from delineo import Segmenter
from delineo.core.frame import Frame
from delineo.geometry.grid import Box, GridTransform
from delineo.measures.laterality import PATCH_DISC_RADIUS, PATCH_SIZE, compute_right_eye_log_odds
from delineo.quality.image_quality import MIN_IMAGE_QUALITY, compute_image_quality, predict_quality
from delineo.tasks import get_task
from delineo.training.image_quality import QualitySample, fit_quality_model

DISC_CENTRE, DISC_RADIUS = (145, 431), 66


def compress_jpeg(pixels, quality):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_UNCHANGED)


def add_haze(pixels):
    return ((0.25 * pixels + 0.75 * np.array([220, 170, 140])) * (pixels[..., :1] > 20)).astype(np.uint8)


RESAVED = {
    "jpeg": lambda pixels: compress_jpeg(pixels, 80),
    "smaller": lambda pixels: cv2.resize(pixels, (620, 620), interpolation=cv2.INTER_AREA),
    "larger": lambda pixels: cv2.resize(pixels, (2400, 2400), interpolation=cv2.INTER_CUBIC),
    "red-free": lambda pixels: pixels[..., 1].copy(),
}
DEGRADED = {
    "defocused": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), pixels.shape[1] / 250),
    "hazy": add_haze,
    "dark": lambda pixels: pixels // 10,
}


def score_pixels(pixels):
    frame = Frame(pixels)
    return compute_image_quality(frame, get_task("fundus").find_foreground(frame))


@pytest.fixture(scope="module")
def segment_fundus():
    return Segmenter("fundus", threads=1)


@pytest.fixture(scope="module")
def reference(segment_fundus, retina):
    return segment_fundus(retina, pixel_size=0.0132)


@pytest.mark.parametrize("name", RESAVED)
def test_quality_of_a_resaved_photograph_is_that_of_the_original(retina, name):
    assert score_pixels(RESAVED[name](retina)) == pytest.approx(score_pixels(retina), abs=0.12)
    assert score_pixels(retina) > 0.6


@pytest.mark.parametrize("name", DEGRADED)
def test_quality_of_a_degraded_photograph_is_below_the_limit(retina, name):
    assert score_pixels(DEGRADED[name](retina)) < MIN_IMAGE_QUALITY


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (40, 40), (300, 300)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_quality_of_a_blank_image_is_below_the_limit(shape, level):
    assert 0 <= score_pixels(np.full(shape, level, np.uint8)) < MIN_IMAGE_QUALITY


def test_fitted_quality_model_learns_grades_and_degradations():
    features = np.random.default_rng(0).normal(size=(400, 2)).astype(np.float32)
    samples = [
        QualitySample(row, "hazy" if row[1] > 1 else "original", "good" if row[0] > 0 else "rejected")
        for row in features
    ]
    good, rejected, hazy = predict_quality(fit_quality_model(samples), np.float32([[2, -1], [-2, -1], [2, 2]]))
    assert good > 0.9 > 0.35 > rejected > MIN_IMAGE_QUALITY > hazy


def test_laterality_cues_follow_a_mirror_image_and_ignore_a_vertical_flip(retina):
    step = DISC_RADIUS / PATCH_DISC_RADIUS
    transform = GridTransform.from_centre(DISC_CENTRE, (step, step), (PATCH_SIZE, PATCH_SIZE), Box(0, 0, 940, 940))
    patch = transform.resample_to_grid(retina)
    images = patch, patch[:, ::-1], patch[::-1]
    left, mirrored, flipped = (compute_right_eye_log_odds(image[..., 1], image[..., 0] > 30) for image in images)
    assert left < -2
    assert (mirrored, flipped) == pytest.approx((-left, left), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", RESAVED)
def test_resaving_changes_neither_calibre_nor_disc_area(segment_fundus, retina, reference, name):
    pixels = RESAVED[name](retina)
    result = segment_fundus(pixels, pixel_size=0.0132 * len(retina) / len(pixels))
    assert (result.status, result.measurements.laterality) == ("ok", "left")
    assert result.measurements.area_mm2 == pytest.approx(reference.measurements.area_mm2, rel=0.06)
    assert result.measurements.calibre_mm == pytest.approx(reference.measurements.calibre_mm, rel=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["fundus", "optic-disc", "retinal-vessels"])
def test_a_defocused_photograph_goes_to_review(retina, task):
    result = Segmenter(task, threads=1)(DEGRADED["defocused"](retina))
    assert result.status == "review"
    assert result.message.count("too blurred") == 1


def test_a_crop_of_two_disc_widths_is_ok(retina):
    segment_disc, (x, y), margin = Segmenter("optic-disc", threads=1), DISC_CENTRE, 2 * DISC_RADIUS
    result = segment_disc(retina[y - margin : y + margin, x - margin : x + margin])
    assert (result.status, result.message) == ("ok", "")
    assert result.measurements.area_px2 == pytest.approx(segment_disc(retina).measurements.area_px2, rel=0.1)
