import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.stats import binom, binomtest, chi2, chi2_contingency

from calfair.metrics.intervals import ratio_deviance, ratio_interval, wilson

samples = st.integers(1, 10_000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def pearson_statistic(ratio, x, n, x0, n0):
    """The score test of a ratio, with its likeliest rates found by search."""
    counts, sizes, scale = np.array([x, x0]), np.array([n, n0]), np.array([ratio, 1])
    base = minimize_scalar(
        lambda rate: -binom.logpmf(counts, sizes, scale * rate).sum(),
        bounds=(0, min(1, 1 / ratio)),
        options={"xatol": 1e-12},
    ).x
    rates = scale * base
    return ((counts - sizes * rates) ** 2 / (sizes * rates * (1 - rates))).sum()


@given(samples)
def test_wilson_agrees_with_scipy(sample):
    assert wilson(*sample) == pytest.approx(binomtest(*sample).proportion_ci(method="wilson"))


def test_a_rate_of_nothing_has_no_interval():
    assert np.isnan([*wilson(0, 0), *ratio_interval(0, 0, 3, 9), *ratio_interval(3, 9, 0, 0)]).all()


@pytest.mark.parametrize(
    "counts",
    [
        (36, 40, 16, 80),
        (1, 5, 120, 200),
        (9, 20, 4, 9000),
        (20, 20, 5, 9),
        (4, 318, 268_004, 295_197),
    ],
)
def test_the_ends_of_a_ratio_are_where_the_score_test_rejects(counts):
    for end in ratio_interval(*counts):
        assert pearson_statistic(end, *counts) == pytest.approx(chi2.ppf(0.95, 1), rel=1e-4)


@pytest.mark.parametrize(("n", "n0"), [(3, 12_000_000), (0.19, 1.9), (40, 40)])
def test_with_no_miss_on_either_side_the_ends_are_those_of_each_rate(n, n0):
    ends = ratio_interval(np.nextafter(n, 0), n, n0, n0)
    assert ends == pytest.approx((float(wilson(n, n)[0]), 1 / wilson(n0, n0)[0]), rel=1e-9)


def test_a_ratio_with_a_zero_count_is_bounded_on_one_side():
    low, high = ratio_interval([0, 5, 0], 20, [5, 0, 0], 20)
    assert low[0] == 0 < high[0] < 1 < low[1] < high[1] == np.inf
    assert (low[2], high[2]) == (0, np.inf)


@given(samples, samples)
def test_a_ratio_lies_in_its_interval(own, base):
    low, high = ratio_interval(*own, *base)
    assert low * base[0] / base[1] <= own[0] / own[1]
    assert base[0] == 0 or own[0] / own[1] <= high * base[0] / base[1]


def test_intervals_cover_at_about_95_percent_with_five_selected_leads():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.05, 0.95, 5000)
    wins, base_wins = rng.binomial(5, truth), rng.binomial(200, 0.6, 5000)
    for true, (low, high) in (
        (truth, wilson(wins, 5)),
        (truth / 0.6, ratio_interval(wins, 5, base_wins, 200)),
    ):
        assert 0.94 < ((low <= true) & (true <= high)).mean() < 0.97


@pytest.mark.parametrize(("x", "n", "x0", "n0"), [(0, 30, 40, 200), (5, 5, 9, 80), (9, 20, 4, 90)])
def test_deviance_against_equal_rates_is_the_g_test(x, n, x0, n0):
    g_test = chi2_contingency([[x, n - x], [x0, n0 - x0]], False, "log-likelihood")
    assert ratio_deviance(*np.array([1.0, x, n, x0, n0])) == pytest.approx(g_test.statistic)
