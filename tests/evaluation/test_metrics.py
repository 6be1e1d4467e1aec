import numpy as np
import pytest

from delineo.core.frame import Frame
from delineo.core.result import Result
from delineo.datasets.cases import MAIN_CLASS, Case, LabelledImage, LoadedCase
from delineo.evaluation.scoring import compute_means, compute_pooled_dice, score_result

COLUMNS = np.indices((10, 10))[1]
FRAME = Frame(np.zeros((10, 10), np.uint8))


def score_masks(predicted_width, labelled_width, label_type="pockets", masks=None, **labels):
    mask = predicted_width > COLUMNS
    result = Result("ok", "", None, mask, (), None, probability=mask * np.uint8(255), masks=masks or {})
    reference = LabelledImage(FRAME, labelled_width > COLUMNS, **labels)
    case = Case("a", "a", None, class_names=tuple(reference.class_masks))
    return score_result(result, LoadedCase(case, reference), label_type)


@pytest.mark.parametrize(("label_type", "metric"), [("pockets", "dsc"), ("region", "dsc"), ("vessels", "f1")])
def test_two_empty_masks_do_not_lift_a_mean_and_a_false_object_lowers_it(label_type, metric):
    half, empty, false = (score_masks(*widths, label_type) for widths in ((2, 6), (0, 0), (1, 0)))
    assert compute_means([half, empty])[metric] == 0.5
    assert compute_means([half, empty, false])[metric] == 0.25


def test_pooled_dice_counts_all_pixels_together():
    assert compute_pooled_dice([score_masks(2, 6), score_masks(1, 0), score_masks(0, 0)]) == pytest.approx(4 / 9)


def test_a_partial_label_is_scored_by_sensitivity_alone():
    row = score_masks(3, 4, "vessels", ignore_masks={MAIN_CLASS: COLUMNS >= 4})
    assert compute_means([row]) == {"sensitivity": 0.75, "detected": 1, "ok": 1}


def test_a_label_of_one_subclass_is_compared_with_that_class():
    labels = {"class_masks": {"subretinal": COLUMNS < 2}, "scored_class": "subretinal"}
    row = score_masks(8, 2, masks={"subretinal": COLUMNS < 2}, **labels)
    assert (row["dsc"], row["subretinal_dsc"]) == (1, 1)
