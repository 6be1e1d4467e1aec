import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve

from delineo.contours.classic import compute_classic_gvf, compute_image_edges, compute_vfc
from delineo.contours.gvf import (
    compute_edge_map,
    compute_gradient,
    compute_gvf,
    compute_gvf_target,
    compute_reference_gvf,
)


def create_disc(radius=14.0, centre=(30.0, 22.0), shape=(48, 64)):
    y, x = np.indices(shape)
    return torch.tensor(np.clip(radius - np.hypot(x - centre[0], y - centre[1]) + 0.5, 0, 1)).float()[None, None]


def create_random_labels(seed):
    return (torch.rand(2, 1, 17, 23, generator=torch.Generator().manual_seed(seed)) > 0.7).float()


def test_gvf_converges_to_exact_solution():
    edges = compute_edge_map(create_disc(5, (9, 7), (16, 20))).double()
    gradient = compute_gradient(edges)[0].numpy()

    def create_second_difference(n):
        return sparse.diags([np.ones(n - 1), np.r_[-1, np.full(n - 2, -2.0), -1], np.ones(n - 1)], [-1, 0, 1])

    weight = (gradient**2).sum(0).ravel()
    system = (
        sparse.diags(weight) - 0.2 * sparse.kronsum(create_second_difference(20), create_second_difference(16))
    ).tocsc()
    exact = [spsolve(system, weight * component.ravel()).reshape(16, 20) for component in gradient]
    np.testing.assert_allclose(compute_gvf(edges, steps=3000)[0], exact, atol=1e-6)


@pytest.mark.parametrize("steps", [0, 1, 2, 3, 25, 80])
@pytest.mark.parametrize(("shape", "mu"), [((1, 1), 0.2), ((1, 9), 0.2), ((30, 21), 0.05), ((40, 4000), 0.2)])
def test_gvf_equals_reference_iteration(shape, mu, steps):
    # The widest image is processed in several strips.
    edges = torch.rand(2, 1, *shape, generator=torch.Generator().manual_seed(steps))
    expected = [compute_reference_gvf(item[0].numpy(), mu=mu, steps=steps) for item in edges]
    np.testing.assert_allclose(compute_gvf(edges, mu=mu, steps=steps), expected, atol=1e-5)


@given(st.integers(0, 1000))
def test_flipping_a_label_flips_its_field(seed):
    label = create_random_labels(seed)
    for axis, signs in ((3, [-1, 1]), (2, [1, -1])):
        expected = compute_gvf_target(label, steps=12).flip(axis) * torch.tensor(signs)[:, None, None]
        torch.testing.assert_close(compute_gvf_target(label.flip(axis), steps=12), expected)


@given(st.integers(0, 1000))
def test_rotating_a_label_rotates_its_vectors(seed):
    x, y = compute_gvf_target(create_random_labels(seed), steps=12).rot90(1, (2, 3)).unbind(1)
    torch.testing.assert_close(
        compute_gvf_target(create_random_labels(seed).rot90(1, (2, 3)), steps=12), torch.stack([y, -x], 1)
    )


def test_batch_items_are_independent():
    label = create_random_labels(1)
    torch.testing.assert_close(compute_gvf_target(label)[1:], compute_gvf_target(label[1:]))


def test_the_field_points_at_the_boundary_from_both_sides_and_decays():
    force_x = compute_gvf_target(create_disc())[0, 0, 22]
    assert (force_x[36:44] > 0).all()
    assert (force_x[45:53] < 0).all()
    assert force_x[46].abs() > 10 * force_x[60].abs()


def test_an_empty_label_has_no_force():
    assert compute_gvf_target(torch.zeros(1, 1, 9, 9)).abs().max() < 1e-12


def test_target_stays_on_label_device():
    assert compute_gvf_target(torch.zeros(1, 1, 9, 9, device="meta"), steps=2).device.type == "meta"


@pytest.mark.parametrize(("shape", "mu", "message"), [((9, 9), 0.2, r"got \(9, 9\)"), ((1, 1, 9, 9), 0.3, "stable")])
def test_invalid_arguments_raise_with_value(shape, mu, message):
    with pytest.raises(ValueError, match=message):
        compute_gvf(torch.zeros(shape), mu=mu)


@pytest.mark.parametrize(("force", "extent"), [(compute_classic_gvf, 40), (compute_vfc, 10)])
def test_classic_forces_point_at_an_images_edge(force, extent):
    field = force(compute_image_edges(create_disc()[0, 0].numpy(), 1.0), extent)
    assert field[0, 22, 40] > 0 > field[0, 22, 48]
    assert field[1, 32, 30] > 0 > field[1, 40, 30]
