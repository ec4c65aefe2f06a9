from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calfair.metrics.rates import RATES, confusion, rates
from calfair.metrics.ratios import (
    compare,
    parity_losses,
    point_ratios,
    total_losses,
    verdicts,
    within_band,
)

PPV = RATES.index("ppv")


def selected(*groups):
    """Tables from each group's wins and selected leads."""
    wins, sizes = np.array(groups).T
    return confusion(wins, sizes - wins, 0 * wins, 0 * wins)


@given(st.integers(1, 10**5), st.integers(1, 50), st.integers(-1, 1), st.integers(1, 99))
def test_the_band_is_compared_exactly(unit, scale, nudge, percent):
    own, base = (percent * unit + nudge, 101 * unit), (100 * scale, 101 * scale)
    exact, band = Fraction(*own) / Fraction(*base), Fraction(percent, 100)
    for reference in (0, 1) if own[0] else (1,):
        ratio = compare(selected(own, base), reference).ratio[1 - reference, PPV]
        assert within_band(ratio, percent / 100) == (band <= exact <= 1 / band)


def test_sixty_against_seventy_five_is_inside_both_ways():
    cells = selected((60, 100), (75, 100))
    assert all(within_band(compare(cells, side).ratio[:, PPV], 0.8).all() for side in (0, 1))


@pytest.mark.parametrize(
    ("ratio", "low", "high", "verdict"),
    [
        (1.0, 0.8, 1.25, "pass"),
        (0.7, 0.5, 0.8, "inconclusive"),
        (1.0, 0.5, 2.0, "inconclusive"),
        (0.0, 0.0, 0.79, "breach"),
        (2.0, 1.26, 3.0, "breach"),
        (np.nan, np.nan, np.nan, "undefined"),
        (np.nan, 0.3, np.inf, "undefined"),
        (np.nan, 4.0, np.inf, "breach"),
    ],
)
def test_the_interval_decides_the_verdict(ratio, low, high, verdict):
    assert verdicts(ratio, low, high, 0.8) == verdict


def test_highest_and_rest_are_references_too():
    cells = selected((30, 100), (12, 20), (10, 80), (0, 0))
    assert compare(cells, "highest").ratio[:3, PPV] == pytest.approx([0.5, 1, 0.125 / 0.6])
    assert compare(cells, "rest").ratio[0, PPV] == pytest.approx(0.3 / 0.22)


@pytest.mark.parametrize("reference", [1, "highest", "rest", None])
def test_a_stack_of_tables_gives_what_each_gives_alone(reference):
    stack = confusion(*np.random.default_rng(0).integers(0, 9, (4, 5, 3)))
    alone = [compare(cells, reference).others for cells in stack]
    np.testing.assert_array_equal(point_ratios(stack, reference), alone)


def test_an_undefined_loss_is_not_zero():
    assert np.isnan(total_losses(np.full((2, len(RATES)), np.nan)))
    ratios = np.array([[0.0, 0.5, np.nan], [1.0, np.nan, np.nan], [1.0, 2.0, np.nan]])
    assert parity_losses(ratios) == pytest.approx([np.inf, np.log(4), np.nan], nan_ok=True)


@pytest.mark.parametrize("name", ["f1", "f2", "accuracy"])
def test_the_effective_size_gives_a_rates_true_variance(name):
    chances = np.array([0.06, 0.1, 0.04, 0.8])
    draws = np.random.default_rng(0).multinomial(5000, chances, 8000)
    at, expected = RATES.index(name), rates(confusion(*5000 * chances))
    variance = expected.value[at] * (1 - expected.value[at]) / expected.effective[at]
    assert rates(confusion(*draws.T)).value[:, at].var() == pytest.approx(variance, rel=0.05)


def test_leads_in_bunches_of_four_count_as_a_quarter():
    cells = confusion([8, 0], [12, 16], [4, 4], [400, 0])
    assert rates(cells, 4 * cells).effective == pytest.approx(rates(cells / 4).effective)
