import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from delineo.geometry.ellipse import Ellipse, fit_moment_ellipse
from delineo.geometry.grid import Box, GridTransform
from delineo.geometry.polygons import compute_dice, rasterise_polygons


@given(st.floats(100, 200), st.floats(0.9, 5), st.floats(0.9, 5))
def test_pixels_and_points_share_one_transform(x, step_x, step_y):
    image = rasterise_polygons([Ellipse(150, 100, 20, 20, 0).sample_points()], (200, 300)) * np.uint8(255)
    transform = GridTransform.from_centre((x, 90), (step_x, step_y), (128, 192), Box(0, 0, 300, 200))
    moments = cv2.moments(transform.resample_to_grid(image))
    centre = np.array([[moments["m10"], moments["m01"]]]) / moments["m00"]
    np.testing.assert_allclose(transform.map_to_image(centre), [(150, 100)], atol=0.1)
    np.testing.assert_allclose(transform.map_to_grid(transform.map_to_image(centre)), centre)
    assert (
        compute_dice(
            transform.resample_to_image(transform.resample_to_grid(image) / np.float32(255), image.shape) > 127,
            image > 0,
        )
        > 0.97
    )


def test_unequal_pixel_sides_are_made_square():
    image = rasterise_polygons([Ellipse(200, 75, 100, 50, 0).sample_points()], (150, 400)) * np.uint8(255)
    ellipse = fit_moment_ellipse(
        GridTransform.from_box(Box(0, 0, 400, 150), (100, 100), aspect=2).resample_to_grid(image) > 127
    )
    assert (ellipse.a, ellipse.b) == pytest.approx((25, 25), abs=0.3)
