import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from delineo.geometry.ellipse import Ellipse
from delineo.geometry.polygons import compute_dice, rasterise_polygons
from delineo.preprocessing.foreground import find_foregrounds, find_fov_contour


def create_scan(shape=(400, 500), mean=110, seed=0):
    rng = np.random.default_rng(seed)
    structure = cv2.resize(rng.normal(mean, 20, (8, 8)), shape[::-1], interpolation=cv2.INTER_CUBIC)
    return (structure + rng.normal(0, 6, shape)).clip(0, 255).astype(np.uint8)


def find_boxes(pixels):
    return [foreground.box for foreground in find_foregrounds(pixels)]


def test_a_plain_scan_is_one_foreground():
    assert find_boxes(create_scan()) == [(0, 0, 500, 400)]


@given(st.integers(25, 255), st.tuples(*[st.integers(15, 200)] * 4))
def test_a_margin_of_any_grey_is_removed_exactly(level, widths):
    left, top, right, bottom = widths
    image = np.pad(create_scan(), ((top, bottom), (left, right)), constant_values=level)
    assert find_boxes(image) == [pytest.approx((left, top, left + 500, top + 400), abs=1)]


@pytest.mark.parametrize("level", [0, 60, 255])
def test_captions_on_a_compressed_margin_are_not_foreground(level):
    image = np.pad(create_scan(), ((300, 200), (400, 300)), constant_values=level)
    for y in (60, 270, 760):
        cv2.putText(image, "C5-2 MI 1.1 TIB 0.3", (380, y), cv2.FONT_HERSHEY_SIMPLEX, 1, 255 - level, 2)
    image = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_GRAYSCALE)
    assert find_boxes(image) == [pytest.approx((400, 300, 900, 700), abs=6)]


def test_a_coloured_window_frame_on_a_black_desktop_is_removed():
    image = np.zeros((800, 1000, 3), np.uint8)
    image[100:700, 100:900] = (210, 215, 225)
    image[100:140, 100:900] = np.linspace((0, 40, 160), (90, 160, 250), 800)
    image[200:600, 150:650] = create_scan()[..., None]
    assert find_boxes(image) == [pytest.approx((150, 200, 650, 600), abs=1)]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("separator", [None, 0, 200])
def test_two_pictures_are_two_foregrounds(axis, separator):
    gap = [] if separator is None else [np.full((30, 400) if axis == 0 else (400, 30), separator, np.uint8)]
    image = np.concat([create_scan((400, 400), 60), *gap, create_scan((400, 400), 160, seed=1)], axis)
    starts = sorted(box[1 - axis] for box in find_boxes(image))
    assert starts == pytest.approx([0, 400 + 30 * len(gap)], abs=4)


def test_a_drawn_line_and_a_blanked_corner_do_not_split_a_scan():
    scan = create_scan()
    scan[:, 250], scan[200:203], scan[280:, 350:] = 255, 255, 0
    assert find_boxes(scan) == [(0, 0, 500, 400)]


@pytest.mark.parametrize("background", [0, 12, 60, 128, 255])
def test_the_field_of_view_is_found_on_any_background(background):
    expected = rasterise_polygons([Ellipse(620, 400, 450, 450, 0).sample_points()], (800, 1200))
    retina = (create_scan((800, 1200))[..., None] * np.array([1.4, 0.7, 0.25])).clip(0, 255).astype(np.uint8)
    photograph = np.where(expected[..., None], retina, np.uint8(background))
    photograph[20:60, 20:120] = 200
    assert compute_dice(rasterise_polygons([find_fov_contour(photograph)], expected.shape), expected) > 0.995


def test_a_cropped_photograph_is_all_field_of_view():
    contour = find_fov_contour(np.full((300, 400, 3), (170, 80, 30), np.uint8))
    assert rasterise_polygons([contour], (300, 400)).mean() > 0.99


@pytest.mark.parametrize("width", [5, 70])
def test_a_noisy_shaded_margin_is_removed(width):
    shape = (400 + 2 * width, 500 + 2 * width)
    image = (np.linspace(170, 230, shape[1]) + np.random.default_rng(0).normal(0, 2.5, shape)).astype(np.uint8)
    image[width:-width, width:-width] = create_scan(mean=70)
    assert find_boxes(image) == [pytest.approx((width, width, 500 + width, 400 + width), abs=1)]


@pytest.mark.parametrize("count", [1, 2])
def test_truncated_fields_that_touch_are_counted(count):
    field = rasterise_polygons([Ellipse(250, 200, 245, 245, 0).sample_points()], (400, 500)) * create_scan()
    foregrounds = find_foregrounds(np.vstack([field, field[::-1]][:count]), has_circular_fov=True)
    assert [foreground.image_count for foreground in foregrounds] == [count]
