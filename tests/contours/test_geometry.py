import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import grid_points_in_poly

from delineo.geometry.ellipse import Ellipse, fit_ellipse, fit_moment_ellipse
from delineo.geometry.polygons import (
    compute_area_and_centroid,
    find_contours,
    rasterise_polygons,
    select_highest_weight_component,
)


@given(st.floats(-500, 5000), st.floats(0.5, 900), st.floats(0.3, 0.95), st.floats(0.01, 3.13))
def test_fit_recovers_ellipse_from_arc(x, a, ratio, angle):
    fit = fit_ellipse(Ellipse(x, 2 * x, a, ratio * a, angle).sample_points()[:270])
    assert (fit.x, fit.y, fit.a, fit.b) == pytest.approx((x, 2 * x, a, ratio * a), abs=a * 1e-3)
    assert fit.angle == pytest.approx(angle, abs=5e-3)


def test_angle_is_measured_from_x_toward_y():
    assert Ellipse(0, 0, 2, 1, np.pi / 6).sample_points()[0] == pytest.approx((3**0.5, 1))


@pytest.mark.parametrize("points", [np.zeros((9, 2)), np.arange(18.0).reshape(9, 2), np.eye(2)])
def test_no_ellipse_fits_a_point_or_a_line(points):
    assert fit_ellipse(points) is None


def test_moment_fit_recovers_filled_ellipse():
    fit = fit_moment_ellipse(rasterise_polygons([Ellipse(60.3, 50.6, 40, 20, 2).sample_points()], (100, 120)))
    assert (fit.x, fit.y, fit.a, fit.b, fit.angle) == pytest.approx((60.3, 50.6, 40, 20, 2), abs=0.1)


@given(st.integers(0, 1000))
def test_rasterising_selects_the_pixels_whose_centres_are_inside(seed):
    polygon = np.random.default_rng(seed).uniform(-10, 40, (7, 2))
    np.testing.assert_array_equal(
        rasterise_polygons([polygon], (25, 30)), grid_points_in_poly((25, 30), polygon[:, ::-1])
    )


def test_contours_follow_pixel_edges_also_at_the_border():
    region = np.zeros((20, 30), bool)
    region[2:5, 3:7] = region[10:, 18:] = True
    large, small = map(compute_area_and_centroid, find_contours(region))
    assert (large[0], *large[1]) == pytest.approx((120, 23.5, 14.5))
    assert (small[0], *small[1]) == pytest.approx((12, 4.5, 3))


def test_highest_weight_component_need_not_be_the_largest():
    weights = np.array([[0.2, 0.2, 0.2, 0, 0.9]])
    assert select_highest_weight_component(weights, weights > 0).tolist() == [[False, False, False, False, True]]
