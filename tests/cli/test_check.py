import json

import joblib
import pandas as pd
import pytest
import sqlalchemy
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.monitor.operations.deploy import rollback_model
from calfair.monitor.operations.score import score_file
from calfair.monitor.release import current_model
from calfair.monitor.run import run
from tests import servers
from tests.models.fitted import DUMMIES, LEADS, WON, catboost, pipeline, xgboost
from tests.models.monitored import NEW, shop_with
from tests.sources.exports import ROWS, csv, monitor, save


@pytest.fixture(autouse=True)
def leads(tmp_path):
    save(tmp_path / "leads.csv", csv([*ROWS, ["L5", "2026-03-01", "NO", "1", "high"]]))


def check(settings):
    result = CliRunner().invoke(app, ["check", str(settings.file)])
    return result.exit_code, " ".join(result.stdout.split())


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.services
def test_it_describes_the_source_and_changes_and_sends_nothing(tmp_path, monkeypatch):
    with servers.inbox() as inbox, servers.webhook() as hook:
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", inbox.uri)
        notify = [{"type": "email", "to": "a@example.com"}, {"type": "webhook", "url": hook.url}]
        settings = monitor(tmp_path, notify=notify)
        before = contents(tmp_path)
        status, output = check(settings)
        assert (list(inbox.messages), list(hook.requests)) == ([], [])
    assert (status, contents(tmp_path)) == (0, before)
    assert "4 leads from 2026-01-05 to 2026-02-25: 1 won, 2 lost, 1 with no outcome." in output
    assert "1 set aside: score is not a number" in output
    assert output.count("ok channel") == 2


def test_one_failure_hides_no_other(tmp_path, monkeypatch):
    monkeypatch.delenv("AIRFLOW_CONN_CHAT", raising=False)
    save(tmp_path / "suite.json", json.dumps({"expectations": [{"type": "expect_nothing"}]}))
    settings = monitor(
        tmp_path,
        columns={"score": None, "group": "land"},
        model={"path": "model"},
        validation={"suite": "suite.json"},
        store={"path": "leads.csv/state"},
        notify=[{"type": "slack", "conn_id": "chat"}],
    )
    status, output = check(settings)
    assert status == 1
    for part in ("model", "suite", "source", "store", "channel"):
        assert f"FAILED {part}" in output


def test_it_sees_that_a_setting_no_longer_fits_the_history(tmp_path):
    run(monitor(tmp_path), as_of="2026-01-20")
    before = contents(tmp_path)
    assert "Last run: 2026-01-20" in check(monitor(tmp_path))[1]
    assert contents(tmp_path) == before
    assert "FAILED store `timezone` was" in check(monitor(tmp_path, timezone="Asia/Tokyo"))[1]


def test_it_creates_no_table_in_a_ledgers_database(tmp_path, monkeypatch):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/shared.db")
    engine.connect().close()
    monkeypatch.setenv(
        "AIRFLOW_CONN_LEDGER", json.dumps({"conn_type": "sqlite", "host": engine.url.database})
    )
    assert check(monitor(tmp_path, store={"conn_id": "ledger"}))[0] == 0
    assert sqlalchemy.inspect(engine).get_table_names() == []
    engine.dispose()


def test_it_warns_when_no_win_matches_a_lead(tmp_path):
    save(tmp_path / "wins.csv", "lead_id\nother\n")
    both = monitor(tmp_path, columns={"outcome": None}, outcomes={"source": {"path": "wins.csv"}})
    assert "No lead is won" in check(both)[1]


def test_it_scores_recent_leads_with_the_model(tmp_path):
    own, shop = catboost(cat_features=["country"]).fit(LEADS, WON), shop_with(tmp_path, "own.cbm")
    own.save_model(tmp_path / "own.cbm")
    scores = own.predict_proba(NEW)[:, 1]
    status, output = check(shop)
    assert status == 0
    assert (
        f"ok scores 400 recent leads score from {scores.min():.3g} to {scores.max():.3g}" in output
    )
    assert "without ΔP" not in output


def test_a_model_that_loads_but_cannot_score_these_leads_fails(tmp_path):
    own = make_pipeline(PowerTransformer("box-cox"), LogisticRegression())
    joblib.dump(own.fit(LEADS[["visits"]], WON), tmp_path / "own.joblib")
    shop = shop_with(tmp_path, "own.joblib", NEW.assign(visits=NEW.visits - 1))
    shop.configure(model={"allow_pickle": True})
    status, output = check(shop)
    assert status == 1
    assert "FAILED scores Cannot score leads with the model: The Box-Cox" in output


def test_it_warns_of_a_model_saved_by_another_scikit_learn(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.2.3")
        joblib.dump(pipeline(LogisticRegression()), tmp_path / "own.joblib", compress=3)
    shop = shop_with(tmp_path, "own.joblib")
    shop.configure(model={"allow_pickle": True})
    assert "warning model It was saved by scikit-learn 1.2.3, and" in check(shop)[1]


def test_after_a_rollback_it_tries_the_model_that_serves(tmp_path):
    old, shop = xgboost().fit(DUMMIES, WON), shop_with(tmp_path, "own.json")
    old.save_model(tmp_path / "own.json")
    shop.run(1)
    version = current_model(shop.monitor).version
    xgboost(n_estimators=1).fit(DUMMIES, WON).save_model(tmp_path / "own.json")
    rollback_model(shop.monitor, version, by="ana")
    status, output = check(shop)
    assert status == 0
    assert f"Version {version}, with 3 features. It serves in place of" in output
    assert f"{old.predict_proba(pd.get_dummies(NEW))[:, 1].mean():.3g} on average" in output
    today = save(tmp_path / "today.csv", "country,visits,logins\n,-,-\nItaly,1,1\n")
    assert "Every feature is blank in 1 row" in score_file(shop.monitor, today).attrs["notes"][0]


def test_it_points_out_features_that_are_blank_or_never_vary(tmp_path):
    xgboost().fit(DUMMIES, WON).save_model(tmp_path / "own.json")
    output = check(shop_with(tmp_path, "own.json", NEW.assign(logins=None)))[1]
    assert "logins is blank in 400 of them" in output
    assert "They all have the same logins" in output


def test_it_warns_of_a_threshold_on_another_scale(tmp_path):
    save(
        tmp_path / "leads.csv",
        csv([[f"L{at}", *ROWS[at % 4][1:3], "0", "0.5"] for at in range(100)]),
    )
    settings = monitor(tmp_path, columns={"score_range": [0, 100]}, decision={"threshold": 40})
    assert "selects 0 of 100 leads" in check(settings)[1]
