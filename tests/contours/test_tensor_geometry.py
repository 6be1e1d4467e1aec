import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_fill_holes, gaussian_filter, label

from delineo.contours.tensor_geometry import (
    compute_hausdorff_distances,
    compute_perimeters,
    fit_ellipse_contours,
    rasterise_contours,
    trace_largest_contours,
)
from delineo.geometry.ellipse import Ellipse, fit_ellipse
from delineo.geometry.polygons import rasterise_polygons


def create_batch(*curves):
    return torch.tensor(np.stack(curves), dtype=torch.float32)


@given(st.integers(0, 1000))
def test_traced_contour_encloses_the_largest_filled_component(seed):
    masks = gaussian_filter(np.random.default_rng(seed).normal(size=(3, 21, 34)), (0, 1.5, 1.5)) > 0.03
    contours, areas = trace_largest_contours(torch.tensor(masks).float(), 0.5)
    for mask, actual, area in zip(masks, rasterise_contours(contours, (21, 34)).numpy(), areas, strict=True):
        labels, count = label(mask, np.ones((3, 3)))
        components = [binary_fill_holes(labels == index + 1) for index in range(count)]
        assert area == actual.sum() == max(component.sum() for component in components)
        assert any(np.array_equal(actual, component) for component in components)


def test_soft_values_give_subpixel_vertices():
    y, x = np.indices((40, 50))
    values = np.clip((12.3 - np.hypot(x - 24.2, y - 19.6)) / 4 + 0.5, 0, 1)
    contours, _ = trace_largest_contours(create_batch(values), 0.5)
    np.testing.assert_allclose(np.hypot(*(contours[0].numpy() - (24.2, 19.6)).T), 12.3, atol=0.02)


def test_empty_image_and_noise_have_area_zero():
    checkerboard = np.indices((100, 100)).sum(0) % 2
    _, areas = trace_largest_contours(create_batch(0 * checkerboard, checkerboard, 0 * checkerboard + 1), 0.5)
    assert areas.tolist() == [0, 0, 10_000]


@given(st.integers(0, 1000))
def test_rasterising_equals_the_numpy_implementation(seed):
    polygon = np.random.default_rng(seed).uniform(-8, 40, (7, 2))
    expected = rasterise_polygons([polygon], (25, 33))
    np.testing.assert_array_equal(rasterise_contours(create_batch(polygon), (25, 33))[0], expected)


@given(st.floats(0.2, 1), st.floats(0, 3), st.floats(0, 3), st.integers(150, 200))
def test_ellipse_fit_equals_opencv(ratio, angle, noise, arc_points):
    points = Ellipse(400, 250, 200, 200 * ratio, angle).sample_points(200)[:arc_points]
    points += np.random.default_rng(0).normal(0, noise, points.shape)
    actual = fit_ellipse_contours(create_batch(points), 64)[0].numpy()
    assert np.abs(fit_ellipse(points).compute_signed_distance(actual)).max() < 0.05


def test_perimeter_and_hausdorff_distance_of_rectangles():
    small, large = create_batch([(0, 0), (4, 0), (4, 2), (0, 2)]), create_batch([(0, 0), (7, 0), (7, 6), (0, 6)])
    assert compute_perimeters(large).item() == 26
    assert compute_hausdorff_distances(small, large).item() == pytest.approx(5)
    assert compute_hausdorff_distances(large, small).item() == pytest.approx(5)
