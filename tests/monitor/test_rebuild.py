"""`calfair rebuild`, against a recount, when the export holds only recent weeks."""

import shutil
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.errors import ConfigError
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
    assert f"no longer has {(~IS_RECENT).sum():,}" in found.notes[0]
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


def test_the_counts_of_leads_past_retention_stay(tmp_path):
    frame = leads(900, weeks=9)
    shop = Shop(tmp_path, frame, store={"retention": "30d"})
    shop.run(8)
    assert rebuild(shop.monitor, by="dana").leads < 500
    assert counts(shop.run(9)) == recount(frame, week(9))


def test_going_from_logged_scores_to_a_model_keeps_the_history(tmp_path):
    before = Shop(tmp_path, as_exported(WITH_FEATURES, week(5)), decision={"threshold": 0.3})
    before.run(5)
    booster = fitted()
    shop = shop_with(tmp_path, booster, calibration={"method": "none"})
    score = 1 / (1 + np.exp(-margins(booster).to_numpy()))
    served = WITH_FEATURES["score"].where(WITH_FEATURES["created"] <= week(5), score)
    assert counts(shop.run(8)) == recount(WITH_FEATURES.assign(score=served), week(8), 0.3)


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
