import json
from email import message_from_bytes, policy

import pytest
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.config import load_monitor
from calfair.demo import setup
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

    sent = json.loads((tmp_path / "alert.json").read_text())["incidents"]
    assert [(each["group"], each["metric"]) for each in sent if each["kind"] == "drift"] == [
        ("Serbia", "ppv")
    ]
    email = message_from_bytes((tmp_path / "email.eml").read_bytes(), policy=policy.default)
    assert "Alert. Serbia" in email["Subject"]
    assert "image/png" in [part.get_content_type() for part in email.walk()]
    assert "cid:" not in (tmp_path / "email.html").read_text()


def test_the_fair_twin_has_no_drift_or_breach_all_year(tmp_path):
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
