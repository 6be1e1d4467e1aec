import math

import numpy as np
import pytest

from delineo.measures.biometry import (
    compute_ellipse_circumference,
    compute_hadlock_age,
    compute_head_centile,
    compute_intergrowth_age,
)


@pytest.mark.parametrize(("a", "b"), [(0, 0), (5, 5), (40, 31), (10, 30)])
def test_circumference_equals_the_integral(a, b):
    angle = np.linspace(0, 2 * np.pi, 500, endpoint=False)
    integral = 2 * np.pi * np.hypot(a * np.sin(angle), b * np.cos(angle)).mean()
    assert compute_ellipse_circumference(a, b) == pytest.approx(integral, rel=1e-7)


@pytest.mark.parametrize(("hc_mm", "weeks"), [(100, 14.66), (175, 20.02), (300, 33.26)])
def test_hadlock_age_matches_published_values(hc_mm, weeks):
    assert compute_hadlock_age(hc_mm) == pytest.approx(weeks, abs=0.005)


def test_intergrowth_age_matches_published_value():
    assert compute_intergrowth_age(250) * 7 == pytest.approx(189.8, abs=0.05)


@pytest.mark.parametrize(("hc_mm", "centile"), [(157.6, 2.28), (172.5, 50), (187.4, 97.72)])
def test_centile_matches_published_values_at_twenty_weeks(hc_mm, centile):
    assert compute_head_centile(hc_mm, 20) == pytest.approx(centile, abs=0.25)


@pytest.mark.parametrize("hc_mm", [-1, 0, 0.01, 67, 361, 1e9, math.inf, math.nan])
def test_age_is_none_outside_the_range(hc_mm):
    assert compute_hadlock_age(hc_mm) is None
    assert compute_intergrowth_age(hc_mm) is None


@pytest.mark.parametrize(("hc_mm", "weeks"), [(100, 13.9), (330, 40.1), (0, 20), (math.nan, 20), (170, math.nan)])
def test_centile_is_none_outside_the_range(hc_mm, weeks):
    assert compute_head_centile(hc_mm, weeks) is None
