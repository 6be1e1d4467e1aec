"""Agreement between two methods that measured the same subjects, with 95% confidence intervals.

Bias and limits of agreement follow Bland and Altman (1999). The intraclass correlation coefficient (ICC) is ICC(A,1)
of McGraw and Wong (1996): two-way, absolute agreement, single measurement, which is ICC(2,1) of Shrout and Fleiss.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from delineo.core.errors import InputError
from delineo.measures.overlap import validate_shapes
from delineo.measures.summary import summarise_metrics

MIN_PAIR_COUNT = 3
LIMIT_Z_SCORE = 1.96
_CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A value with its 95% confidence interval. All three are NaN if the statistic is undefined."""

    value: float
    ci_low: float
    ci_high: float


@dataclass(frozen=True)
class Agreement:
    """Differences are measured − reference. All estimates but `icc` have the unit of the measurements."""

    pair_count: int
    bias: Estimate
    lower_limit: Estimate
    upper_limit: Estimate
    mean_absolute_error: Estimate
    icc: Estimate


def compute_agreement(reference: ArrayLike, measured: ArrayLike) -> Agreement:
    """Compare two (subjects,) arrays. The interval of the mean absolute error is a seeded bootstrap."""
    reference, measured = np.asarray(reference, np.float64), np.asarray(measured, np.float64)
    validate_shapes(reference, measured=measured)
    if (count := reference.size) < MIN_PAIR_COUNT:
        raise InputError(f"Agreement needs at least {MIN_PAIR_COUNT} pairs of values; got {count}.")
    differences = measured - reference
    error = summarise_metrics([{"error": value} for value in np.abs(differences)], ["error"])["error"]
    bias, deviation = float(differences.mean()), float(differences.std(ddof=1))
    margin = math.sqrt(compute_f_quantiles(_CONFIDENCE, 1, count - 1)) * deviation  # t² follows F(1, n − 1).
    limit_margin = margin * math.sqrt(1 / count + LIMIT_Z_SCORE**2 / (2 * (count - 1)))
    return Agreement(
        pair_count=count,
        bias=_create_symmetric_estimate(bias, margin / math.sqrt(count)),
        lower_limit=_create_symmetric_estimate(bias - LIMIT_Z_SCORE * deviation, limit_margin),
        upper_limit=_create_symmetric_estimate(bias + LIMIT_Z_SCORE * deviation, limit_margin),
        mean_absolute_error=Estimate(error["mean"], error["ci_low"], error["ci_high"]),
        icc=compute_icc(np.column_stack([reference, measured])),
    )


def compute_icc(ratings: ArrayLike) -> Estimate:
    """ICC(A,1) of (subjects, raters) values, with the F interval at Satterthwaite's degrees of freedom."""
    ratings = np.asarray(ratings, np.float64)
    n, k = ratings.shape
    if not np.ptp(ratings):
        return Estimate(math.nan, math.nan, math.nan)
    subject_means, rater_means = ratings.mean(axis=1, keepdims=True), ratings.mean(axis=0)
    subject_ms, rater_ms = k * subject_means.var(ddof=1), n * rater_means.var(ddof=1)
    error_ms = np.sum((ratings - subject_means - rater_means + ratings.mean()) ** 2) / ((n - 1) * (k - 1))
    icc = float((subject_ms - error_ms) / (subject_ms + (k - 1) * error_ms + k * (rater_ms - error_ms) / n))
    rater_term, error_term = k * icc * rater_ms, (n * (1 - icc) + k * icc * (n - 1)) * error_ms
    if icc >= 1 or not (subject_ms and rater_term + error_term):
        return Estimate(icc, icc, icc)
    degrees = (rater_term + error_term) ** 2 / (rater_term**2 / (k - 1) + error_term**2 / ((n - 1) * (k - 1)))
    scaled_ms = subject_ms / compute_f_quantiles([(1 + _CONFIDENCE) / 2, (1 - _CONFIDENCE) / 2], n - 1, degrees)
    low, high = n * (scaled_ms - error_ms) / (k * rater_ms + (k * n - k - n) * error_ms + n * scaled_ms)
    return Estimate(icc, float(low), float(high))


def compute_f_quantiles(probabilities: ArrayLike, d1: float, d2: float) -> NDArray[np.float64]:
    """Quantiles of the F distribution with `d1` and `d2` degrees of freedom, to about five digits.

    The density of z = ln F is integrated on a grid that is finest at 0, where it peaks. SciPy has this function, but
    is too large for the install without the extra `train`.
    """
    u = np.linspace(-13, 13, 20_001)
    z = np.sinh(u) / 1000
    log_density = d1 / 2 * z - (d1 + d2) / 2 * np.logaddexp(0, z + math.log(d1 / d2))
    weights = np.exp(log_density - log_density.max()) * np.cosh(u)
    return np.exp(np.interp(np.asarray(probabilities), (np.cumsum(weights) - weights / 2) / weights.sum(), z))


def _create_symmetric_estimate(value: float, margin: float) -> Estimate:
    return Estimate(value, value - margin, value + margin)
