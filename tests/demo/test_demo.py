import json
import sqlite3
from contextlib import closing
from email import message_from_bytes, policy

import pytest
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.config import load_monitor
from calfair.demo import serve, setup
from calfair.demo.local_airflow import LocalAirflow
from calfair.errors import ConfigError
from calfair.monitor.run import run
from calfair.store.ledger import Ledger


def incidents_ever(file):
    with Ledger.open(load_monitor(file)) as ledger:
        return ledger.history().incidents


@pytest.mark.services
def test_the_demo_names_the_drifting_country_in_its_email_and_alert(tmp_path):
    result = CliRunner().invoke(app, ["demo", "--out", str(tmp_path)], catch_exceptions=False)
    for name in "report.html", "email.html", "alert.json":
        assert str(tmp_path / name) in result.stdout
        page = (tmp_path / name).read_text()
        assert "Serbia" in page
        assert "Generated leads, not real ones" in page
    assert "Airflow task: deliver" in result.stderr
    for told in "In the feature number_of_visits", "It was shipped", "Fixed by model":
        assert told in result.stdout
    assert "Italy" in (tmp_path / "comparison.html").read_text()
    assert "Where channel is paid" in (tmp_path / "alert.json").read_text()

    sent = json.loads((tmp_path / "alert.json").read_text())["incidents"]
    assert [(each["group"], each["metric"]) for each in sent if each["kind"] == "drift"] == [
        ("Serbia", "ppv")
    ]
    email = message_from_bytes((tmp_path / "email.eml").read_bytes(), policy=policy.default)
    assert "Alert. Serbia" in email["Subject"]
    assert "image/png" in [part.get_content_type() for part in email.walk()]
    assert "cid:" not in (tmp_path / "email.html").read_text()


def test_the_fair_twin_has_no_drift_or_breach(tmp_path):
    file = setup.prepare(tmp_path, fair=True)
    assert run(load_monitor(file), send=False).status in ("ok", "inconclusive")
    assert [each for each in incidents_ever(file) if each.kind in ("drift", "breach")] == []


def test_a_second_demo_replaces_the_first_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    setup.claim(tmp_path)
    (tmp_path / "state").mkdir()
    (tmp_path / "alert.json").touch()
    setup.claim(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".calfair-demo", "notes.txt"]


def test_a_folder_with_someones_own_model_is_refused_untouched(tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(ConfigError, match="model is not from a demo"):
        setup.prepare(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_file_given_as_the_folder_gets_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="Cannot write the demo"):
        setup.prepare(tmp_path / "file")


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(setup, "_LEADS_A_WEEK", 400)
    monkeypatch.setattr(setup, "_MONITORED_WEEKS", 3)


def test_a_demo_never_replaces_what_a_person_changed_or_added(tmp_path, small):
    setup.prepare(tmp_path, history=False)
    (tmp_path / "airflow-home/dags").mkdir(parents=True)
    for name in "monitor.yml", "leads.csv", "model/mine.json", "airflow-home/dags/sales.yml":
        file = tmp_path / name
        before = file.read_bytes() if file.exists() else None
        file.write_text("mine")
        with pytest.raises(ConfigError, match=f"{name} was added or changed"):
            setup.claim(tmp_path)
        assert file.read_text() == "mine"
        file.write_bytes(before) if before else file.unlink()
    setup.claim(tmp_path)
    assert not (tmp_path / "leads.csv").exists()


def test_serving_again_keeps_monitor_files_stores_and_airflows_database(tmp_path, small):
    airflow = LocalAirflow(tmp_path / "airflow-home")
    serve.furnish(tmp_path, airflow)
    (airflow.dags_folder / "sales.yml").write_text("name: sales")
    with closing(sqlite3.connect(airflow.home / "airflow.db")) as database:
        database.execute("CREATE TABLE mine (x)")
    kept = [airflow.passwords_file, tmp_path / "state/ledger.sqlite"]
    kept += [airflow.dags_folder / name for name in ("sales.yml", "monitors.py")]
    before = [file.read_bytes() for file in kept]
    serve.furnish(tmp_path, airflow)
    assert [file.read_bytes() for file in kept] == before
    with closing(sqlite3.connect(airflow.home / "airflow.db")) as database:
        assert database.execute("SELECT * FROM mine").fetchall() == []
