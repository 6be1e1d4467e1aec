import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from delineo.core.calibration import Calibration
from delineo.quality.calibration import apply_calibration, compute_doubt, predict_dice
from delineo.quality.checks import QualityCheck
from delineo.training.calibration import fit_calibration

CALIBRATION = Calibration(
    intercept=-3, terms={"expected_error": (1, 0)}, min_dice=0.9, threshold_scales={"expected_error": 4}
)


def create_checks(**ratios):
    return [QualityCheck(name, ratio, name) for name, ratio in ratios.items()]


def test_a_calibration_scales_thresholds_and_predicts_dice():
    checks, dice = apply_calibration(CALIBRATION, create_checks(expected_error=2, truncation=0.3))
    assert dice == pytest.approx(1 / (1 + 2 * np.exp(-3)))
    assert [check.threshold_ratio for check in checks] == pytest.approx([0.5, 0.3, (1 - dice) / 0.1])


def test_a_result_without_features_has_no_predicted_dice():
    checks, dice = apply_calibration(CALIBRATION, create_checks(no_object=np.inf))
    assert (dice, compute_doubt(checks)) == (None, 1)


@given(st.floats(0, 50), st.floats(0, 3), st.booleans())
def test_doubt_exceeds_one_half_exactly_if_a_check_fails(error, truncation, is_calibrated):
    checks = create_checks(expected_error=error, truncation=truncation)
    checks = apply_calibration(CALIBRATION, checks)[0] if is_calibrated else checks
    assert 0 <= compute_doubt(checks) <= 1
    assert (compute_doubt(checks) > 0.5) == any(check.threshold_ratio > 1 for check in checks)


def test_the_fit_recovers_the_informative_check_and_passes_good_results():
    rng = np.random.default_rng(0)
    ratios = np.exp(rng.normal(0, 0.7, (400, 2)))
    samples = [{"expected_error": error, "weak_field": noise} for error, noise in ratios]
    calibration = fit_calibration(samples, 1 / (1 + 0.05 * ratios[:, 0]), samples)
    assert predict_dice(calibration, {"expected_error": 2, "weak_field": 0.2}) == pytest.approx(1 / 1.1, abs=0.006)
    doubts = [compute_doubt(apply_calibration(calibration, create_checks(**sample))[0]) for sample in samples]
    assert np.mean(np.array(doubts) <= 0.5) >= 0.99
