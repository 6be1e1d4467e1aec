import numpy as np
import pytest

from delineo.core.errors import InputError
from delineo.measures.summary import compute_fractions_above, summarise_metrics


def test_mean_and_sd_omit_rows_where_a_metric_does_not_apply():
    rows = [{"dsc": 0.0, "hd": None, "adf": None}, {"dsc": 0.5, "hd": 2, "adf": None}, {"dsc": 1.0}]
    assert summarise_metrics(rows, ["dsc", "hd", "adf"]) == {
        "dsc": {"mean": 0.5, "sd": 0.5, "n": 3, "ci_low": 0, "ci_high": 1},
        "hd": {"mean": 2, "sd": 0, "n": 1, "ci_low": 2, "ci_high": 2},
    }


def test_interval_matches_theory_and_repeats_of_a_patient_do_not_narrow_it():
    values = np.random.default_rng(1).normal(size=200)
    rows = [{"patient": index, "x": value} for index, value in enumerate(values)]
    once, repeated = summarise_metrics(rows, ["x"])["x"], summarise_metrics(rows * 4, ["x"])["x"]
    assert once["ci_high"] - once["ci_low"] == pytest.approx(2 * 1.96 * values.std() / 200**0.5, rel=0.08)
    assert (repeated["ci_low"], repeated["ci_high"]) == pytest.approx((once["ci_low"], once["ci_high"]))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_score_that_is_not_finite_is_an_error(value):
    with pytest.raises(InputError, match="dsc"):
        summarise_metrics([{"dsc": 1}, {"dsc": value}], ["dsc"])
    with pytest.raises(InputError, match="not finite"):
        compute_fractions_above([1, value])


def test_fractions_count_values_strictly_above_each_threshold():
    assert compute_fractions_above([0, 0.8, 0.86, 0.99]) == {
        "0.7": 0.75,
        "0.8": 0.5,
        "0.85": 0.5,
        "0.9": 0.25,
        "0.95": 0.25,
    }
    assert compute_fractions_above([]) == {}
