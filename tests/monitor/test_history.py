"""An export may fill blanks and correct a few leads. It may not rewrite the past."""

import os
import shutil
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from calfair.monitor import steps
from calfair.monitor.ingest.leakage import doubt_scores
from calfair.monitor.operations.check import check_monitor
from calfair.monitor.operations.erase import forget
from calfair.monitor.operations.leads import from_source
from calfair.monitor.operations.lookup import set_aside
from tests.monitor import test_with_a_model as with_a_model
from tests.monitor.shop import Shop, as_exported, counts, leads, recount, week

FRAME = leads(1400, weeks=7).assign(called=lambda rows: np.where(rows["score"] >= 0.5, 1, 0))
NEXT = as_exported(FRAME, week(7))


@pytest.fixture(scope="module")
def six_weeks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("six-weeks")
    Shop(folder, as_exported(FRAME, week(6)), columns={"decision": "called"}).run(6)
    return folder


@pytest.fixture
def shop(six_weeks, tmp_path):
    shutil.copytree(six_weeks, tmp_path, dirs_exist_ok=True)
    return Shop(tmp_path, columns={"decision": "called"})


def accept(shop, number):
    batch, _ = steps.pull(shop.monitor, week(number), accepted_by="dana")
    return steps.advance(shop.monitor, batch)


def scored_at_close(rows):
    return rows.assign(score=rows["won"].fillna(rows["score"]))


def without_seconds(rows):
    return rows.assign(
        created=rows["created"].dt.floor("min"), closed=rows["closed"].dt.round("min")
    )


def only_old(spoil):
    return lambda rows: pd.concat(
        [spoil(rows[rows["created"] <= week(6)]), rows[rows["created"] > week(6)]]
    )


def only_new(spoil):
    return lambda rows: pd.concat(
        [rows[rows["created"] <= week(6)], spoil(rows[rows["created"] > week(6)])]
    )


@pytest.mark.parametrize(
    "change",
    [
        scored_at_close,
        without_seconds,
        lambda rows: rows.assign(score=rows["score"].where(rows["won"].isna())),
        lambda rows: rows.assign(score=0.5, created=week(6.5)),
        lambda rows: pd.concat([rows, rows.assign(created=week(6.9), won=None, closed=None)]),
    ],
    ids=["scored at close", "no seconds", "score cleared", "scored again", "logged again"],
)
def test_stored_leads_keep_their_score_and_time(shop, change):
    shop.export(only_old(change)(NEXT))
    result = shop.run(7)

    assert result.stopped is None
    assert counts(result) == recount(NEXT, week(7))
    stored, truth = shop.leads().sort_index(), NEXT.set_index("id").sort_index()
    assert stored["score"].tolist() == truth["score"].tolist()
    assert stored["time"].tolist() == truth["created"].tolist()


def test_later_scores_are_counted_and_cause_no_update(shop):
    before = as_exported(FRAME, week(6))
    shop.export(scored_at_close(before))
    result = shop.run(6.1)
    assert result.ignored == {"score": before["won"].notna().sum()}
    assert result.rows.updated == 0


SPOILT = {
    "group of": lambda rows: rows.assign(country=rows["country"].replace("Serbia", "")),
    "changes the time": lambda rows: rows.assign(created=rows["created"] + timedelta(hours=1)),
    "takes back the win": lambda rows: rows.assign(won=rows["won"].replace(1, np.nan)),
    "blanks the loss": lambda rows: rows.assign(won=rows["won"].replace(0, np.nan)),
    "win's date": lambda rows: rows.assign(closed=None),
    "makes a win": lambda rows: rows.assign(won=1),
    "takes back the selection": lambda rows: rows.assign(called=0),
    "under new ids": lambda rows: rows.assign(id=rows["id"] + "AAA"),
    "stored leads under new": lambda rows: without_seconds(
        rows.assign(id=rows["id"] + "AAA", score=rows["score"] / 2)
    ),
    "under second ids": lambda rows: pd.concat([rows, rows.assign(id=rows["id"] + "B", score=0.3)]),
    "new scores are from 0 to 0": only_new(lambda rows: rows.assign(score=0)),
    "new scores are from 0.000": only_new(lambda rows: rows.assign(score=rows["score"] / 100)),
    "give the outcome away": only_new(
        lambda rows: scored_at_close(rows.assign(won=FRAME["won"], closed=rows["created"]))
    ),
    "new leads are won": only_new(lambda rows: rows.assign(won=1)),
    "unknown leads": lambda rows: as_exported(leads(900, weeks=7, seed=5), week(7)).assign(
        called=1
    ),
}


@pytest.mark.parametrize("said", SPOILT)
def test_an_export_that_rewrites_history_is_refused_and_the_mend_is_taken(shop, said):
    stored = shop.leads()
    shop.export(SPOILT[said](NEXT))
    refused = shop.run(7)

    assert refused.status == "invalid_data"
    assert said in refused.stopped
    pd.testing.assert_frame_equal(shop.leads(), stored)
    failed = [each.lines[0] for each in check_monitor(shop.monitor) if each.state == "FAILED"]
    assert said in failed[0]

    shop.export(NEXT)
    assert counts(shop.run(7)) == recount(NEXT, week(7))
    assert set_aside(shop.monitor).empty


def test_the_rewritten_rows_are_listed(shop):
    shop.export(SPOILT["group of"](NEXT))
    shop.run(7)
    serbian = FRAME[(FRAME["country"] == "Serbia") & (FRAME["created"] <= week(6))]
    assert set(set_aside(shop.monitor)["id"]) == set(serbian["id"])


@pytest.mark.parametrize("said", ["takes back the win", "changes the time", "under new ids"])
def test_an_accepted_export_becomes_the_truth_on_the_record(shop, said):
    export = SPOILT[said](NEXT)
    shop.export(export)
    assert shop.run(7).stopped

    assert counts(accept(shop, 7)) == recount(export, week(7))
    assert set(shop.leads().index) == set(export["id"][export["created"] <= week(7)])
    [event] = shop.events("history")
    assert (event.by, said in event.summary) == ("dana", True)
    shop.export(export.assign(unused=1))
    assert shop.run(7.1).stopped is None


def test_a_crms_normal_life_is_taken_in(tmp_path):
    rng = np.random.default_rng(0)
    truth, shop = leads(4000, weeks=8), Shop(tmp_path)
    for number in range(3, 9):
        old = truth.index[truth["created"] < week(number - 1)]
        truth.loc[rng.choice(old, 12), "country"] = "Norway"
        truth.loc[rng.choice(old, 12), "won"] = 0
        export = as_exported(truth, week(number))
        young = export["created"] > week(number - 1)
        export["won"] = export["won"].fillna(0)
        export.loc[young & (export.index % 5 == 0), "country"] = ""
        shop.export(export.drop(rng.choice(old, 10)) if number > 3 else export)
        assert shop.run(number).stopped is None

    shop.export(as_exported(truth, week(8)).fillna({"won": 0}))
    assert counts(shop.run(8.01)) == recount(truth[truth["created"] <= week(8)], week(8.01))


def test_a_few_corrections_are_normal_even_if_the_export_holds_nothing_else(tmp_path):
    frame = leads(5000, weeks=6)
    shop = Shop(tmp_path, frame)
    shop.run(6)
    shop.export(frame[::200].assign(country="Norway"))
    assert shop.run(6.1).rows.updated == 25


def test_the_rest_of_a_day_and_a_missing_country_may_come_late(tmp_path):
    frame = leads(6000, weeks=6).assign(
        created=lambda rows: rows["created"].dt.floor("D"),
        score=lambda rows: rows["score"].round(1),
    )
    late = (frame["country"] == "Italy") | (frame.index > 5930)
    shop = Shop(tmp_path, frame[~late])
    shop.run(6)
    shop.export(frame[late])
    assert counts(shop.run(6.1)) == recount(frame, week(6.1))


def test_another_source_is_refused_but_a_moved_one_is_not(shop):
    shop.export(NEXT[NEXT["created"] > week(6)], "other.csv")
    shop.configure(source={"path": "other.csv"})
    assert "another source" in shop.run(7).stopped

    shop.export(NEXT, "other.csv")
    assert counts(shop.run(7)) == recount(NEXT, week(7))


def test_on_a_first_load_each_lead_has_its_first_score(tmp_path):
    frame = leads()
    again = frame[::2].assign(created=lambda rows: rows["created"] + timedelta(7), score=0.99)
    first = pd.concat([again.assign(won=None, closed=None), as_exported(frame, week(4))])
    shop = Shop(tmp_path)
    shop.export(first, "leads-2026-02-02.csv")
    shop.export(scored_at_close(frame[frame["id"].isin(first["id"])]), "leads-2026-02-16.csv")
    os.utime(tmp_path / "leads-2026-02-16.csv", (0, 0))
    shop.run(8)

    stored = shop.leads()["score"]
    early = frame[frame["created"] <= week(4)].set_index("id")["score"]
    assert stored[early.index].tolist() == early.tolist()
    assert len(stored) == first["id"].nunique()


def test_scores_that_give_the_outcome_away_stop_a_first_load(tmp_path):
    result = Shop(tmp_path, scored_at_close(as_exported(leads(), week(6)))).run(6)
    assert "give the outcome away" in result.stopped
    assert [each.kind for each in result.incidents] == ["data"]


@pytest.mark.parametrize("seed", range(20))
def test_a_strong_but_honest_score_is_not_taken_for_a_leak(seed):
    rng = np.random.default_rng(seed)
    chance = 1 / (1 + np.exp(-rng.normal(rng.uniform(-7, 0), rng.uniform(1, 4), 3000)))
    won = rng.random(3000) < chance
    assert doubt_scores(chance, won) is None
    assert doubt_scores(np.ceil(chance * 10), won) is None
    if won.sum() >= 30:
        assert doubt_scores(np.where(won, rng.uniform(0.9, 1, 3000), chance * 0.9), won)


def test_many_wins_that_match_no_lead_stop_the_run_until_accepted(tmp_path):
    frame = leads(2000, weeks=10)
    shop = Shop(tmp_path, columns={"outcome": None}, outcomes={"source": {"path": "wins.csv"}})
    shop.export(frame.drop(columns=["won", "closed"]))
    wins = frame.loc[frame["won"] == 1, ["id", "closed"]].reset_index(drop=True)
    wins.loc[::4, "id"] += "AAA"
    first = wins[wins["closed"] <= week(8)]
    shop.export(first, "wins.csv")
    refused = shop.run(8)
    unmatched = first["id"].str.endswith("AAA").sum()
    assert f"{unmatched} of {len(first)} new wins match no lead" in refused.stopped
    assert refused.unmatched_wins == len(set_aside(shop.monitor)) == unmatched

    assert accept(shop, 8).stopped is None
    shop.export(wins, "wins.csv")
    later = shop.run(10)
    assert (later.stopped, later.unmatched_wins) == (None, len(wins[::4]) - unmatched)


def test_a_waiting_row_is_read_once(tmp_path):
    frame = leads()
    shop = Shop(tmp_path, frame)
    waiting = shop.run(2).rows.not_yet_due
    assert shop.run(3).rows.read == waiting
    shop.export(frame.assign(unused=1))
    assert shop.run(4).rows.read == len(frame)
    shop.export(frame.drop(columns="score"))
    assert shop.run(5).rows.set_aside == 0


def test_training_does_not_read_forgotten_leads(shop):
    forget(shop.monitor, [FRAME["id"][3]], by="dana")
    ids = set(from_source(shop.monitor, {})["id"])
    assert ids == set(as_exported(FRAME, week(6))["id"]) - {FRAME["id"][3]}


def test_an_export_of_changes_alone_may_be_empty_on_a_quiet_day(tmp_path):
    frame, shop = leads(weeks=2), Shop(tmp_path)
    for number in (1, 2):
        shop.export(frame[frame["created"].between(week(number - 1), week(number))])
        shop.run(number)
    shop.export(frame[:0])
    assert shop.run(2.1).stopped is None


def test_a_win_that_arrives_during_a_repeatable_run_is_not_lost(tmp_path):
    frame = leads(3000, weeks=9)
    shop = Shop(tmp_path, columns={"outcome": None}, outcomes={"source": {"path": "wins.csv"}})
    wins = frame.loc[frame["won"] == 1, ["id", "closed"]]
    for number, cut in ((6, 6), (7, 7), (8, 7), (9, 9)):
        known = frame[frame["created"] <= week(cut)].drop(columns=["won", "closed"])
        shop.export(known)
        new = wins["closed"].between(week(number - 1 if number > 6 else 0), week(number))
        shop.export(wins[new], "wins.csv")
        result = shop.run(number)
        assert (result.status == "no_data") == (cut < number)
    assert counts(result) == recount(frame, week(9))


@pytest.mark.parametrize("whose", [["Serbia"], ["Serbia", "Italy", "Germany"]])
@pytest.mark.parametrize("coarse", [True, False], ids=["dates and deciles", "an hour later"])
def test_new_ids_are_known_without_exact_times_and_count_once_when_accepted(
    tmp_path, whose, coarse
):
    frame = leads(3000, weeks=5)
    if coarse:
        frame = frame.assign(created=frame["created"].dt.floor("D"), score=frame["score"].round(1))
    shop = Shop(tmp_path, frame)
    shop.run(5)
    changed = frame["country"].isin(whose)
    frame.loc[changed, "id"] += "AAA"
    frame.loc[changed, "created"] += timedelta(hours=0 if coarse else 1)
    shop.export(frame)
    assert "under new ids" in shop.run(5.1).stopped
    assert sum(group.n for group in accept(shop, 5.1).groups) == len(frame)


def test_a_full_export_that_comes_to_hold_only_new_leads_is_refused(shop):
    shop.export(as_exported(FRAME, week(6.5)))
    shop.run(6.5)
    shop.export(NEXT[NEXT["created"] > week(6.5)])
    assert "only new leads" in shop.run(7).stopped


def test_a_feature_that_turns_blank_for_everyone_is_refused_and_can_be_mended(tmp_path):
    frame = with_a_model.FRAME
    shop = with_a_model.shop_with(tmp_path, with_a_model.fitted(), as_exported(frame, week(7)))
    shop.run(7)
    shop.export(frame.assign(visits=frame["visits"].where(frame["created"] <= week(7))))
    assert "visits is blank for 100%" in shop.run(8).stopped
    shop.export(frame)
    assert shop.run(8).ignored == {}
