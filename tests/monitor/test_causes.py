"""From a page to a verified fix, through real runs."""

import json
import os
import subprocess
import sys
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit, logit
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.connections import from_environment
from calfair.errors import ConfigError
from calfair.monitor.incidents.releases import releases
from calfair.monitor.operations.compare import compare
from calfair.monitor.operations.deploy import rollback_model
from calfair.monitor.operations.lookup import explain
from calfair.monitor.period.measure import Measurement
from calfair.store.store import Store
from tests.monitor.shop import MATURES, Shop, as_exported, counts, leads, recount, week

MONTHLY = "0 6 1 * *"
RNG = np.random.default_rng(0)
FRAME = leads(16_000, weeks=40).assign(
    channel=lambda rows: RNG.choice(["paid", "search", "fair", "mail"], len(rows)),
    owner=lambda rows: RNG.choice(["Ana", "Ben", "Cem"], len(rows)),
    visits=lambda rows: np.exp(logit(rows["chance"])).round(4),
    logins=lambda rows: (logit(rows["chance"]) + RNG.normal(0, 0.3, len(rows))).round(4),
    closed=lambda rows: rows["created"] + pd.Timedelta(days=3),
)
CHANGED = (FRAME["country"] == "Serbia") & (FRAME["created"] > week(20))


def save_model(path, *features, serbia=1.0):
    inputs = pd.get_dummies(FRAME[list(features)], dtype=float)
    target = FRAME["chance"] * np.where(FRAME["country"] == "Serbia", serbia, 1)
    settings = {"objective": "binary:logistic", "max_depth": 3}
    booster = xgboost.train(settings, xgboost.DMatrix(inputs, target), 15)
    booster.save_model(path)
    return booster


def shop_of(folder, frame, *features, score=None, **sections):
    columns = {"segments": ["channel", "owner"], "score": score if features else "score"}
    shop = Shop(folder, frame, columns=columns, schedule=MONTHLY, **sections)
    shop.configure(calibration={"method": "none"})
    if features:
        save_model(folder / "model.json", *features)
        shop.configure(model={"path": "model.json"})
    return shop


def run_on_fresh_export(shop, frame, number):
    shop.export(as_exported(frame, week(number)))
    return shop.run(number)


def drift(result, metric):
    [found] = [each for each in result.incidents if (each.kind, each.metric) == ("drift", metric)]
    assert found.group == "Serbia"
    return found


def with_incident(shop, key):
    return [run for run in shop.history() if key in [each.key for each in run.incidents]]


def named(incident):
    return [(each.kind, each.column, each.value) for each in incident.causes]


def test_the_segment_that_stopped_winning_is_named_with_figures_that_a_recount_gives(tmp_path):
    dead = FRAME["channel"].isin(["paid", "mail"])
    frame = FRAME.assign(channel=FRAME["channel"].mask(dead, "paid"))
    frame.loc[CHANGED & dead, "won"] = 0.0
    page = drift(shop_of(tmp_path, frame).run(32), "ppv")
    assert named(page) == [("rate", "channel", "paid")]
    own = frame[(frame["country"] == "Serbia") & (frame["score"] >= 0.5) & dead]
    since = own["created"].between(page.since, page.diagnosis.at - MATURES)
    assert page.causes[0].after == pytest.approx(own["won"][since].mean())
    # The baseline is the whole days that hold the group's last 600 selected leads.
    earlier = frame.query("country == 'Serbia' and score >= 0.5 and created < @page.since")
    first = earlier["created"].nlargest(600).min().floor("D")
    before = own["created"].between(first, page.since, "left")
    assert page.causes[0].before == pytest.approx(own["won"][before].mean())
    assert page.causes[0].share > 0.8


@pytest.mark.parametrize(
    ("later", "expected"),
    [({"threshold": 0.6}, [("0.6", week(1))]), ({"threshold": None, "top": 20}, [])],
)
def test_only_a_cut_that_someone_changed_is_a_release(tmp_path, later, expected):
    shop = Shop(tmp_path, leads(300, weeks=3))
    shop.run(1)
    shop.configure(decision=later)
    as_of = shop.run(3).as_of
    with Store.open(shop.monitor, from_environment) as store:
        counted, cursor = store.counts.since(0), store.state.cursors["leads"]
        found = releases(store, Measurement(store.monitor, counted, store.state, as_of, cursor))
    assert [(each.version, each.at) for each in found] == expected


def test_an_even_fall_is_called_even_and_names_nothing(tmp_path):
    frame = FRAME.assign(won=FRAME["won"].mask(CHANGED & (RNG.random(len(FRAME)) < 0.6), 0.0))
    page = drift(shop_of(tmp_path, frame).run(32), "ppv")
    assert page.causes == []
    assert page.diagnosis.summary == "The fall is even: nothing stands out by channel and owner."


def test_a_flood_of_poor_leads_is_a_change_of_mix(tmp_path):
    poor = np.random.default_rng(1).random(len(FRAME)) < np.where(CHANGED, 0.7, 0.1)
    frame = FRAME.assign(channel=FRAME["channel"].mask(poor, "bought"))
    frame.loc[poor & (np.arange(len(frame)) % 10 > 0), "won"] = 0.0
    page = drift(shop_of(tmp_path, frame).run(32), "ppv")
    assert named(page) == [("mix", "channel", "bought")]
    assert (page.causes[0].before, page.causes[0].after) == pytest.approx((0.1, 0.7), abs=0.1)


@pytest.fixture
def broken(tmp_path):
    """Serbia's visits are counted in another unit, and a candidate does without them."""
    frame = FRAME.assign(visits=FRAME["visits"].mask(CHANGED, FRAME["visits"] / 10))
    shop = shop_of(tmp_path, frame, "visits", "logins")
    shop.frame = frame
    shop.page = drift(shop.run(26), "selection_rate")
    shop.booster = save_model(tmp_path / "candidate.json", "logins")
    return shop


def test_a_broken_feature_is_named_and_a_candidate_compared_shipped_and_verified(broken):
    assert named(broken.page) == [("feature", "visits", "values")]

    result = compare(broken.monitor, broken.folder / "candidate.json", trained_through="2026-03-01")
    rows = broken.leads().query("time >= '2026-03-02T00:00Z'")
    mature = rows[rows["time"] <= week(26) - MATURES]
    score = broken.booster.predict(
        xgboost.DMatrix(mature[["x:logins"]].set_axis(["logins"], axis=1))
    )
    cut, won = np.sort(score)[-mature["selected"].sum()], mature["outcome"].to_numpy()
    above, tied = score > cut, score == cut
    by_chance = won[tied].mean() * (mature["selected"].sum() - above.sum())
    assert result.leads == len(rows)
    assert result.live.wins_caught == mature.query("selected == 1")["outcome"].sum()
    assert abs(result.candidate.wins_caught - won[above].sum() - by_chance) < np.sqrt(tied.sum())
    selected = [sum(g.selected for g in side.groups) for side in (result.live, result.candidate)]
    assert selected == [rows["selected"].sum()] * 2
    assert broken.page.key in [each.key for each in result.outlooks("closes")]
    assert result.outlooks("stays", "opens") == []

    (broken.folder / "candidate.json").replace(broken.folder / "model.json")
    broken.run(26.1)
    run_on_fresh_export(broken, broken.frame, 38)
    later = [drift(run, "selection_rate") for run in with_incident(broken, broken.page.key)]
    verdicts = {each.verification.verdict: each for each in later if each.verification}
    assert list(verdicts) == ["too_early", "fixed"]
    assert verdicts["too_early"].verification.until > week(26.1)
    fixed = verdicts["fixed"]
    assert fixed.state == "resolved"
    assert fixed.verification.before < 0.4 < 0.8 < fixed.verification.after


def test_a_model_that_reads_the_broken_feature_too_is_no_fix(broken, monkeypatch):
    save_model(broken.folder / "candidate.json", "visits")
    result = compare(broken.monitor, broken.folder / "candidate.json", trained_through="2026-01-01")
    assert broken.page.key in [each.key for each in result.outlooks("stays")]
    assert result.fails(["incident"])
    monkeypatch.setattr("calfair.monitor.operations.candidate._ROWS_AT_ONCE", 1_000)
    again = compare(broken.monitor, broken.folder / "candidate.json", trained_through="2026-01-01")
    assert (again.leads, again.changes) == (result.leads, result.changes)
    young = compare(broken.monitor, broken.folder / "model.json", trained_through=week(24))
    assert (young.outlooks("opens"), young.fails(["worse"])) == ([], True)
    (broken.folder / "candidate.json").replace(broken.folder / "model.json")
    assert drift(broken.run(30), "selection_rate").verification.verdict == "not_fixed"


def test_a_candidate_file_may_lack_a_feature_that_the_live_model_declares(tmp_path):
    shop = shop_of(tmp_path, FRAME[:4000], "visits", "channel")
    features = {"visits": "number", "channel": "category"}
    shop.configure(model={"path": "model.json", "features": features})
    shop.run(8)
    save_model(tmp_path / "candidate.json", "logins", "channel")
    result = compare(shop.monitor, tmp_path / "candidate.json", trained_through="2026-01-01")

    del features["visits"]
    shop.configure(model={"path": "candidate.json", "features": features})
    assert shop.run(9).serving.model == result.candidate.model != result.live.model


def test_a_biased_release_fails_the_gate_is_named_and_rolls_back_without_a_page(tmp_path):
    shop = shop_of(tmp_path, FRAME, "visits")
    first, file = shop.run(20).serving.model, tmp_path / "model.json"
    digest = sha256(file.read_bytes()).hexdigest()
    assert shop.published()["model_sha256"] == digest
    save_model(tmp_path / "biased.json", "visits", "country", serbia=0.5)

    command = ["compare", str(shop.file), str(tmp_path / "biased.json"), "--fail-on", "worse"]
    with pytest.raises(ConfigError, match="--trained-through"):
        CliRunner().invoke(app, command, catch_exceptions=False)
    more = ["--trained-through", "2026-01-01", "--json", "--html", str(tmp_path / "page.html")]
    gate = CliRunner().invoke(app, command + more, catch_exceptions=False)
    assert gate.exit_code == 3
    opened = {(each["group"], each["metric"]) for each in json.loads(gate.stdout)["incidents"]}
    assert {("Serbia", "influence"), ("Serbia", "selection_rate")} <= opened
    assert "would open" in (tmp_path / "page.html").read_text()

    (tmp_path / "biased.json").replace(file)
    result = shop.run(26)
    assert named(drift(result, "selection_rate")) == [("release", "model", result.serving.model)]
    with pytest.raises(ConfigError, match=f"there are: {first}, {result.serving.model}"):
        rollback_model(shop.monitor, "other", by="ana")
    rollback_model(shop.monitor, first, by="ana")
    assert shop.published()["model_sha256"] == digest
    assert shop.published()["made_at"] == week(26).isoformat()
    shop.run(38)
    after = [each for each in shop.history() if each.as_of > week(26)]
    assert {each.serving.model for each in after} == {first}
    seen = [each for run in after for each in run.incidents]
    assert all(each.opened_at <= week(26) for each in seen)
    ended = {each.metric: each.verification for each in seen if each.state == "resolved"}
    assert (ended["influence"].verdict, ended["selection_rate"].verdict) == ("fixed", "fixed")

    save_model(file, "logins")
    assert run_on_fresh_export(shop, FRAME, 39).serving.model not in (first, result.serving.model)


def test_a_logged_score_decides_beside_the_model_and_a_gap_says_for_whom(tmp_path):
    booster = save_model(tmp_path / "model.json", "visits")
    margin = booster.predict(xgboost.DMatrix(FRAME[["visits"]]), output_margin=True)
    skewed = (FRAME["country"] == "Serbia") & FRAME["created"].between(week(3), week(5))
    frame = FRAME.assign(score=expit(margin - 1.0 * skewed).round(4))
    shop = shop_of(tmp_path, frame.assign(score=100 * frame["score"]), "visits", score="score")
    shop.configure(columns={"score_range": [0, 100]}, decision={"threshold": 50})

    def gaps(number):
        result = shop.run(number)
        assert counts(result) == recount(frame, week(number))
        return [(each.group, each.state) for each in result.incidents if each.kind == "data"]

    assert [gaps(number) for number in (3, 5, 7.5)] == [
        [],
        [("Serbia", "open")],
        [("Serbia", "resolved")],
    ]
    lead = frame[skewed].iloc[0]
    explained = explain(shop.monitor, lead["id"])
    assert explained.raw == pytest.approx(lead["score"])
    assert [(each.feature, each.value) for each in explained.contributions] == [
        ("visits", lead["visits"])
    ]


GATE = """
import sys
from calfair.airflow.operators import CompareGateOperator
from calfair.config import load_monitor

file, model, page = sys.argv[1:]
options = {"monitor": file, "model": model, "trained_through": "2026-01-01", "report": page}
print(CompareGateOperator(task_id="a", fail_on=[], **options).work(load_monitor(file), {}))
CompareGateOperator(task_id="b", **options).work(load_monitor(file), {})
"""


def test_the_airflow_gate_writes_its_page_and_stops_a_worse_model(tmp_path):
    """In a process of its own, since Airflow reconfigures whichever process imports it."""
    shop = shop_of(tmp_path, FRAME[:2000], "visits")
    shop.run(4)
    save_model(tmp_path / "biased.json", "visits", "country", serbia=0.5)
    paths = [shop.file, tmp_path / "biased.json", tmp_path / "page.html"]
    home = os.environ | {"AIRFLOW_HOME": str(tmp_path / "airflow")}
    ran = subprocess.run([sys.executable, "-c", GATE, *paths], capture_output=True, env=home)
    assert b"'finding': 'Worse." in ran.stdout
    assert b"AirflowFailException: The comparison stops this release" in ran.stderr
    assert "Serbia would open" in paths[-1].read_text()
