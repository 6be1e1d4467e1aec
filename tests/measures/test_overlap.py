import numpy as np
import pytest

from delineo.core.errors import InputError
from delineo.measures.overlap import compute_circumference_errors, compute_hausdorff_distance, compute_overlap_scores


def create_band_mask(start, stop):
    mask = np.zeros((10, 10), bool)
    mask[:, start:stop] = True
    return mask


def create_circle(radius, count=1000):
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return radius * np.stack([np.cos(angle), np.sin(angle)], axis=1)


def test_overlap_of_two_bands_matches_pixel_counts():
    expected = {"aol": 3 / 6, "dsc": 6 / 9, "accuracy": 0.7, "tpf": 3 / 4, "fpf": 2 / 6}
    assert compute_overlap_scores(create_band_mask(1, 6), create_band_mask(0, 4)) == pytest.approx(expected)


def test_overlap_counts_only_pixels_within_the_region():
    prediction, reference = np.random.default_rng(0).random((2, 10, 10)) > 0.5
    assert compute_overlap_scores(prediction, reference, create_band_mask(2, 7)) == compute_overlap_scores(
        prediction[:, 2:7], reference[:, 2:7]
    )


def test_empty_masks_give_defined_scores():
    empty, band = create_band_mask(0, 0), create_band_mask(0, 4)
    assert compute_overlap_scores(empty, band) == {"aol": 0, "dsc": 0, "accuracy": 0.6, "tpf": 0, "fpf": 0}
    assert compute_overlap_scores(band, empty) == {"aol": 0, "dsc": 0, "accuracy": 0.6, "tpf": 1, "fpf": 0.4}
    assert compute_overlap_scores(empty, empty) == {"aol": 1, "dsc": 1, "accuracy": 1, "tpf": 1, "fpf": 0}


def test_broadcastable_shapes_are_rejected():
    with pytest.raises(InputError, match=r"\(10, 10\), but got \(1, 10\)"):
        compute_overlap_scores(create_band_mask(0, 4)[:1], create_band_mask(0, 4))


def test_hausdorff_of_circles_equals_their_offset():
    assert compute_hausdorff_distance(create_circle(10), create_circle(13), miss=99) == pytest.approx(3)
    assert compute_hausdorff_distance(
        create_circle(10) + np.array([0, 2]), create_circle(10), miss=99
    ) == pytest.approx(2)


def test_hausdorff_detects_an_outlier_in_either_set():
    with_outlier = np.vstack([create_circle(10), [[15, 0]]])
    assert (
        compute_hausdorff_distance(with_outlier, create_circle(10), miss=99)
        == compute_hausdorff_distance(create_circle(10), with_outlier, miss=99)
        == pytest.approx(5)
    )


@pytest.mark.parametrize("count", [1, 7, 400])
def test_hausdorff_equals_the_maximum_over_all_pairs(count):
    first, second = np.split(np.random.default_rng(count).random((count + 300, 2)) * 1000, [count])
    distances = np.linalg.norm(first[:, None] - second, axis=2)
    expected = max(distances.min(axis=0).max(), distances.min(axis=1).max())
    assert compute_hausdorff_distance(first, second, miss=99) == pytest.approx(expected)


def test_hausdorff_returns_the_penalty_for_a_missing_contour():
    no_points = np.empty((0, 2))
    assert (
        compute_hausdorff_distance(None, create_circle(1), miss=99)
        == compute_hausdorff_distance(no_points, create_circle(1), miss=99)
        == 99
    )
    assert compute_hausdorff_distance(create_circle(1), no_points, miss=99) == 99
    assert compute_hausdorff_distance(None, no_points, miss=99) == 0


@pytest.mark.parametrize("points", [create_circle(1).T, np.array([[0, np.nan]])])
def test_hausdorff_rejects_invalid_points(points):
    with pytest.raises(InputError, match="prediction"):
        compute_hausdorff_distance(points, create_circle(1), miss=99)


def test_circumference_errors_are_signed_and_absolute():
    assert compute_circumference_errors(98, 100) == (-2, 2)
    assert compute_circumference_errors(None, 100) == (-100, 100)
