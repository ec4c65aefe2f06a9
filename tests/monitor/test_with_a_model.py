"""Runs in which calfair does the scoring."""

import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from scipy.special import expit

from calfair.demo.leads import generate
from calfair.errors import ConfigError, ModelError
from calfair.models.model import Model
from calfair.monitor.operations.lookup import explain
from calfair.monitor.operations.score import score_file
from calfair.study.train import train
from tests.monitor.shop import Shop, as_exported, counts, leads, recount, week

FRAME = leads(1500, weeks=8).assign(visits=lambda rows: np.log(rows["chance"]).round(4))
FEATURES = pd.get_dummies(FRAME[["visits", "country"]], dtype=float)


def fitted(serbia=1.0):
    """A model that multiplies Serbia's chances."""
    target = FRAME["chance"] * np.where(FRAME["country"] == "Serbia", serbia, 1)
    return xgboost.train(
        {"objective": "binary:logistic", "max_depth": 3}, xgboost.DMatrix(FEATURES, target), 20
    )


def margins(booster):
    return pd.Series(
        booster.predict(xgboost.DMatrix(FEATURES), output_margin=True), FRAME["id"], float
    )


def shop_with(folder, booster, frame=FRAME, **sections):
    sections = {"model": {"path": "model.json"}, "decision": {"threshold": 0.3}} | sections
    shop = Shop(folder, frame, columns={"score": None}, **sections)
    booster.save_model(folder / "model.json")
    return shop


def test_delta_p_and_influence_equal_a_direct_computation_with_shap(tmp_path):
    booster = fitted(serbia=0.5)
    shop = shop_with(tmp_path, booster, calibration={"method": "none"})
    for number in range(1, 9):  # False negatives are known only once their wins arrive.
        shop.export(as_exported(FRAME, week(number)))
        result = shop.run(number)

    margin = margins(booster).to_numpy()
    phi = shap.TreeExplainer(booster).shap_values(FEATURES)[:, 1:].sum(axis=1)
    rows = FRAME.assign(p=expit(margin), without=expit(margin - phi))
    mature = rows[rows["created"] <= week(6)]
    won = (mature["won"] == 1) & (mature["closed"] - mature["created"] <= pd.Timedelta(days=14))
    change, selected = mature["p"] - mature["without"], mature["p"] >= 0.3
    for group in result.groups:
        own = mature["country"] == group.group
        for errors, which in (
            (group.delta_p.false_positives, selected & ~won),
            (group.delta_p.false_negatives, ~selected & won),
        ):
            assert errors.n == (own & which).sum() > 0
            assert errors.raw.value == pytest.approx(change[own & which].mean(), abs=1e-5)
        means = rows.loc[rows["country"] == group.group, ["p", "without"]].mean()
        assert group.metrics["influence"].value == pytest.approx(
            means["p"] / means["without"], abs=1e-5
        )
    assert [each.group for each in result.incidents if each.kind == "model"] == ["Serbia"]


def test_small_parts_and_a_catch_up_give_what_weekly_runs_do(tmp_path):
    weekly = shop_with(tmp_path / "weekly", fitted(0.5), source={"part_rows": 50})
    for number in range(1, 7):
        weekly.run(number)
    at_once = shop_with(tmp_path / "once", fitted(0.5))
    assert at_once.run(6).serving.calibrator > 0
    assert at_once.findings() == weekly.findings()


def test_a_late_lead_is_scored_by_the_model_of_its_own_time(tmp_path):
    old, new = fitted(), fitted(serbia=0.2)
    late = FRAME.index[FRAME["country"] == "Serbia"][:20]
    shop = shop_with(tmp_path, old, FRAME.drop(late))
    assert shop.run(6).serving.calibrator > 0
    new.save_model(tmp_path / "model.json")
    shop.export(FRAME)
    result = shop.run(7)

    stored = shop.leads()
    expected = margins(old).where(stored["time"] <= week(6), margins(new))[stored.index]
    assert stored["raw"].to_numpy() == pytest.approx(expit(expected), abs=1e-6)
    assert len(stored) == (FRAME["created"] <= week(7)).sum()
    assert result.serving.calibrator == 0
    assert [event.at for event in shop.events("model")] == [week(1), week(6)]


def test_a_counter_that_moves_after_scoring_does_not_change_the_judgement(tmp_path):
    shop = shop_with(tmp_path, fitted(), as_exported(FRAME, week(2)))
    shop.run(2)
    before = shop.leads()["raw"]
    shop.export(FRAME.assign(visits=0.0))
    assert shop.run(3).rows.updated > 0
    pd.testing.assert_series_equal(shop.leads()["raw"][before.index], before)


def test_leads_that_the_model_was_trained_on_enter_nothing(tmp_path):
    model = {"path": "model.json", "trained_through": week(3).isoformat()}
    shop = shop_with(tmp_path, fitted(), model=model)
    result = shop.run(8)
    trained_on = (FRAME["created"] <= week(3)).sum()
    assert result.rows.in_training == trained_on
    assert sum(group.n for group in result.groups) == len(shop.leads()) == len(FRAME) - trained_on


def test_learning_too_late_that_judged_leads_were_training_leads_is_refused(tmp_path):
    shop = shop_with(tmp_path, fitted())
    shop.run(2)
    shop.configure(model={"trained_through": week(1).isoformat()})
    with pytest.raises(ConfigError, match="trained_through"):
        shop.run(3)


def test_a_model_can_join_a_monitor_of_logged_decisions(tmp_path):
    frame = FRAME.assign(called=FRAME["score"] >= 0.5)
    shop = shop_with(tmp_path, fitted(), as_exported(frame, week(3)))
    shop.configure(model=None, columns={"decision": "called"})
    shop.run(3)
    shop.configure(model={"path": "model.json"})
    shop.export(frame)
    assert counts(shop.run(8)) == recount(frame, week(8))
    stored = shop.leads()
    assert (stored["raw"].notna() == (stored["time"] > week(3))).all()


def test_if_explaining_fails_the_rest_of_the_run_completes_and_says_so(tmp_path, monkeypatch):
    def fail(*_):
        raise ModelError("Cannot explain leads with the model: out of memory")

    monkeypatch.setattr(Model, "contributions", fail)
    result = shop_with(tmp_path, fitted()).run(4)
    assert any("ΔP is missing" in note for note in result.notes)
    assert {group.metrics["influence"].verdict for group in result.groups} == {"undefined"}
    assert all(group.metrics["ppv"].value for group in result.groups)


def test_a_broken_model_gets_one_message_and_no_rows_are_taken_in(tmp_path):
    shop = shop_with(tmp_path, fitted())
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(ModelError, match=r"model\.json"):
        shop.run(3)
    assert shop.history() == []


def test_a_country_new_to_the_model_is_named_in_a_note(tmp_path):
    frame = FRAME.assign(country=FRAME["country"].replace("Italy", "Brazil"))
    notes = shop_with(tmp_path, fitted(), frame).run(3).notes
    count = ((frame["country"] == "Brazil") & (frame["created"] <= week(3))).sum()
    assert any(note.startswith(f"For {count} of the leads read, country has") for note in notes)


def test_score_gives_the_probabilities_and_decisions_that_the_next_run_judges(tmp_path):
    shop = shop_with(tmp_path, fitted(0.5))
    assert shop.run(6).serving.calibrator > 0
    today = FRAME[FRAME["created"].between(week(6), week(7))]
    shop.export(today[["id", "country", "visits"]], "today.csv")
    scored = score_file(shop.monitor, tmp_path / "today.csv").set_index("id")
    shop.run(7)
    judged = shop.leads().loc[scored.index]
    assert scored["probability"].tolist() == judged["probability"].tolist()
    assert scored["selected"].tolist() == judged["selected"].tolist()

    serbian = explain(shop.monitor, today["id"][today["country"] == "Serbia"].iloc[0])
    country = next(each for each in serbian.contributions if each.feature == "country")
    assert (country.value, country.delta_p < 0) == ("Serbia", True)


def test_no_email_address_reaches_the_store_or_the_model(tmp_path):
    frame = generate(n=6000, start="2025-09-01", end="2026-02-01", seed=1).astype(
        {"logins": object}
    )
    frame.loc[5000, "logins"] = frame.loc[5001, "email"]  # A cell in the wrong column.
    columns = {
        "id": "email",
        "time": "created_at",
        "outcome": "collaboration",
        "outcome_time": None,
        "score": None,
    }
    features = {"email": "email", "country": "category", "logins": "number"}
    shop = Shop(tmp_path, frame, columns=columns, model={"path": "model", "features": features})
    train(shop.monitor, until="2025-12-01")
    rows = shop.run(2).rows
    assert min(rows.used, rows.set_aside, rows.not_yet_due) > 0
    saved = b"".join(file.read_bytes() for file in (tmp_path / "model").iterdir())
    assert not any(domain in shop.stored_bytes() + saved for domain in (b"@example.", b"@gmail."))
    assert explain(shop.monitor, frame["email"][4000].upper()).group == frame["country"][4000]
