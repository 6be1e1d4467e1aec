"""Summary statistics of a data set, from one row of scores per image."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError

_RESAMPLE_COUNT = 2000


def summarise_metrics(
    rows: Sequence[Mapping[str, Any]], metrics: Sequence[str], *, patient_key: str = "patient"
) -> dict[str, dict[str, float]]:
    """For each metric: `mean`, `sd` (n − 1), `n`, and a 95% interval of the mean from `ci_low` to `ci_high`.

    The interval is a seeded bootstrap that draws whole patients, since one patient's images are not independent.
    A row without a patient counts as a separate patient. A metric that is `None` or absent does not apply to its row,
    and one that applies to no row is omitted from the result. NaN and infinity are errors.
    """
    summary = {}
    for metric in metrics:
        applicable_rows = [row for row in rows if row.get(metric) is not None]
        if not applicable_rows:
            continue
        values = _validate_finite(metric, [row[metric] for row in applicable_rows])
        low, high = _compute_bootstrap_interval(values, [row.get(patient_key) for row in applicable_rows])
        summary[metric] = {
            "mean": float(values.mean()),
            "sd": float(values.std(ddof=1)) if len(values) > 1 else 0.0,
            "n": len(values),
            "ci_low": low,
            "ci_high": high,
        }
    return summary


def compute_fractions_above(
    values: Sequence[float], thresholds: Sequence[float] = (0.7, 0.8, 0.85, 0.9, 0.95)
) -> dict[str, float]:
    """The fraction of values strictly above each threshold, under keys such as "0.85". Empty if there are no values."""
    scores = _validate_finite("score", values)
    return {f"{threshold:g}": float(np.mean(scores > threshold)) for threshold in thresholds if scores.size}


def _validate_finite(name: str, values: Sequence[float]) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=np.float64)
    if invalid_count := np.count_nonzero(~np.isfinite(array)):
        raise InputError(f"{invalid_count} of {array.size} values of {name} are not finite. A miss needs a score too.")
    return array


def _compute_bootstrap_interval(values: NDArray[np.float64], patients: Sequence[Hashable]) -> tuple[float, float]:
    patient_indices: dict[Hashable, int] = {}
    groups = [
        patient_indices.setdefault(object() if name in (None, "") else name, len(patient_indices)) for name in patients
    ]
    sums, counts = np.bincount(groups, values), np.bincount(groups)
    generator = np.random.default_rng(0)
    draws = (generator.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLE_COUNT))
    low, high = np.percentile([sums[draw].sum() / counts[draw].sum() for draw in draws], [2.5, 97.5])
    return float(low), float(high)
