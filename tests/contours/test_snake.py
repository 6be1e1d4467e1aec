import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from delineo.contours.gvf import compute_gvf_target
from delineo.contours.initialisation import fit_hough_circle, fit_rotated_ellipse
from delineo.contours.snake import evolve_snakes, resample_contours
from delineo.core.config import SnakeConfig
from delineo.geometry.ellipse import Ellipse, fit_ellipse
from delineo.geometry.polygons import compute_area_and_centroid, compute_dice, find_contours, rasterise_polygons

SHAPE = (96, 128)


def create_field(curve):
    fine = rasterise_polygons([(curve + 0.5) * 8 - 0.5], (8 * SHAPE[0], 8 * SHAPE[1]))
    region = torch.nn.functional.avg_pool2d(torch.tensor(fine).float()[None, None], 8)
    return compute_gvf_target(region).numpy()


@given(st.floats(55, 70), st.floats(44, 52), st.floats(28, 36), st.floats(0, 3))
def test_octagon_converges_to_ellipse_with_subpixel_error(x, y, a, angle):
    reference = Ellipse(x, y, a, 0.8 * a, angle)
    start = resample_contours(Ellipse(x + 1, y - 1, a + 4, 0.8 * a + 4, angle).sample_points(8)[None], 128)
    snakes = evolve_snakes(create_field(reference.sample_points()), start, SnakeConfig())
    assert snakes.converged.all()
    assert np.abs(reference.compute_signed_distance(snakes.curves[0])).max() < 0.25
    assert fit_ellipse(snakes.curves[0]).a == pytest.approx(a, abs=0.1)


@pytest.mark.parametrize(("alpha", "beta"), [(0.7, 0), (0, 30), (2, 10)])
def test_without_force_a_circle_shrinks_at_the_analytic_rate(alpha, beta):
    config = SnakeConfig(alpha=alpha, beta=beta, points=32, max_steps=20, tolerance=0)
    curve = evolve_snakes(
        np.zeros((1, 2, *SHAPE), np.float32), Ellipse(60, 50, 30, 30, 0).sample_points(32)[None], config
    ).curves[0]
    second_difference = 2 - 2 * np.cos(2 * np.pi / 32)
    expected = 30 / (1 + config.step * (alpha * second_difference + beta * second_difference**2)) ** 20
    np.testing.assert_allclose(np.hypot(*(curve - (60, 50)).T), expected, rtol=1e-3)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(("alpha", "beta"), [(0.7, 0), (2, 10)])
def test_preserve_area_cancels_shrinking(convert, direction, alpha, beta):
    initial = resample_contours(Ellipse(60, 50, 30, 20, 0.4).sample_points()[None, ::direction], 64)
    fields = np.zeros((1, 2, *SHAPE), np.float32)

    def compute_area_ratio(preserve_area):
        config = SnakeConfig(alpha=alpha, beta=beta, max_steps=30, tolerance=0, preserve_area=preserve_area)
        final = np.asarray(evolve_snakes(convert(fields), convert(initial), config).curves)
        return compute_area_and_centroid(final[0])[0] / compute_area_and_centroid(initial[0])[0]

    assert compute_area_ratio(False) < 0.9
    assert compute_area_ratio(True) == pytest.approx(1, abs=0.01)


def test_moving_snake_is_not_converged():
    field, start = (
        create_field(Ellipse(60, 50, 30, 30, 0).sample_points()),
        Ellipse(60, 50, 38, 38, 0).sample_points(128)[None],
    )
    assert not evolve_snakes(field, start, SnakeConfig(max_steps=10)).converged[0]
    assert evolve_snakes(field, start, SnakeConfig()).converged[0]


def test_a_batch_gives_each_snake_its_own_result_in_numpy_and_torch():
    fields = np.concat([create_field(Ellipse(60, 50, r, r, 0).sample_points()) for r in (20, 35)])
    starts = np.stack([Ellipse(60, 50, r, r, 0).sample_points(128) for r in (36, 27, 18)])
    image_indices = np.array([1, 0, 0])
    batch = evolve_snakes(fields, starts, SnakeConfig(), image_indices=image_indices).curves
    expected = [
        evolve_snakes(fields[[image_index]], start[None], SnakeConfig()).curves[0]
        for image_index, start in zip(image_indices, starts, strict=True)
    ]
    tensors = evolve_snakes(
        torch.tensor(fields), torch.tensor(starts), SnakeConfig(), image_indices=torch.tensor(image_indices)
    ).curves
    np.testing.assert_allclose(batch, expected, atol=2e-3)
    np.testing.assert_allclose(batch, tensors, atol=2e-3)
    np.testing.assert_allclose(np.hypot(*(batch - (60, 50)).T).mean(0), [35, 20, 20], atol=0.1)


def test_on_an_accelerator_the_loop_never_reads_a_value():
    # The meta device holds no data, so any wait for a result would raise.
    fields, curves = torch.zeros(2, 2, 20, 20, device="meta"), torch.zeros(2, 16, 2, device="meta")
    assert evolve_snakes(fields, curves, SnakeConfig(max_steps=20)).curves.device.type == "meta"


def test_on_an_accelerator_a_second_call_uses_no_host_tensor_and_no_float64():
    class RejectHostTensors(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            assert not any(torch.is_tensor(leaf) and leaf.is_cpu for leaf in tree_leaves((args, kwargs))), function
            assert not any(getattr(leaf, "dtype", leaf) is torch.float64 for leaf in tree_leaves((args, kwargs)))
            return function(*args, **(kwargs or {}))

    fields, curves = torch.zeros(2, 2, 20, 20, device="meta"), torch.zeros(2, 16, 2, device="meta")
    evolve_snakes(fields, curves, SnakeConfig(max_steps=2, preserve_area=True))
    with RejectHostTensors():
        evolve_snakes(fields, curves, SnakeConfig(max_steps=2, preserve_area=True))


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
@pytest.mark.parametrize(("points", "alpha", "beta"), [(8, 0.7, 0), (37, 0, 0), (128, 0.02, 0), (200, 50, 400)])
def test_one_step_solves_the_equation_also_from_outside_the_image(convert, points, alpha, beta):
    field = np.random.default_rng(points).normal(0, 0.3, (1, 2, *SHAPE)).astype(np.float32)
    start = Ellipse(60, 50, 70, 55, 0.2).sample_points(points)[None]
    config = SnakeConfig(alpha=alpha, beta=beta, max_steps=1)
    x = resample_contours(start, points)[0].clip(0, np.subtract(SHAPE[::-1], 1.001))
    v = np.stack([map_coordinates(plane, x.T[::-1], order=1) for plane in field[0]], 1)
    identity = np.eye(points)
    second_difference = 2 * identity - np.roll(identity, 1, 0) - np.roll(identity, -1, 0)
    displaced = x + config.step * v / (np.hypot(*v.T)[:, None] + config.softness)
    expected = np.linalg.solve(
        identity + config.step * (alpha * second_difference + beta * second_difference @ second_difference), displaced
    )
    np.testing.assert_allclose(evolve_snakes(convert(field), convert(start), config).curves[0], expected, atol=3e-3)


@pytest.mark.parametrize("rows", [40, 700, 4096])
def test_snake_is_independent_of_batch_size_and_order(rows):
    random = np.random.default_rng(rows)
    fields = random.standard_normal((12, 2, rows, 16), np.float32) / 25  # Stronger noise would magnify rounding.
    starts = Ellipse(8, rows - 12, 6, 9, 0).sample_points(200) + random.normal(0, 1, (50, 1, 2))
    image_indices, config = random.integers(0, 12, 50), SnakeConfig(max_steps=15)
    expected = [
        evolve_snakes(fields[[image_index]], start[None], config).curves[0]
        for image_index, start in zip(image_indices, starts, strict=True)
    ]
    np.testing.assert_allclose(
        evolve_snakes(fields, starts, config, image_indices=image_indices).curves, expected, atol=0.02
    )


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_nan_field_affects_only_its_own_snake(convert):
    fields = create_field(Ellipse(60, 50, 30, 30, 0).sample_points()).repeat(3, 0)
    fields[1] = np.nan
    starts = Ellipse(60, 50, 33, 33, 0).sample_points(128)[None].repeat(3, 0)
    snakes = evolve_snakes(convert(fields), convert(starts), SnakeConfig())
    assert snakes.converged.tolist() == [True, False, True]
    np.testing.assert_allclose(np.hypot(*(np.asarray(snakes.curves)[::2] - (60, 50)).T), 30, atol=0.3)


def test_oversized_field_raises_with_shape():
    with pytest.raises(ValueError, match="got 2 and 40000"):
        evolve_snakes(np.zeros((1, 2, 2, 40_000), np.float32), np.zeros((1, 8, 2)), SnakeConfig())


def test_concave_shape_is_preserved():
    shape = np.array([(20, 20), (100, 20), (100, 70), (80, 70), (80, 35), (40, 35), (40, 70), (20, 70)], float) + 0.5
    reference = rasterise_polygons([shape], SHAPE)
    start = resample_contours(find_contours(np.roll(reference, 2, 1))[0][None], 200)
    assert (
        compute_dice(
            rasterise_polygons(evolve_snakes(create_field(shape), start, SnakeConfig(alpha=0.1)).curves, SHAPE),
            reference,
        )
        > 0.99
    )


def test_resampling_spaces_points_evenly():
    square = np.array([[(0, 0), (2, 0), (2, 0), (2, 2), (0, 2)]], float)
    expected = [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2), (0, 1)]
    np.testing.assert_allclose(
        resample_contours(np.concat([square, 3 * square]), 8), [expected, np.multiply(expected, 3)], atol=1e-6
    )


@pytest.mark.parametrize(
    ("start", "reference"),
    [(fit_hough_circle, Ellipse(70, 45, 25, 24, 0)), (fit_rotated_ellipse, Ellipse(60, 50, 40, 15, 0.5))],
)
def test_snake_converges_from_automatic_initial_contours(start, reference):
    field = create_field(reference.sample_points())
    curve = evolve_snakes(field, resample_contours(start(field[0])[None], 128), SnakeConfig()).curves[0]
    assert np.abs(reference.compute_signed_distance(curve)).max() < 0.5
    assert start(np.zeros_like(field[0])) is None
