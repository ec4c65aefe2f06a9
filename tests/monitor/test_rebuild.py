"""`calfair rebuild`, against a recount, when the export holds only recent weeks."""

import shutil
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import xgboost
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.errors import ConfigError
from calfair.monitor.operations.deploy import rollback_model
from calfair.monitor.operations.erase import forget
from calfair.monitor.operations.rebuild import rebuild
from calfair.monitor.operations.waive import waive
from tests.monitor import shop as business
from tests.monitor.shop import Shop, as_exported, counts, leads, recount, week
from tests.monitor.test_with_a_model import FRAME as WITH_FEATURES
from tests.monitor.test_with_a_model import fitted, margins, shop_with

FRAME = leads(3600, weeks=12).assign(
    size=lambda rows: np.where(rows.index % 3, "small", "large"),
    paid=lambda rows: rows["won"].mask(rows.index % 2 == 0, 0),
    called=lambda rows: (rows["score"] < 0.3).astype(int),
)
FRAME.loc[FRAME["country"] == "Serbia", "score"] *= 0.4
FORGOTTEN = FRAME["id"][3100]
KEPT = FRAME[FRAME["id"] != FORGOTTEN]
IS_RECENT = KEPT["created"] > week(7)


def on_the_clock(rows):
    """With times that name no zone."""
    return rows.assign(**{name: rows[name].dt.tz_localize(None) for name in ("created", "closed")})


@pytest.fixture(scope="module")
def eleven_weeks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eleven-weeks")
    shop = Shop(folder, on_the_clock(as_exported(FRAME, week(11))))
    shop.run(11)
    waive(shop.monitor, "accept", "Serbia", by="dana", reason="A new market")
    forget(shop.monitor, [FORGOTTEN], by="dana")
    shop.export(on_the_clock(FRAME[FRAME["created"] > week(7)]))
    return folder


@pytest.fixture
def shop(eleven_weeks, tmp_path):
    shutil.copytree(eleven_weeks, tmp_path, dirs_exist_ok=True)
    return Shop(tmp_path)


def rebuilt(shop, **sections):
    past = shop.history()
    shop.configure(**sections)
    with pytest.raises(ConfigError, match="calfair rebuild"):
        shop.run(12)
    found = rebuild(shop.monitor, by="dana")
    assert shop.history() == past
    result = shop.run(12)
    assert result.stopped is None
    return found, result


def test_a_rebuild_under_the_same_settings_changes_nothing(shop, tmp_path_factory):
    shop.export(on_the_clock(FRAME))
    twin = Shop(shutil.copytree(shop.folder, tmp_path_factory.mktemp("twin") / "shop"))
    said = CliRunner().invoke(app, ["rebuild", str(shop.file), "--by", "dana"]).output
    assert f"{(KEPT['created'] <= week(11)).sum():,} stored leads" in said
    assert counts(shop.run(12)) == recount(KEPT, week(12))
    twin.run(12)
    assert shop.leads()["selected"].equals(twin.leads()["selected"])
    assert [each.by for each in shop.events("rebuild")] == ["dana"]


def test_another_maturity_relabels_every_lead_and_keeps_the_record(shop, monkeypatch):
    _, result = rebuilt(shop, outcomes={"matures_after": "7d"})
    monkeypatch.setattr(business, "MATURES", timedelta(days=7))
    assert counts(result) == recount(KEPT, week(12))
    [incident] = [each for each in result.incidents if each.metric == "selection_rate"]
    assert (incident.state, incident.accepted.reason) == ("open", "A new market")
    assert FORGOTTEN not in shop.leads().index
    assert [each.detail["setting"] for each in shop.events("settings")] == [
        "outcomes.matures_after"
    ]


def test_another_time_zone_reads_the_stored_clock_times_in_it(shop):
    _, result = rebuilt(shop, timezone="America/New_York")
    stored = shop.leads()["time"].dt.tz_convert("America/New_York").dt.tz_localize(None)
    # The hour that the clocks skip in March is moved on.
    shift = stored - on_the_clock(KEPT).set_index("id")["created"][stored.index]
    assert (shift == pd.Timedelta(0)).mean() > 0.999
    assert sum(group.n for group in result.groups) == len(stored) > 3500


def test_times_that_name_their_zone_stay_where_they_are(shop):
    shop.export(FRAME[FRAME["created"] > week(7)])
    _, result = rebuilt(shop, timezone="America/New_York")
    assert counts(result) == recount(KEPT, week(12))


def test_a_new_view_and_a_segment_are_filled_in_as_far_as_the_source_goes(shop):
    found, result = rebuilt(shop, fairness={"also": ["size"]}, columns={"segments": ["paid"]})
    size = KEPT["size"].where(IS_RECENT, "(missing)")
    assert counts(result.breakdowns[0]) == recount(KEPT.assign(country=size), week(12))
    assert f"could not fill in: size ({(~IS_RECENT).sum():,})" in found.notes[0]
    assert shop.leads()["segment:paid"].notna().sum() == IS_RECENT.sum()


def test_a_segment_needs_no_rebuild(shop):
    shop.configure(columns={"segments": ["size"]})
    shop.run(12)
    assert shop.leads()["segment:size"].dropna().to_dict() == dict(
        KEPT[IS_RECENT][["id", "size"]].values
    )


def test_another_attribute_closes_the_old_groups_incidents_and_keeps_them_as_a_view(shop):
    _, result = rebuilt(shop, columns={"group": "size"}, fairness={"also": ["country"]})
    assert counts(result.breakdowns[0]) == recount(KEPT, week(12))
    assert {group.group for group in result.groups} == {"small", "large", "(missing)"}
    assert not [each for each in result.incidents if each.group == "Serbia" and not each.view]


def test_another_outcome_is_unknown_where_the_source_cannot_say(shop):
    _, result = rebuilt(shop, columns={"outcome": "paid"})
    expected = recount(KEPT[IS_RECENT].assign(won=KEPT["paid"]), week(12))
    assert {name: cells | {"n": 0} for name, cells in counts(result).items()} == {
        name: cells | {"n": 0} for name, cells in expected.items()
    }
    assert sum(group.unresolved for group in result.groups) == (~IS_RECENT).sum()


def test_changing_back_restores_what_the_source_no_longer_has(shop):
    before = shop.leads()
    wrong = {"group": "size", "outcome": "paid", "outcome_time": None, "decision": "called"}
    shop.configure(columns=wrong | {"time": "closed"})
    assert "To get the old ones back" in rebuild(shop.monitor, by="dana").notes[-1]
    assert shop.leads()["outcome_time"].isna().all()

    shop.export(on_the_clock(as_exported(FRAME[FRAME["created"] > week(10)], week(11))))
    shop.configure(columns=business.COLUMNS | {"decision": None})
    assert "could not fill in" not in "".join(rebuild(shop.monitor, by="dana").notes)
    pd.testing.assert_frame_equal(shop.leads()[before.columns], before)
    shop.export(on_the_clock(FRAME[FRAME["created"] > week(7)]))
    assert counts(shop.run(12)) == recount(KEPT, week(12))


def test_the_export_is_still_believed_once_outcomes_have_no_date(shop):
    _, result = rebuilt(shop, columns={"outcome_time": None})
    stored = as_exported(KEPT, week(11))["won"].reindex(KEPT.index)
    undated = KEPT.assign(closed=pd.NaT, won=KEPT["won"].where(IS_RECENT, stored))
    assert counts(result) == recount(undated, week(12))


def test_a_table_of_outcomes_is_read_again_once_they_have_no_date(tmp_path):
    frame = leads(300, weeks=4)
    outcomes = {"source": {"path": "wins.csv"}}
    shop = Shop(tmp_path, frame.drop(columns=["won", "closed"]), outcomes=outcomes)
    shop.export(frame[["id", "won", "closed"]], "wins.csv")
    shop.run(4)
    shop.configure(columns={"outcome_time": None})
    rebuild(shop.monitor, by="dana")
    assert counts(shop.run(4.5)) == recount(frame.assign(closed=pd.NaT), week(4.5))


def test_a_renamed_column_keeps_its_stored_values(shop):
    recent = as_exported(FRAME[FRAME["created"] > week(7)], week(12))
    shop.export(on_the_clock(recent).rename(columns={"country": "land"}))
    _, result = rebuilt(shop, columns={"group": "land"})
    assert counts(result) == recount(KEPT, week(12))
    assert [each.state for each in result.incidents if each.metric == "selection_rate"] == ["open"]


def test_a_logged_decision_replaces_the_cut_where_the_source_has_one(shop):
    _, result = rebuilt(shop, columns={"decision": "called"})
    score = KEPT["called"].where(IS_RECENT, KEPT["score"])
    assert counts(result) == recount(KEPT.assign(score=score), week(12))


def test_the_counts_of_leads_past_retention_stay_under_a_renamed_column(tmp_path):
    frame = leads(900, weeks=9)
    shop = Shop(tmp_path, frame, store={"retention": "30d"})
    shop.run(8)
    shop.export(frame.rename(columns={"country": "land"}))
    shop.configure(columns={"group": "land"})
    assert rebuild(shop.monitor, by="dana").leads < 500
    assert counts(shop.run(9)) == recount(frame, week(9))
    shop.configure(outcomes={"matures_after": "7d"})
    assert "past `store.retention`" in rebuild(shop.monitor, by="dana").notes[0]


def test_going_from_logged_scores_to_a_model_keeps_the_history(tmp_path):
    before = Shop(tmp_path, as_exported(WITH_FEATURES, week(5)), decision={"threshold": 0.3})
    before.run(5)
    booster = fitted()
    shop = shop_with(tmp_path, booster, calibration={"method": "none"})
    score = 1 / (1 + np.exp(-margins(booster).to_numpy()))
    served = WITH_FEATURES["score"].where(WITH_FEATURES["created"] <= week(5), score)
    assert counts(shop.run(8)) == recount(WITH_FEATURES.assign(score=served), week(8), 0.3)


def test_a_corrected_end_of_training_takes_leads_out_and_puts_them_back(tmp_path):
    def trained_through(number):
        shop.configure(model={"trained_through": week(number).isoformat()})

    def judged(number):
        return sum(group.n for group in shop.run(number).groups)

    def between(first, last):
        return WITH_FEATURES["created"].between(week(first), week(last), inclusive="right").sum()

    shop = shop_with(tmp_path, fitted())
    trained_through(1)
    shop.run(3)
    served = shop.leads()
    trained_through(2)
    assert f"{between(1, 2):,} stored leads no longer" in rebuild(shop.monitor, by="x").notes[0]
    assert judged(3.3) == len(shop.leads()) == between(2, 3.3)

    trained_through(0.5)
    rebuild(shop.monitor, by="x")
    pd.testing.assert_frame_equal(shop.leads().loc[served.index], served)
    assert judged(3.6) == between(0.5, 3.6)


def test_after_a_rollback_the_source_is_read_for_the_model_that_serves(tmp_path):
    shop = shop_with(tmp_path, fitted())
    first = shop.run(1).serving.model
    other = WITH_FEATURES.assign(clicks=WITH_FEATURES["visits"])
    training = xgboost.DMatrix(other[["clicks"]], other["won"])
    xgboost.train({"objective": "binary:logistic"}, training, 2).save_model(tmp_path / "new.json")
    shop.configure(model={"path": "new.json"})
    shop.export(other)
    shop.run(2)
    rollback_model(shop.monitor, first, by="dana")
    shop.export(WITH_FEATURES.assign(size="small"))
    shop.configure(fairness={"also": ["size"]})
    assert rebuild(shop.monitor, by="dana").notes == []


def test_leads_that_a_shorter_maturity_makes_errors_are_explained(tmp_path, monkeypatch):
    monkeypatch.setattr("calfair.scoring.sampling.SMALL_BATCH", 0)
    monkeypatch.setattr("calfair.scoring.sampling.SMALL_GROUP", 2)
    monkeypatch.setattr("calfair.scoring.sampling.BATCH_SAMPLE", 5)
    shop = shop_with(tmp_path, fitted(serbia=0.5))
    shop.run(7)
    shop.configure(outcomes={"matures_after": "3d"})
    rebuild(shop.monitor, by="dana")
    groups = shop.run(8).groups
    assert [each.delta_p.false_positives.n for each in groups] == [each.fp for each in groups]
