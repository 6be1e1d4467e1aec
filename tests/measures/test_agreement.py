import numpy as np
import pytest
from scipy.special import fdtri

from delineo.core.errors import InputError
from delineo.measures.agreement import compute_agreement, compute_f_quantiles, compute_icc

# Shrout and Fleiss (1979), table 2: six subjects and four raters.
RATINGS = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
# Bland and Altman (1986): peak expiratory flow of 17 subjects, in l/min, by two meters.
LARGE_METER = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
MINI_METER = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]


@pytest.mark.parametrize("degrees", [(1, 2), (2, 0.5), (5, 4.79), (1, 10_000), (9999, 3), (99_999, 80_000.5)])
def test_f_quantiles_match_scipy(degrees):
    probabilities = [0.025, 0.95, 0.975]
    assert compute_f_quantiles(probabilities, *degrees) == pytest.approx(fdtri(*degrees, probabilities), rel=1e-4)


def test_icc_matches_the_published_example():
    assert compute_icc(RATINGS) == pytest.approx((0.290, 0.019, 0.761), abs=5e-4)


def test_bias_and_limits_match_the_published_example():
    agreement = compute_agreement(MINI_METER, LARGE_METER)
    assert agreement.pair_count == 17
    assert agreement.bias == pytest.approx((-2.1, -22.0, 17.8), abs=0.06)
    # The mean ± 1.96 standard deviations of 38.77, each ± t(16) × 38.77 × √(1/17 + 1.96²/32).
    assert agreement.lower_limit == pytest.approx((-78.1, -112.9, -43.3), abs=0.06)
    assert agreement.upper_limit == pytest.approx((73.9, 39.1, 108.6), abs=0.06)
    error = agreement.mean_absolute_error
    assert error.ci_low < error.value == pytest.approx(492 / 17) and error.value < error.ci_high


def test_icc_interval_covers_the_true_value():
    generator = np.random.default_rng(0)
    samples = generator.normal(0, 2, (400, 30, 1)) + generator.normal(0, 1, (400, 30, 2))
    coverage = np.mean([low <= 0.8 <= high for _, low, high in map(compute_icc, samples)])
    assert 0.92 < coverage < 0.98


@pytest.mark.filterwarnings("error")
def test_degenerate_samples():
    assert compute_agreement([1, 2, 3], [1, 2, 3]).icc == (1, 1, 1)
    offset = compute_agreement([1, 2, 3], [2, 3, 4])
    assert (offset.bias, offset.icc.value) == ((1, 1, 1), pytest.approx(2 / 3))
    assert np.isnan(compute_agreement([5, 5, 5], [5, 5, 5]).icc).all()


@pytest.mark.parametrize(("reference", "measured"), [([1, 2], [1, 2]), ([1, 2, 3], [1]), ([1, 2, 3], [1, 2, np.nan])])
def test_invalid_samples_raise(reference, measured):
    with pytest.raises(InputError):
        compute_agreement(reference, measured)
