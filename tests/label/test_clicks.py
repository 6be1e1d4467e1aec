import numpy as np
import pytest

from delineo.core.errors import InputError
from delineo.geometry.polygons import compute_area_and_centroid
from delineo.label.clicks import create_polygon_from_clicks


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_and_repeated_corners_give_the_rectangle(seed):
    corners = np.array([[0, 0], [40, 0], [40, 10], [0, 10], [40, 0]], float)
    polygon = create_polygon_from_clicks(np.random.default_rng(seed).permutation(corners))
    assert polygon.tolist() == [[0, 0], [40, 0], [40, 10], [0, 10]]


def test_a_crescent_whose_centre_lies_outside_it_is_followed():
    arc = np.exp(1j * np.linspace(0, np.pi, 16))
    path = np.concatenate([100 * arc, 70 * arc[::-1]])
    crescent = np.column_stack([path.real, path.imag])
    polygon = create_polygon_from_clicks(np.random.default_rng(0).permutation(crescent))
    assert compute_area_and_centroid(polygon)[0] == pytest.approx(compute_area_and_centroid(crescent)[0])


@pytest.mark.parametrize(("count", "message"), [(5, "enclose nothing"), (201, "at most 200")])
def test_points_in_a_line_and_too_many_points_are_refused(count, message):
    with pytest.raises(InputError, match=message):
        create_polygon_from_clicks(np.arange(count)[:, None] * np.array([3.0, 1.0]))
