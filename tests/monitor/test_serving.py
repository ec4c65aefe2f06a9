"""Calibrator versions, cuts and settings as they change over a monitor's life."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from calfair.errors import ConfigError
from calfair.monitor.operations import deploy
from calfair.monitor.operations.lookup import explain
from tests.monitor.shop import MATURES, Shop, leads, week

FRAME = leads(3000, weeks=9, overconfidence=2)


@pytest.fixture
def clock(monkeypatch):
    """Set the moment, in weeks, at which commands are typed."""
    return lambda number: monkeypatch.setattr(deploy, "now", lambda: week(number))


def a_lead_of(number):
    return FRAME["id"][FRAME["created"] <= week(number)].iloc[-1]


def test_the_published_json_gives_the_probabilities_that_the_next_leads_get(tmp_path):
    shop = Shop(tmp_path, FRAME)
    version = shop.run(6).serving.calibrator
    published = shop.published()
    assert published["version"] == version > 0
    shop.run(7)
    served = shop.leads().query("time > @week(6)")
    by_hand = np.interp(served["score"], published["knots"], published["values"])
    assert served["probability"].to_numpy() == pytest.approx(by_hand)


def test_rollback_restores_the_version_before_and_records_who(tmp_path, clock):
    shop = Shop(tmp_path, FRAME)
    clock(7.5)
    version = shop.run(7).serving.calibrator
    assert deploy.rollback(shop.monitor, by="owner") == version - 1 == shop.published()["version"]
    assert shop.events("calibrator")[-1].by == "owner"
    shop.run(8)
    assert explain(shop.monitor, a_lead_of(7.5)).calibrator == version
    assert explain(shop.monitor, a_lead_of(8)).calibrator == version - 1
    with pytest.raises(ConfigError, match="no calibrator 99"):
        deploy.rollback(shop.monitor, 99, by="owner")


def test_a_command_in_an_overdue_monitor_is_not_backdated_or_undone(tmp_path, clock):
    shop = Shop(tmp_path, FRAME, decision=None)
    before = shop.run(6).serving
    clock(8.5)
    deploy.rollback(shop.monitor, 1, by="owner")
    deploy.set_cut(shop.monitor, 0.9, by="owner")
    assert shop.events("calibrator")[-1].at == shop.events("cut")[-1].at == week(8.5)

    result = shop.run(8)
    assert (result.refit.decision, "A command" in result.refit.reason) == ("skipped", True)
    assert (shop.published()["version"], shop.published()["cut"]) == (1, 0.9)
    assert [each.serving for each in shop.history() if each.as_of == week(7)] == [before]
    assert shop.run(9).refit.decision == "promoted"
    earlier, later = (explain(shop.monitor, a_lead_of(number)) for number in (8.5, 9))
    assert (earlier.calibrator, earlier.cut) == (before.calibrator, before.cut)
    assert (later.calibrator, later.cut) == (1, 0.9)


def test_rollback_to_another_models_calibrator_is_refused(tmp_path):
    frame = FRAME.assign(model=np.where(FRAME["created"] <= week(6), "old", "new"))
    shop = Shop(tmp_path, frame, columns={"model_version": "model"})
    shop.run(7)
    events = shop.events("calibrator")
    with pytest.raises(ConfigError, match="fitted for model old, and model new is live"):
        deploy.rollback(shop.monitor, 1, by="owner")
    assert shop.events("calibrator") == events


def test_a_request_gives_the_log_loss_of_the_calibrator_that_is_live(tmp_path, clock):
    shop = Shop(tmp_path, FRAME, calibration={"approval": True})
    clock(7.5)
    deploy.approve(shop.monitor, shop.run(7).refit.version, by="owner", approved=True)
    shop.run(8)
    [(_, evidence)] = deploy.waiting(shop.monitor)

    mature = FRAME[FRAME["created"] <= week(6)]
    newest = mature[len(mature) * 2 // 3 :]
    won = (newest["won"] == 1) & (newest["closed"] - newest["created"] <= MATURES)
    live = np.interp(newest["score"], shop.published()["knots"], shop.published()["values"])
    assert evidence.log_loss_live == pytest.approx(log_loss(won, live), abs=1e-3)
    assert evidence.log_loss_served == pytest.approx(log_loss(won, newest["score"]), abs=1e-3)
    assert evidence.log_loss_served > evidence.log_loss_live + 0.02


def test_a_refit_needs_a_lead_that_the_last_one_had_not_seen(tmp_path):
    old = FRAME["created"] <= week(3)
    shop = Shop(tmp_path, FRAME[old | (FRAME["created"] > week(4))], source={"stale_after": "30d"})
    assert [shop.run(n).refit.decision for n in (5, 6, 7)] == ["promoted", "skipped", "promoted"]


def test_a_pin_restores_a_version_and_stops_refits(tmp_path):
    shop = Shop(tmp_path, FRAME)
    assert shop.run(7).serving.calibrator > 1
    shop.configure(calibration={"pin": 1})
    result = shop.run(9)
    assert (result.serving.calibrator, result.refit.decision) == (1, "skipped")
    assert explain(shop.monitor, a_lead_of(8)).calibrator == 1


@pytest.mark.parametrize("approved", [True, False])
def test_with_approval_a_calibrator_waits_while_monitoring_goes_on(tmp_path, approved):
    shop = Shop(tmp_path, FRAME, calibration={"approval": True})
    shop.run(6)
    result = shop.run(7)
    assert (result.serving.calibrator, result.refit.decision) == (0, "waiting")
    [(version, evidence)] = deploy.waiting(shop.monitor)
    assert evidence.log_loss_candidate < evidence.log_loss_live

    for _ in range(2):
        deploy.approve(shop.monitor, version, by="owner", approved=approved)
    assert [event.by for event in shop.events("calibrator")] == ["owner"]
    assert shop.run(8).serving.calibrator == (version if approved else 0)
    with pytest.raises(ConfigError, match="not waiting"):
        deploy.approve(shop.monitor, version, by="owner", approved=not approved)


def test_two_model_versions_never_share_a_hold_out_or_a_cut(tmp_path):
    timid = leads(3000, weeks=9, seed=1, overconfidence=0.4).assign(model="timid")
    both = pd.concat([FRAME.assign(model="bold"), timid]).assign(
        closed=lambda rows: rows["created"]
    )
    shop = Shop(tmp_path, both, columns={"model_version": "model"}, decision=None)
    shop.run(9)
    last = shop.leads().query("time > @week(8)").join(both.set_index("id")["chance"])
    for _, rows in last.groupby("model"):
        assert (rows["probability"] - rows["chance"]).abs().mean() < 0.04
        assert (rows["score"] - rows["chance"]).abs().mean() > 0.08
    cuts = {event.detail["model"]: event.detail["version"] for event in shop.events("cut")}
    assert cuts["bold"] < cuts["timid"]


def test_outcomes_seen_only_above_the_cut_are_noticed_and_teach_nothing_below_it(tmp_path):
    frame = leads(4000, weeks=9).assign(closed=lambda rows: rows["created"])
    frame.loc[frame["score"] < 0.5, "won"] = 0.0
    shop = Shop(tmp_path, frame)
    result = shop.run(9)
    assert {group.metrics["tpr"].verdict for group in result.groups} == {"undefined"}
    below = shop.leads().query("score < 0.5")
    assert below["probability"].mean() == pytest.approx(below["score"].mean(), abs=0.02)


def test_saying_that_all_outcomes_are_seen_lets_the_refit_learn_from_low_scores(tmp_path):
    frame = leads(3000, weeks=6).assign(closed=lambda rows: rows["created"])
    frame.loc[frame["score"] < 0.5, "won"] = 0.0
    shop = Shop(tmp_path, frame, outcomes={"observed_for": "all"}, decision={"threshold": 0.6})
    shop.run(6)
    assert np.interp(0.3, shop.published()["knots"], shop.published()["values"]) < 0.1


def test_the_cut_changes_by_command(tmp_path, clock):
    clock(6.5)
    shop = Shop(tmp_path, FRAME, decision=None)
    shop.run(6)
    deploy.set_cut(shop.monitor, 0.9, by="owner")
    assert shop.run(7).serving.cut == explain(shop.monitor, a_lead_of(7)).cut == 0.9
    assert deploy.set_cut(shop.monitor, by="owner").cut < 0.5
    with pytest.raises(ConfigError, match="from 0 to 1"):
        deploy.set_cut(shop.monitor, 30, by="owner")


@pytest.mark.parametrize(
    "edit",
    [
        {"outcomes": {"matures_after": "60d"}},
        {"columns": {"group": "chance"}},
        {"name": "b"},
        {"outcomes": {"source": {"path": "wins.csv"}}},
    ],
)
def test_settings_that_the_history_was_made_under_cannot_change(tmp_path, edit):
    shop = Shop(tmp_path, leads(), store={"path": "state"})
    shop.run(3)
    shop.configure(**edit)
    with pytest.raises(ConfigError, match=r"store\.path" if "name" in edit else "calfair rebuild"):
        shop.run(4)


def test_other_settings_may_change_and_are_recorded_once(tmp_path):
    shop = Shop(tmp_path, leads())
    shop.run(3)
    shop.configure(fairness={"band": 0.9})
    assert shop.run(5).band == 0.9
    assert [event.summary for event in shop.events("settings")] == [
        "fairness.band changed from 0.8 to 0.9"
    ]
