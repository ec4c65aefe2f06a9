"""Refits leave who is selected alone, or move it only as far as a person has approved."""

import numpy as np
import pandas as pd
import pytest

from calfair.errors import ConfigError
from calfair.monitor.operations import deploy
from calfair.monitor.operations.lookup import explain
from calfair.monitor.operations.score import score_file
from calfair.report.mail import render_digest
from calfair.report.page import render_run
from calfair.report.serving import request_line
from calfair.report.terminal import show_run
from calfair.results.run import History
from calfair.store.ledger import Ledger
from tests.monitor.shop import Shop, leads, week
from tests.monitor.test_with_a_model import FRAME, fitted, shop_with

CALIBRATED = {"threshold": 0.4, "applies_to": "calibrated"}


def changing(*odds, seed=0):
    """A week of leads for each factor, which multiplies their true odds."""
    frame = leads(500 * len(odds), weeks=len(odds), seed=seed)
    factor = np.array(odds)[(frame["created"] - week(0)).dt.days // 7]
    chance = frame["chance"] * factor / (1 + frame["chance"] * (factor - 1))
    won = np.random.default_rng(seed + 99).random(len(frame)) < chance
    return frame.assign(won=won.astype(float), closed=frame["created"])


def quick_shop(folder, frame, **calibration):
    """Its calibrator follows the last week of leads."""
    settings = {"outcomes": {"matures_after": "1d"}, "calibration": {"holdout": "7d"} | calibration}
    return Shop(folder, frame, decision=CALIBRATED, **settings)


def service(published, score, group):
    """What docs/calibration.md tells a service to do."""
    p = np.interp(score, published["knots"], published["values"])
    factor = group.map(published["group_odds"]).fillna(1.0).to_numpy(float)
    p = p * factor / (1 - p + p * factor)
    return np.asarray((p if published["applies_to"] == "calibrated" else score) >= published["cut"])


def call_list(shop):
    """Whom `calfair score` selects of the whole export. A service must agree."""
    scored = score_file(shop.monitor, shop.folder / "leads.csv")
    selected = scored["selected"].to_numpy(bool)
    if not shop.monitor.model:
        export = pd.read_csv(shop.folder / "leads.csv")
        assert np.array_equal(
            selected, service(shop.published(), export["score"], export["country"])
        )
    return selected


def tickets(shop):
    with Ledger.open(shop.monitor) as ledger:
        return [each for each in ledger.open_incidents() if each.kind == "approval"]


@pytest.fixture
def decide(monkeypatch):
    def at(number, shop, version, approved):
        monkeypatch.setattr(deploy, "now", lambda: week(number))
        return deploy.approve(shop.monitor, version, by="owner", approved=approved)

    return at


def test_with_a_model_no_refit_moves_a_cut_that_calfair_chose(tmp_path):
    frame = FRAME.assign(won=FRAME["won"].where(FRAME["created"] < week(3), 1.0))
    shop = shop_with(tmp_path, fitted(), frame, decision=None)
    first = shop.run(4).serving
    before = call_list(shop)
    assert shop.run(8).serving.calibrator > first.calibrator
    assert np.array_equal(call_list(shop), before)
    assert 0 < before.mean() < 1
    assert deploy.set_cut(shop.monitor, by="owner").applies_to == "score"
    assert deploy.set_cut(shop.monitor, 0.5, by="owner").applies_to == "calibrated"


def test_a_chosen_cut_that_was_stored_on_the_calibrated_scale_keeps_its_selection(tmp_path):
    shop = shop_with(tmp_path, fitted(), decision=CALIBRATED | {"threshold": None})
    assert shop.run(5).serving.applies_to == "calibrated"
    before = call_list(shop)
    shop.configure(decision=None)
    assert np.array_equal(call_list(shop), before)
    assert shop.run(8).serving.applies_to == shop.published()["applies_to"] == "score"
    assert np.array_equal(call_list(shop), before)


@pytest.mark.parametrize("by_group", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_refits_together_keep_the_share_within_the_band(tmp_path, seed, by_group):
    steps = np.random.default_rng(seed).uniform(0.1, 0.5, 7) * (-1) ** seed
    frame = changing(*np.exp(np.r_[0, steps.cumsum()]), seed=seed)
    shop = quick_shop(tmp_path, frame, by_group=by_group)
    assert shop.run(1).serving.calibrator == 1
    anchor = call_list(shop).mean()
    for number in (3, 5, 7):
        result = shop.run(number)
        # A little wider than the band, which is kept on the leads that the monitor had by then.
        assert 0.77 < call_list(shop).mean() / anchor < 1 / 0.77
    assert (result.serving.held, result.serving.calibrator, len(tickets(shop))) == (True, 7, 1)


def test_a_large_move_waits_under_a_ticket_and_approval_sets_the_new_anchor(tmp_path, decide):
    frame = changing(1, 1, 6, 6, 6, 6, 1)
    shop = quick_shop(tmp_path, frame)
    shop.run(2)
    before = call_list(shop)
    result = shop.run(4)
    assert np.array_equal(call_list(shop), before)
    assert np.interp(0.3, shop.published()["knots"], shop.published()["values"]) > 0.6
    lead = explain(shop.monitor, frame["id"][frame["created"] <= week(4)].iloc[-1])
    assert (lead.held, lead.selected) == (True, lead.compared >= lead.cut)

    [ticket], [(version, request)] = tickets(shop), deploy.waiting(shop.monitor)
    assert (ticket.severity, ticket.opened_at, version) == ("ticket", week(3), 4)
    assert ticket.next_step.endswith("monitor.yml 4")
    assert request.share_before == before[frame["created"].between(week(3), week(4))].mean()
    assert "The selection is held" in request_line(version, request)
    with Ledger.open(shop.monitor) as ledger:
        history = ledger.history()
    assert ticket.summary in render_digest(result, history).text
    assert ticket.summary in render_run(result, history)

    decide(4.5, shop, version, True)
    assert "Nothing changed" in decide(4.6, shop, version, True)
    assert (tickets(shop), shop.published()["cut"]) == ([], 0.4)
    assert call_list(shop).mean() == pytest.approx(request.share_after, abs=0.02)
    assert not shop.run(6).serving.held
    assert shop.run(7).serving.held
    assert [each.opened_at for each in tickets(shop)] == [week(7)]


@pytest.mark.parametrize("by_command", [False, True])
def test_a_new_cut_during_a_hold_is_no_approval(tmp_path, monkeypatch, by_command):
    shop = quick_shop(tmp_path, changing(1, 1, 6, 6, 6, 6))

    def set_cut(cut, number):
        shop.configure(decision=CALIBRATED | {"threshold": None if by_command else cut})
        if by_command:
            monkeypatch.setattr(deploy, "now", lambda: week(number))
            deploy.set_cut(shop.monitor, cut, by="owner")

    shop.run(1)
    set_cut(0.4, 1)
    assert shop.run(4).serving.held
    before = call_list(shop).mean()
    set_cut(0.41, 4.5)
    selected = score_file(shop.monitor, shop.folder / "leads.csv")["selected"]
    assert selected.mean() == pytest.approx(before, abs=0.05)
    assert shop.run(5).serving.held
    assert call_list(shop).mean() == pytest.approx(before, abs=0.05)
    assert len(tickets(shop)) == 1


def test_a_rejected_move_is_not_asked_again_but_another_one_is(tmp_path, decide):
    shop = quick_shop(tmp_path, changing(1, 1, 6, 6, 6, 0.15))
    shop.run(2)
    before = call_list(shop)
    decide(3.5, shop, shop.run(3).serving.calibrator, False)
    assert shop.run(5).serving.held
    assert tickets(shop) == deploy.waiting(shop.monitor) == []
    shop.run(6)
    assert len(tickets(shop)) == 1
    assert np.array_equal(call_list(shop), before)


def test_a_late_approval_allows_only_the_share_that_it_was_asked_about(tmp_path, decide):
    shop = quick_shop(tmp_path, changing(1, 1, 0.4, 0.08))
    asked = shop.run(3).refit
    shop.run(4)
    assert "waits for approval" in decide(4.5, shop, asked.version, True)
    assert call_list(shop).mean() == pytest.approx(asked.share_after, abs=0.02)
    assert len(tickets(shop)) == 1


def test_a_move_that_passes_resolves_its_ticket(tmp_path, decide):
    shop = quick_shop(tmp_path, changing(1, 1, 6, 1))
    asked = shop.run(3).refit
    result = shop.run(4)
    assert [each.state for each in result.incidents if each.kind == "approval"] == ["resolved"]
    assert (result.serving.cut, result.serving.applies_to) == (0.4, "calibrated")
    with pytest.raises(ConfigError, match="not waiting"):
        decide(4.5, shop, asked.version, False)


def test_a_rollback_is_no_approval(tmp_path):
    shop = quick_shop(tmp_path, changing(1, 1, 6, 6))
    shop.run(2)
    before = call_list(shop)
    shop.run(4)
    for version, waiting in ((3, 1), (2, 0)):
        assert deploy.rollback(shop.monitor, by="owner") == version
        assert np.array_equal(call_list(shop), before)
        assert len(tickets(shop)) == waiting


def test_every_report_gives_the_share_selected(tmp_path, capsys):
    frame = leads()
    shop = Shop(tmp_path, frame)
    result = shop.run(6).model_copy(update={"ignored": {"score": 1200}, "unmatched_wins": 7})
    share = (frame["score"] >= 0.5).mean()
    assert result.overall["selection_rate"].value == pytest.approx(share)
    show_run(result)
    terminal, page = capsys.readouterr().out, render_run(result, History())
    mail = render_digest(result, History())
    for text in (terminal, page, mail.text, mail.html):
        assert f"Share selected: {share:.0%}" in text
    for text in (terminal, page):
        assert "score for 1,200 stored leads" in text
        assert "7 new wins matched no lead" in text
