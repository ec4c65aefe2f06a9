"""Small samples of the benchmark's cases, with room for chance."""

import numpy as np
import pytest

from benchmarks.alert_worlds import AFFECTED, World, runs
from calfair.drift.scan import Rule, scan
from calfair.drift.watched import WATCHED
from calfair.drift.windows import SPACED, Windows

MONITORS = 100


def second_year(world, rate):
    """Weeks × monitors × countries."""
    counts = world.counts(MONITORS, np.random.default_rng(0))[rate]
    parts, rule = np.array(world.sizes) / sum(world.sizes), Rule(WATCHED[rate], 0.8, 0.05)
    scans = (
        scan(Windows.of(each, 0, parts > 0), rule, parts) for each in list(runs(counts, 1))[52:]
    )
    return np.array([np.maximum(*each.margins(0)) > 0 for each in scans])


@pytest.mark.parametrize(
    "world",
    [World(25), World(250, seasons=True), World(50, bunch=3), World(2500, shock_weeks=1)],
    ids=["plain", "seasons", "bunches", "shocks"],
)
def test_fair_years_seldom_page(world):
    fired = second_year(world, "ppv") | second_year(world, "selection_rate")

    assert fired.any(axis=(0, 2)).mean() <= 0.08


def test_most_drops_to_four_tenths_are_caught_in_two_weeks():
    fired = second_year(World(250, ppv=(1, 0.4)), "ppv")

    assert fired[:2, :, AFFECTED].any(0).mean() > 0.6


def test_a_gap_inside_the_band_never_pages_however_well_proven():
    assert not second_year(World(250_000, ppv=(1, 0.85)), "ppv").any()


def limit(part=0.1, ratio=0.5, rate="ppv", budget=0.05, **rule):
    return Rule(WATCHED[rate], 0.8, budget, **rule).limits(
        np.float64(part), SPACED[:1], np.array([ratio])
    )


def test_the_limit_rises_for_small_groups_small_budgets_and_frequent_runs():
    assert limit() < min(limit(part=0.001), limit(budget=0.01), limit(days_since_look=3))
    assert limit(days_since_look=3) < limit(days_since_look=1) == limit(days_since_look=0)


def test_being_selected_more_is_the_disadvantage_when_selection_is_unwelcome():
    low, high = ({"rate": "selection_rate", "ratio": ratio} for ratio in (0.5, 2))

    assert limit(**low) < limit(**high)
    assert limit(**high, favourable=False) == limit(**low)
