import numpy as np
import pytest

from delineo.core.errors import InputError
from delineo.measures.vessel_scores import compute_vessel_scores

METRIC_NAMES = ("sensitivity", "specificity", "f1", "accuracy", "auc")


def create_bar_mask(*spans):
    mask = np.zeros((60, 100), bool)
    for top, width in spans:
        mask[top : top + width, 10:90] = True
    return mask


def score_mask(mask, reference, field_of_view=None, **options):
    return compute_vessel_scores(mask.astype(np.uint8) * 255, mask, reference, field_of_view, **options)


@pytest.mark.parametrize("levels", [2, 5, 256])
def test_auc_equals_the_count_over_all_pairs(levels):
    generator = np.random.default_rng(levels)
    probability = generator.integers(levels, size=(20, 20)).astype(np.uint8)
    reference = generator.random((20, 20)) * levels < probability
    differences = probability[reference][:, None].astype(int) - probability[~reference]
    scores = compute_vessel_scores(probability, reference, reference, None, thorough=False)
    assert scores["auc"] == pytest.approx(np.mean((np.sign(differences) + 1) / 2))


def test_scores_match_pixel_counts_over_the_image_and_in_the_field_of_view():
    scores = score_mask(create_bar_mask((11, 4)), create_bar_mask((10, 4)), create_bar_mask((10, 10)), thorough=False)
    assert len(scores) == 10
    assert [scores[name] for name in METRIC_NAMES[:4]] == pytest.approx([0.75, 1 - 80 / 5680, 0.75, 1 - 160 / 6000])
    assert [scores[f"{name}_fov"] for name in METRIC_NAMES] == pytest.approx(
        [0.75, 5 / 6, 0.75, 0.8, (0.75 + 5 / 6) / 2]
    )


def test_no_field_of_view_means_the_whole_image():
    scores = score_mask(create_bar_mask((11, 4)), create_bar_mask((10, 4)))
    assert all(scores[name] == scores[f"{name}_fov"] for name in METRIC_NAMES)


def test_thin_f1_ignores_thick_vessels_and_their_edges():
    reference = create_bar_mask((5, 8), (20, 3), (30, 2), (40, 1))
    assert score_mask(create_bar_mask((4, 10), (30, 2), (40, 1)), reference)["f1_thin"] == 1
    assert score_mask(create_bar_mask((5, 8), (20, 3)), reference)["f1_thin"] == 0
    assert score_mask(create_bar_mask((30, 2), (50, 1)), reference)["f1_thin"] == pytest.approx(2 / 3)


def test_cldice_weighs_length_and_not_width():
    assert score_mask(create_bar_mask((12, 3)), create_bar_mask((10, 7)))["cldice"] == pytest.approx(1)
    assert score_mask(create_bar_mask((10, 5)), create_bar_mask((10, 5), (40, 1)))["cldice"] == pytest.approx(
        2 / 3, abs=0.02
    )
    assert score_mask(create_bar_mask((10, 5)), create_bar_mask((40, 5)))["cldice"] == 0


def test_empty_masks_give_defined_scores():
    miss_scores = score_mask(create_bar_mask(), create_bar_mask((10, 2)))
    assert [miss_scores[name] for name in ("f1", "f1_thin", "cldice", "auc")] == [0, 0, 0, 0.5]
    empty_scores = score_mask(create_bar_mask(), create_bar_mask())
    assert [empty_scores[name] for name in ("f1", "f1_thin", "cldice", "auc")] == [1, 1, 1, 0.5]


def test_float_probabilities_are_rejected():
    with pytest.raises(InputError, match="uint8"):
        compute_vessel_scores(np.zeros((60, 100)), create_bar_mask(), create_bar_mask(), None)
