"""Wins as they arrive."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import binom

from calfair.drift.early import Likelihood
from calfair.report.early import pace
from calfair.report.rendering import render
from calfair.report.verdict import run_verdict
from tests.monitor.incidents.world import FIRST_DAY, Watcher, counts, moment, won_by
from tests.monitor.shop import MATURES, Shop, as_exported, leads, week
from tests.report import samples


def watcher(weeks, *changes, cycle="long", **world):
    table = counts(weeks, changes=changes, cycle=cycle, missed=0.036, **world)
    return Watcher(table, lag={"long": 119, "short": 28}[cycle])


def test_a_fall_pages_long_before_maturity_and_stays_one_incident():
    watching = watcher(100, ("ppv", "Serbia", 60, 999, 0.4), ("missed", "Serbia", 60, 999, 0.4))
    (early,) = watching.through(64, 72, step=2)
    (mature,) = watching.through(80, 100, step=10)

    assert (early.key, early.severity) == ("leads/drift/ppv/Serbia", "page")
    assert "late or missing" in early.summary
    assert (early.qualifier, mature.qualifier) == ("early", None)
    assert "has fallen behind Germany" in mature.summary
    assert abs(early.since - moment(60)).days <= 21
    assert (mature.since, mature.state) == (early.since, "open")
    assert all(each.ratio_low < 0.4 < each.ratio_high for each in (early, mature))


def test_unselected_leads_bear_a_fall_out_and_counts_without_them_are_judged_as_they_are():
    drops = [(what, "Serbia", 60, 999, 0.4) for what in ("ppv", "missed")]
    opened = np.zeros((2, 8), bool)
    for seed in range(8):
        table = counts(73, changes=drops, cycle="long", missed=0.15, selected=50, seed=seed)
        older = table.drop(columns=table.filter(like="missed_within").columns)
        opened[:, seed] = [
            bool(Watcher(each, lag=119).run(73).incidents) for each in (table, older)
        ]

    assert (opened[0] >= opened[1]).all()
    assert opened[0].sum() > opened[1].sum() > 0


def test_fewer_wins_of_unselected_leads_alone_are_no_fall_in_ppv():
    found = watcher(72, ("missed", "Serbia", 60, 999, 0.1), selected=2500).run(72)

    assert found.incidents == []


def test_a_slower_cycle_is_no_fall():
    assert watcher(80, ("delay", "Serbia", 60, 999, 1.4)).through(62, 80, step=3) == []


def test_a_group_that_is_always_slower_is_called_so():
    found = watcher(40, ("delay", "Serbia", 0, 999, 2.5), cycle="short", selected=10_000).run(40)
    slower = {each.group: each.slower for each in found.wins_by_age if each.slower > 1}

    assert "slower, not worse" in found.incidents[0].summary
    assert found.incidents[0].qualifier == "slower"
    assert slower == {"Serbia": pytest.approx(2.5, abs=0.2)}


def test_everyones_slower_cycle_is_a_forecast_and_then_called_slower():
    watching = watcher(100, ("delay", None, 60, 999, 3), selected=2500)
    (early,), (mature,) = (watching.run(week).incidents for week in (76, 100))

    assert (early.kind, early.qualifier, mature.qualifier) == ("performance", "early", "slower")
    assert "only late" in early.summary
    assert mature.ratio == pytest.approx(won_by(119, "long", 3), abs=0.04)


def test_everyones_fall_is_not_called_slower():
    watching = watcher(100, ("ppv", None, 60, 999, 1 / 3))
    (early,), (mature,) = (watching.run(week).incidents for week in (70, 100))

    assert (early.qualifier, mature.qualifier) == ("early", None)
    assert "only late" not in early.summary
    assert mature.ratio_low < 1 / 3 < mature.ratio_high


@pytest.mark.parametrize(("start", "against"), [(30, "baseline"), (0, "others")])
def test_the_usual_wins_are_not_those_of_an_open_incident(start, against):
    watching = watcher(80, ("ppv", "Serbia", start, 999, 0.4), cycle="short", selected=2500)
    watching.through(40, 80, step=40)
    (serbia,) = (each for each in watching.last.wins_by_age if each.group == "Serbia")

    assert serbia.against == against
    assert serbia.wins / serbia.expected == pytest.approx(0.4, abs=0.05)


def test_a_new_monitor_names_a_group_whose_wins_are_clearly_behind():
    found = watcher(22, ("ppv", "Serbia", 0, 999, 0.4)).run(22)
    young = samples.run(status="warming_up", incidents=[], wins_by_age=found.wins_by_age)
    verdict = run_verdict(young)

    assert "Serbia is worth watching" in verdict.detail
    assert "by the other groups" in verdict.detail


def test_wins_that_have_caught_up_before_page_only_once_their_leads_are_mature():
    watching = watcher(80, ("ppv", "Serbia", 70, 999, 0.2), cycle="short", selected=2500)
    true, late = watching.tables["country"], watching.tables["country"].copy()
    waiting = (late["group"] == "Serbia") & (late["day"] >= FIRST_DAY + 7 * 66)
    late.loc[waiting, late.filter(like="won_within").columns] //= 10
    watching.tables["country"] = late
    (first,) = watching.run(69).incidents
    watching.tables["country"] = true
    (ended,), (again,), (mature,) = (watching.run(week).incidents for week in (70, 74, 80))

    assert [each.severity for each in (first, again, mature)] == ["page", "ticket", "page"]
    assert "caught up" in ended.summary
    assert again.since == moment(70)


def test_few_wins_make_no_group_slower():
    found = (watcher(5, seed=seed).run(week) for seed in range(4) for week in (3, 5))

    assert {each.slower for run in found for each in run.wins_by_age} == {1}


def test_wins_that_have_not_been_uploaded_yet_are_not_missing():
    watching = watcher(66, selected=2500)
    table, uploaded = watching.tables["country"], FIRST_DAY + 7 * 60
    late = table["group"] == "Serbia"
    table.loc[late & (table["day"] >= uploaded), "dated_wins"] = 0
    for column in table.filter(like="_within:"):
        table.loc[late & (table["day"] + int(column.split(":")[1]) > uploaded), column] = 0

    assert watching.through(62, 66, step=2) == []


def test_a_new_monitor_shows_wins_by_age_before_any_lead_is_mature():
    groups = watcher(8, selected=2500).run(8).wins_by_age

    assert {(each.against, each.weeks) for each in groups} == {("others", 8)}
    for each in groups:
        assert each.wins == pytest.approx(each.expected, rel=0.15)
        assert each.recent[9] == pytest.approx(0.6 * won_by(each.days[9] - 0.5, "long"), rel=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_the_likeliest_factor_and_its_z_agree_with_a_numerical_optimiser(seed):
    rng = np.random.default_rng(seed)
    wins, others, odds = rng.poisson(6, 4), rng.poisson(50, 4), rng.uniform(0.2, 0.3, 4)
    before = np.array([0, 0.15, 0.3, 0.5])

    def loss(ratio):
        tilted = odds * ratio * (1 - before) / (1 - ratio * before)
        return -binom.logpmf(wins, wins + others, tilted / (1 + tilted)).sum()

    best = minimize_scalar(loss, bounds=(0.01, 1.5))
    fields = (wins, others, odds, before, np.ones(4), np.ones(4))
    found = Likelihood(*(each[:, None] for each in fields))

    assert found.ratio == pytest.approx(best.x, abs=0.002)
    assert -found.z(1) == pytest.approx(np.sqrt(2 * (loss(1) - best.fun)), abs=0.01)


def test_weekly_exports_count_the_same_wins_by_age_as_one_that_knows_the_future(tmp_path):
    frame, quick = leads(n=900, weeks=3), {"calibration": {"method": "none"}}
    live, late = Shop(tmp_path / "live", **quick), Shop(tmp_path / "late", frame, **quick)
    for number in (1, 2, 3):
        live.export(as_exported(frame, week(number)))
        result = live.run(number)

    assert result.wins_by_age == late.run(3).wins_by_age
    in_time = frame["closed"] <= frame["created"] + MATURES
    won = frame[(frame["won"] == 1) & (frame["score"] >= 0.5) & in_time]
    by_midnight = won.loc[won["closed"] < week(3).replace(hour=0), "country"].value_counts()
    assert {each.group: each.wins for each in result.wins_by_age} == by_midnight.to_dict()
    part = render("parts/early.html", run=result, pace=pace)
    assert f"{by_midnight['Germany']} wins so far from " in part
