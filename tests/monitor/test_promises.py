"""One test or more for each promise in docs/how-it-works.md, in its order."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from calfair.errors import ConfigError
from calfair.monitor.operations.lookup import explain, set_aside
from calfair.monitor.run import run
from calfair.store import parquet
from tests.monitor.shop import Shop, as_exported, counts, leads, recount, week


def test_a_late_lead_gets_the_calibrator_and_cut_of_its_own_time(tmp_path):
    frame = leads(3000, weeks=8, overconfidence=2)
    early = frame[frame["created"] < week(1)]
    late = early[early["score"].between(0.55, 0.75)].index[0]
    shop = Shop(tmp_path, frame.drop(late), decision={"applies_to": "calibrated"})
    assert shop.run(7).serving.calibrator > 0
    shop.configure(decision={"threshold": 0.9})
    shop.export(frame)
    shop.run(8)

    lead = explain(shop.monitor, frame["id"][late])
    assert (lead.calibrator, lead.cut, lead.selected) == (0, 0.5, True)
    assert lead.probability == frame["score"][late]
    newest = explain(shop.monitor, frame["id"].iloc[-1])
    assert newest.calibrator > 0
    # The selection is held, so the new threshold is met as a raw score, which is overconfident.
    assert newest.held
    assert newest.cut > 0.9


def test_replay_of_the_final_export_equals_live_runs_on_each_weeks_export(tmp_path):
    frame = leads(2500, weeks=8, overconfidence=2)
    live = Shop(tmp_path / "live", decision={"applies_to": "calibrated"})
    for number in range(1, 9):
        live.export(as_exported(frame, week(number)))
        live.run(number)
    replayed = Shop(tmp_path / "replay", frame, decision={"applies_to": "calibrated"})
    assert replayed.replay(1, 8).serving.calibrator > 0
    assert replayed.findings()[:2] == live.findings()[:2]


def test_a_correction_leaves_past_results_as_they_were(tmp_path):
    frame = leads()
    shop = Shop(tmp_path, frame)
    shop.run(5)
    before = shop.history()
    frame.loc[:4, "won"] = 1 - frame["won"]
    shop.export(frame)
    assert shop.run(6).rows.updated > 0
    assert shop.history()[:-1] == before


def test_young_leads_are_pending_even_when_already_won(tmp_path):
    frame = leads(weeks=1).assign(won=1.0, closed=lambda rows: rows["created"])
    result = Shop(tmp_path, frame).run(1)
    assert sum(group.pending for group in result.groups) == len(frame)
    assert {group.metrics["ppv"].verdict for group in result.groups} == {"undefined"}
    assert result.status == "warming_up"


def test_a_country_that_is_never_selected_has_no_ppv_and_is_no_pass(tmp_path):
    frame = leads(4000, weeks=12)
    frame.loc[frame["country"] == "Serbia", "score"] *= 0.4
    result = Shop(tmp_path, frame).run(12)
    serbia = next(group for group in result.groups if group.group == "Serbia")
    assert (serbia.metrics["ppv"].value, serbia.metrics["ppv"].verdict) == (None, "undefined")
    assert serbia.metrics["selection_rate"].verdict == "breach"
    assert result.status == "alert"


def test_thin_evidence_is_not_ok_and_plenty_is(tmp_path):
    assert Shop(tmp_path / "thin", leads(150, weeks=14)).run(14).status == "inconclusive"
    assert Shop(tmp_path / "plenty", leads(20_000, weeks=14)).run(14).status == "ok"


@pytest.mark.parametrize("seed", range(3))
def test_counts_equal_a_recount_while_an_export_grows_and_is_corrected(tmp_path, seed):
    rng = np.random.default_rng(seed)
    truth = leads(900, weeks=9, seed=seed)
    arrives = truth["created"] + pd.to_timedelta(rng.choice([0, 0, 0, 0, 9, 30], len(truth)), "D")
    shop = Shop(tmp_path, source={"part_rows": 70})
    for number in range(1, 10):
        old = truth.index[truth["created"] < week(number - 1)]
        flipped, moved, renamed = (rng.permutation(old)[:5] for _ in range(3))
        truth.loc[flipped, "won"] = 1 - truth.loc[flipped, "won"]
        truth.loc[moved, "created"] -= timedelta(days=11)
        truth.loc[renamed, "country"] = "Norway"
        export = as_exported(truth[arrives <= week(number)], week(number))
        shop.export(export.sample(frac=1, random_state=number))

        result = shop.run(number)
        assert counts(result) == recount(export, week(number))
        rows = result.rows.model_dump()
        assert rows.pop("read") == sum(rows.values()) == len(export)
        late_wins = (export["won"] == 1) & (export["closed"] > export["created"] + timedelta(14))
        assert sum(group.late_wins for group in result.groups) == late_wins.sum()
    assert sorted(shop.leads().index) == sorted(export["id"])


def test_every_row_is_accounted_for_and_bad_ones_keep_their_reason(tmp_path):
    frame = leads(200, weeks=2).astype({"score": object, "created": object})
    frame.loc[3, "score"], frame.loc[4, "score"], frame.loc[5, "created"] = "high", 1.5, "soon"
    shop = Shop(tmp_path, pd.concat([frame, frame.iloc[[0]]]))
    rows = shop.run(1).rows

    due = (leads(200, weeks=2)["created"] <= week(1)).sum()
    assert (rows.read, rows.set_aside, rows.already_known) == (201, 3, 1)
    assert (rows.used, rows.not_yet_due) == (due - 3, 200 - due)
    listed = set_aside(shop.monitor).set_index("id")
    assert listed["line"].to_dict() == {"L0-00003": 5, "L0-00004": 6, "L0-00005": 7}
    assert "score" in listed["reason"]["L0-00003"]
    assert listed["value"]["L0-00005"] == "soon"


def test_editing_only_the_suite_changes_which_rows_are_set_aside(tmp_path):
    def suite(highest):
        check = {"column": "score", "max_value": highest}
        expectation = {"type": "expect_column_values_to_be_between", "kwargs": check}
        (tmp_path / "suite.json").write_text(
            json.dumps({"name": "s", "expectations": [expectation]})
        )

    frame = leads(weeks=1)
    shop = Shop(tmp_path, frame, validation={"suite": "suite.json"})
    suite(0.8)
    shop.run(1)
    assert set(set_aside(shop.monitor)["id"]) == set(frame["id"][frame["score"] > 0.8])
    suite(0.9)
    result = shop.run(1.01)
    assert set(set_aside(shop.monitor)["id"]) == set(frame["id"][frame["score"] > 0.9])
    assert result.rows.used == frame["score"].between(0.8, 0.9, "right").sum() > 0


def test_a_first_run_goes_through_every_period_as_a_replay_does(tmp_path):
    at_once, replayed = Shop(tmp_path / "run", leads()), Shop(tmp_path / "replay", leads())
    at_once.run(6)
    replayed.replay(1, 6)
    assert [each.as_of for each in at_once.history()] == [week(number) for number in range(1, 7)]
    assert at_once.findings() == replayed.findings()
    assert sum(each.rows.used for each in at_once.history()) == at_once.run(6).rows.read == 600


def test_a_retry_or_backfill_changes_nothing_and_gives_what_is_stored(tmp_path):
    shop = Shop(tmp_path, leads())
    last = shop.run(5)
    before = shop.findings()
    shop.export(leads(seed=1))
    assert shop.run(5) == last
    assert shop.run(3) == shop.history()[2]
    assert shop.run(-9) == shop.history()[0]
    assert shop.findings() == before


def test_a_run_in_the_future_is_refused(tmp_path):
    shop = Shop(tmp_path, leads())
    with pytest.raises(ConfigError, match="in the future"):
        run(shop.monitor, as_of=datetime.now(UTC) + timedelta(hours=1))
    assert not shop.store.exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: rows.drop(columns="score"), "score"),
        (lambda rows: rows.assign(score=rows["score"] * 100), "max_bad_share"),
    ],
)
def test_a_run_stopped_by_bad_data_learns_nothing_and_can_be_retried(tmp_path, spoil, cause):
    frame = leads()
    shop = Shop(tmp_path, as_exported(frame, week(3)))
    shop.run(3)
    stored = shop.leads()
    shop.export(spoil(frame))
    stopped = shop.run(5)
    assert stopped.status == "invalid_data"
    assert cause in stopped.stopped
    assert [(each.kind, each.state) for each in stopped.incidents] == [("data", "open")]
    pd.testing.assert_frame_equal(shop.leads(), stored)

    shop.export(frame)
    retried = shop.run(5)
    assert counts(retried) == recount(frame, week(5))
    assert [(each.kind, each.state) for each in retried.incidents] == [("data", "resolved")]
    assert set_aside(shop.monitor).empty


def test_a_run_reads_neither_unchanged_exports_nor_old_stored_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("calfair.store.rows.FULL_FILE", 150)
    frame = leads(3000, weeks=30).assign(closed=lambda rows: rows["created"])
    shop = Shop(tmp_path, frame[frame["created"] <= week(29)], calibration={"holdout": "28d"})
    shop.run(29)
    new = frame[frame["created"] > week(29)]
    shop.export(new, "leads-30.csv")
    oldest, read = [], parquet.load

    def spy(*arguments):
        table = read(*arguments)
        if {"live", "time"} <= set(table.column_names):
            oldest.append(min(table["time"].to_pylist()))
        return table

    monkeypatch.setattr(parquet, "load", spy)
    assert shop.run(30).rows.read == len(new)
    assert min(oldest) > week(20)


def test_undeclared_columns_are_never_stored(tmp_path):
    frame = leads().assign(phone="555-0100-secret")
    frame.loc[0, "score"] = 7
    shop = Shop(tmp_path, frame)
    result = shop.run(3)
    assert min(result.rows.set_aside, result.rows.not_yet_due, result.rows.used) > 0
    assert b"555-0100" not in shop.stored_bytes()
    assert frame["id"][1].encode() in shop.stored_bytes()
    assert (
        frame["id"][1]
        not in result.model_dump_json() + (shop.store / "reports/latest.html").read_text()
    )


def test_a_logged_decision_wins_over_the_threshold(tmp_path):
    frame = leads().assign(called=lambda rows: np.where(rows["score"] < 0.2, "yes", "no"))
    result = Shop(tmp_path, frame, columns={"decision": "called"}).run(6)
    assert counts(result) == recount(frame.assign(score=frame["called"] == "yes"), week(6))


def test_with_a_score_column_the_calibrator_is_only_advice(tmp_path):
    frame = leads(3000, weeks=8, overconfidence=2)
    result = Shop(tmp_path, frame, decision={"threshold": 0.7}).run(8)
    assert result.serving.calibrator > 0
    assert result.calibration.calibrated.log_loss < result.calibration.raw.log_loss
    assert counts(result) == recount(frame, week(8), threshold=0.7)


def test_an_f2_cut_is_chosen_once_and_judges_only_later_leads(tmp_path):
    shop = Shop(tmp_path, leads(2000, weeks=10), decision=None)
    shop.run(10)
    [chosen] = shop.events("cut")
    cuts = [each.serving.cut for each in shop.history() if each.as_of >= chosen.at]
    assert set(cuts) == {chosen.detail["version"]}
    stored = shop.leads()
    later = stored["time"] > chosen.at
    assert (stored["selected"][~later] == -1).all()
    assert (stored["selected"][later] == (stored["score"][later] >= cuts[0])).all()
