"""Exports as they really come: repeated, split, late, empty and in two tables."""

import os
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from calfair.errors import ConfigError
from calfair.metrics.bunches import bunch_sizes
from calfair.monitor.operations.lookup import set_aside
from calfair.monitor.run import run
from tests.monitor.shop import Shop, as_exported, counts, leads, recount, week


def age(shop, name, hours):
    moment = week(0).timestamp() - hours * 3600
    os.utime(shop.folder / name, (moment, moment))


def test_of_several_full_exports_the_newest_counts(tmp_path):
    frame, shop = leads(), Shop(tmp_path)
    for number in (2, 4, 6):
        shop.export(as_exported(frame, week(number)), f"leads-{number}.csv")
        age(shop, f"leads-{number}.csv", 10 - number)
    assert counts(shop.run(6)) == recount(frame, week(6))


def test_an_old_export_that_is_read_again_does_not_undo_a_correction(tmp_path):
    frame = leads()
    shop = Shop(tmp_path, frame.assign(won=None, closed=None))
    age(shop, "leads.csv", 1)
    shop.run(5)
    shop.export(frame, "leads-outcomes.csv")
    shop.run(5.5)
    shop.export(frame.assign(won=None, closed=None, extra=1))
    assert counts(shop.run(6)) == recount(frame, week(6))


def test_duplicates_that_agree_count_once_and_those_that_conflict_are_set_aside(tmp_path):
    frame = leads(weeks=1)
    blank, conflicting = frame[:5].assign(won=None, closed=None), frame[5:7].assign(country="Peru")
    shop = Shop(tmp_path, pd.concat([frame, frame[10:20], blank, conflicting]))
    rows = shop.run(1).rows
    assert (rows.used, rows.already_known, rows.set_aside) == (len(frame) - 2, 15, 4)
    assert sorted(set_aside(shop.monitor)["id"]) == sorted([*conflicting["id"]] * 2)
    assert shop.leads()["outcome"].notna().all()

    shop.export(frame)
    assert shop.run(1.1).rows.used == 2
    assert set_aside(shop.monitor).empty


def test_ids_that_differ_only_in_leading_zeros_are_different_leads(tmp_path):
    shop = Shop(tmp_path, leads(3, weeks=1).assign(id=["7", "07", "007"]))
    shop.run(1)
    assert set(shop.leads().index) == {"7", "07", "007"}


def test_old_bad_rows_in_a_full_export_do_not_count_against_new_rows(tmp_path):
    frame = leads(1000, weeks=2)
    frame.loc[:39, "score"] = 9
    shop = Shop(tmp_path, as_exported(frame, week(1)))
    shop.run(1)
    shop.export(as_exported(frame, week(1.05)))
    result = shop.run(1.05)
    assert (result.stopped, result.rows.set_aside) == (None, 40)
    assert len(set_aside(shop.monitor)) == 40


def test_wins_in_a_second_table_may_come_before_or_after_their_lead(tmp_path):
    frame = leads()
    shop = Shop(tmp_path, columns={"outcome": None}, outcomes={"source": {"path": "wins.csv"}})
    held_back = frame.index[frame["won"] == 1][:10]
    for number in range(1, 7):
        known = as_exported(frame, week(number))
        wins = known.loc[known["won"] == 1, ["id", "closed"]]
        second_deal = wins[:1].assign(closed=week(number))
        listed = known.drop(held_back, errors="ignore") if number < 5 else known
        shop.export(listed.drop(columns=["won", "closed"]))
        shop.export(pd.concat([second_deal, wins]), "wins.csv")
        result = shop.run(number)
        assert counts(result) == recount(listed, week(number))
        rows = result.rows.model_dump()
        assert rows.pop("read") == sum(rows.values())
        assert min(rows.values()) >= 0


def test_a_win_alone_updates_a_lead_that_is_not_exported_again(tmp_path):
    frame = leads()
    shop = Shop(
        tmp_path,
        frame.drop(columns=["won", "closed"]),
        columns={"outcome": None},
        outcomes={"source": {"path": "w.csv"}},
    )
    wins = frame.loc[frame["won"] == 1, ["id", "closed"]]
    shop.export(wins[:1], "w.csv")
    shop.run(6)
    shop.export(wins, "w.csv")
    result = shop.run(6.1)
    assert result.rows.updated == len(wins) - 1
    assert counts(result) == recount(frame, week(6.1))


@pytest.mark.parametrize("content", [None, "", "id,created,country,score,won,closed\n"])
def test_an_empty_source_is_no_data_and_can_be_retried(tmp_path, content):
    shop = Shop(tmp_path)
    if content is not None:
        (tmp_path / "leads.csv").write_text(content)
    result = shop.run(3)
    assert (result.status, [each.kind for each in result.incidents]) == ("no_data", ["data"])
    assert result.serving.cut == 0.5
    shop.export(leads())
    assert counts(shop.run(3)) == recount(leads(), week(3))


def test_a_stale_source_holds_the_calibrator_and_recovers(tmp_path):
    frame = leads(2000, weeks=9, overconfidence=2)
    shop = Shop(tmp_path, as_exported(frame, week(5)), source={"stale_after": "3d"})
    version = shop.run(5).serving.calibrator
    for number in (6, 7):
        stale = shop.run(number)
        assert (stale.status, stale.serving.calibrator) == ("no_data", version)
        assert [(each.key, each.opened_at) for each in stale.incidents] == [
            ("shop/data/stale", week(6))
        ]
    assert len(shop.history()) == 7
    shop.export(frame)
    assert counts(shop.run(8)) == recount(frame, week(8))
    assert shop.run(9).incidents == []


def test_a_quiet_day_at_a_small_shop_is_no_incident(tmp_path):
    shop = Shop(tmp_path, leads(11 * 5, weeks=5), schedule="0 6 * * *")
    shop.run(5)
    assert any(each.rows.used == 0 for each in shop.history())
    assert not any(each.incidents for each in shop.history())


@pytest.mark.parametrize(
    "frame",
    [
        leads(1, weeks=1),
        leads().assign(won=0.0),
        leads().assign(won=1.0),
        leads().assign(score=0.1),
    ],
    ids=["one row", "no wins", "no losses", "none selected"],
)
def test_degenerate_windows_are_counted_and_not_ok(tmp_path, frame):
    result = Shop(tmp_path, frame).run(6)
    assert counts(result) == recount(frame, week(6))
    assert result.status != "ok"


def test_a_country_is_one_group_across_runs_however_it_is_spelt(tmp_path):
    frame = leads(weeks=2).assign(country=lambda rows: rows["country"].replace("Italy", "NA"))
    shop = Shop(tmp_path, as_exported(frame, week(1)), fairness={"reference": "DEU"})
    shop.run(1)
    respelt = frame["country"].replace({"Germany": " de", "Serbia": "SRB"})
    shop.export(frame.assign(country=respelt))
    result = shop.run(2)
    assert counts(result) == recount(frame, week(2))
    assert result.reference == "Germany"


def test_a_reference_that_is_not_in_the_data_is_refused(tmp_path):
    shop = Shop(tmp_path, leads(), fairness={"reference": "Germnay"})
    with pytest.raises(ConfigError, match="Did you mean 'Germany'"):
        shop.run(3)
    assert shop.history() == []


def test_the_default_reference_stays_when_another_group_grows_larger(tmp_path):
    later = leads(3000, weeks=2, seed=1).assign(country="Italy")
    later[["created", "closed"]] += timedelta(weeks=2)
    assert Shop(tmp_path, pd.concat([leads(weeks=2), later])).run(4).reference == "Germany"


def test_regions_and_other_attributes_are_counted_too(tmp_path):
    frame = leads().assign(size=lambda rows: np.where(rows.index % 3, "small", "large"))
    fairness = {"regions": {"South": ["RS", "italy"]}, "also": ["size", ["country", "size"]]}
    result = Shop(tmp_path, frame, fairness=fairness).run(6)
    merged = frame["country"].replace({"Serbia": "South", "Italy": "South"})
    assert counts(result) == recount(frame.assign(country=merged), week(6))
    by_size, crossed = result.breakdowns
    assert counts(by_size) == recount(frame.assign(country=frame["size"]), week(6))
    assert counts(crossed) == recount(
        frame.assign(country=frame["country"] + " × " + frame["size"]), week(6)
    )


def test_a_daylight_saving_change_loses_and_repeats_no_run_or_lead(tmp_path):
    frame = leads(300, weeks=1)
    frame[["created", "closed"]] += timedelta(days=80)  # Berlin's clocks go forward on 29 March.
    shop = Shop(tmp_path, frame, timezone="Europe/Berlin", schedule="0 6 * * *")
    result = run(shop.monitor, as_of="2026-04-03T06:00")
    assert [each.as_of.hour for each in shop.history()] == [5, 5, 4, 4, 4, 4, 4, 4]
    assert sum(group.n for group in result.groups) == len(frame)


def test_one_lead_from_1970_does_not_cost_fifty_years_of_runs(tmp_path):
    frame = leads()
    frame.loc[0, "created"] = pd.Timestamp("1975-01-01", tz="UTC")
    shop = Shop(tmp_path, frame, calibration={"method": "none"})
    assert counts(shop.run(6)) == recount(frame[1:], week(6))
    assert len(shop.history()) < 70


def test_a_decision_is_pending_until_it_settles(tmp_path):
    frame = leads(weeks=1).assign(called="no")
    shop = Shop(tmp_path, frame, columns={"decision": "called"}, decision={"settles_after": "8d"})
    assert {group.metrics["selection_rate"].value for group in shop.run(1).groups} == {None}
    shop.export(frame.assign(called="yes"))
    assert {group.metrics["selection_rate"].value for group in shop.run(2).groups} == {1.0}


def test_in_a_log_with_only_yeses_a_blank_is_a_no(tmp_path):
    frame = leads().assign(called=lambda rows: np.where(rows["score"] >= 0.5, "yes", ""))
    shop = Shop(tmp_path, frame, columns={"decision": "called", "score": None}, decision=None)
    assert counts(shop.run(6)) == recount(frame, week(6))


def test_call_capacity_selects_the_best_leads_of_each_period(tmp_path):
    frame = leads()
    shop = Shop(tmp_path, frame, decision={"threshold": None, "top": 12})
    shop.run(6)
    periods = (frame["created"] - week(0)) // timedelta(weeks=1)
    best = frame.sort_values("score").groupby(periods).tail(12)
    assert set(shop.leads().query("selected == 1").index) == set(best["id"])


def test_scores_that_are_not_probabilities_meet_the_threshold_in_their_own_units(tmp_path):
    frame = leads().assign(score=lambda rows: np.ceil(rows["score"] * 10))
    shop = Shop(tmp_path, frame, columns={"score_range": [1, 10]}, decision={"threshold": 5})
    assert counts(shop.run(6)) == recount(frame, week(6), threshold=5)


def test_repeated_rows_are_a_bunch_but_shared_deciles_are_not():
    rng = np.random.default_rng(0)
    day, group = rng.integers(0, 14, 5000), pd.Series(rng.choice(["a", "b"], 5000))
    assert bunch_sizes(day, group, rng.integers(0, 10, 5000).astype(float)).mean() < 1.1
    tripled = bunch_sizes(day.repeat(3), group.repeat(3), rng.random(5000).repeat(3))
    assert set(tripled) == {3}
