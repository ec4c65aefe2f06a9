import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.stats import binom

from calfair.drift.dispersion import dispersion
from calfair.drift.evidence import Contrast, RatePair
from calfair.drift.weeks import WEEKS, Weekly, between
from calfair.drift.windows import SPACED

samples = st.integers(1, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def pair(hits, trials, other_hits, other_trials, bunch=1):
    def weekly(hits, trials):
        hits, trials = (np.resize(each, (WEEKS, 1)).astype(float) for each in (hits, trials))
        return Weekly(hits, trials, bunch * trials)

    return Contrast.of(weekly(hits, trials), weekly(other_hits, other_trials))


@given(samples, samples, st.floats(0.2, 5))
def test_z_is_the_signed_root_of_a_numerically_maximised_likelihood_ratio(own, other, null):
    def loss(own_rate, other_rate):
        return -binom.logpmf(*own, own_rate) - binom.logpmf(*other, other_rate)

    seen = own[0] / own[1], other[0] / other[1]
    best = minimize_scalar(
        lambda rate: loss(null * rate, rate), bounds=(0, min(1, 1 / null)), options={"xatol": 1e-10}
    )
    z = RatePair(*np.array([seen[0], own[1], seen[1], other[1]])).z(null)

    assert z**2 == pytest.approx(2 * (best.fun - loss(*seen)), abs=1e-3)
    assert z * (seen[0] - null * seen[1]) >= 0


def test_a_group_that_is_busy_in_everyones_bad_weeks_is_at_parity():
    # Pooled, these are 28% against 72%.
    rates = pair([18, 10], [90, 10], [2, 90], [10, 90]).rates(between(0, np.array([52])))

    assert rates.ratio.item() == pytest.approx(1)


def test_the_ratio_is_mantel_and_haenszels():
    a, n, c, m = np.random.default_rng(0).integers([[0], [10], [0], [10]], [[10], [50]] * 2, (4, 8))
    rates = pair(a, n, c, m).rates(between(0, np.array([8])))

    assert rates.ratio.item() == pytest.approx((a * m / (n + m)).sum() / (c * n / (n + m)).sum())


def test_bunches_of_four_count_as_a_quarter_of_the_leads():
    rates = pair(8, 20, 40, 80, bunch=4).rates(between(0, np.array([10])))

    assert (rates.own_size.item(), rates.other_size.item()) == pytest.approx((50, 200))


def test_weeks_are_counted_back_from_the_last_whole_day_and_later_days_are_left_out():
    age = np.array([-1, 0, 6, 7, 7 * WEEKS])
    weekly = Weekly.from_days(age, np.zeros(5, int), 1, [10.0 ** np.arange(5)] * 3)

    assert weekly.hits[:, 0].tolist() == [110, 1000, *[0] * (WEEKS - 2)]


def factor(rate, window=1):
    rng = np.random.default_rng(1)
    weeks = pair(rng.binomial(2000, rate, WEEKS), 2000, rng.binomial(2000, 0.5, WEEKS), 2000)
    return dispersion(weeks, SPACED)[window == SPACED].item()


def test_sampling_noise_alone_is_not_discounted():
    assert 1 <= factor(0.5) < 1.4


def test_weekly_shocks_are_discounted_by_about_their_share_of_the_variance():
    sampling = 2 * 0.25 / 2000
    shocks = np.random.default_rng(2).normal(0, np.sqrt(4 * sampling), WEEKS)

    assert 4 < factor(0.5 + shocks) < 10


@pytest.mark.parametrize("step_age", [4, 60])
def test_a_lasting_step_is_not_mistaken_for_a_wobble(step_age):
    assert factor(np.where(np.arange(WEEKS) < step_age, 0.2, 0.5), window=4) < 4
