import json
import re
from datetime import timedelta
from pathlib import Path

import pytest
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.config import load_monitor
from calfair.demo.leads import generate
from calfair.errors import CalfairError
from calfair.monitor.current import current_run
from calfair.monitor.run import replay
from calfair.results.deployments import Deployment
from calfair.results.serving import Serving
from calfair.schedule import now
from calfair.store.ledger import Ledger
from tests.monitor import shop
from tests.notify.scenes import commit, incident, monitor_with, run_in, week
from tests.report.samples import downloads, words_of

MONITOR = """
name: leads
source: {path: leads.csv}
columns:
  {id: lead_id, time: created_at, group: country, outcome: collaboration, score: true_probability}
decision: {threshold: 0.1}
"""


@pytest.fixture(scope="module")
def monitor(tmp_path_factory):
    """Its runs are on the Mondays from 3 February to 10 March 2025."""
    folder = tmp_path_factory.mktemp("monitor")
    leads = generate(n=3000, start="2025-01-01", end="2025-03-20", seed=0)
    leads.to_csv(folder / "leads.csv", index=False)
    file = folder / "monitor.yml"
    file.write_text(MONITOR)
    february = replay(load_monitor(file), start="2025-02-01", end="2025-02-28")
    replay(load_monitor(file), start="2025-03-01", end="2025-03-12")
    return file, february


@pytest.fixture
def calfair(monitor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(command, *options):
        return CliRunner().invoke(app, [command, str(monitor[0]), *options], catch_exceptions=False)

    return call


def test_a_past_report_is_rebuilt_as_it_was_first_written(calfair, monitor, tmp_path):
    assert calfair("report", "--as-of", "2025-02-24").output == "leads-2025-02-24.html\n"
    assert (tmp_path / "leads-2025-02-24.html").read_bytes() == Path(monitor[1].report).read_bytes()


def test_rows_that_waited_are_reported_with_the_checks_of_the_run_that_read_them(calfair, tmp_path):
    calfair("report", "--out", "latest.html")
    assert re.search(r"\d validation checks", (tmp_path / "latest.html").read_text("utf-8"))


def test_with_no_date_the_latest_run_is_reported(calfair, tmp_path):
    calfair("report", "--out", "latest.html")
    assert "As of 10 Mar 2025, 06:00 UTC" in (tmp_path / "latest.html").read_text("utf-8")


def test_the_record_lists_the_runs_and_the_weeks_without_any(calfair, tmp_path):
    calfair("report", "--from", "2025-02-15", "--to", "2025-04-30", "--out", "record.html")
    page = (tmp_path / "record.html").read_text("utf-8")
    runs = [row[0][:10] for row in downloads(page)["runs.csv"][1:]]
    assert runs == ["2025-02-17", "2025-02-24", "2025-03-03", "2025-03-10"]
    assert "17 Mar 2025, 06:00 UTC 30 Apr 2025, 23:59 UTC 6.4 No run was made" in words_of(page)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--as-of", "2025-01-05"], "Its first is of 2025-02-03"),
        (["--as-of", "soon"], "is not a date"),
        (["--from", "2025-03-01", "--to", "2025-02-01"], "must be before --to"),
        (["--out", "."], "Cannot write .: Is a directory"),
    ],
)
def test_a_wrong_request_gets_one_clear_message(calfair, options, message):
    with pytest.raises(CalfairError, match=message):
        calfair("report", *options)


@pytest.mark.parametrize("other", ["--to=2025-03-01", "--as-of=2025-03-01 --from=2025-02-01"])
def test_options_that_do_not_go_together_are_wrong_usage(calfair, other):
    assert calfair("report", *other.split()).exit_code == 2


def test_metrics_give_the_latest_runs_time(calfair):
    assert 'calfair_last_run_timestamp_seconds{monitor="leads"} 1.7415864e+09' in (
        calfair("metrics").output
    )


def test_an_overdue_run_comes_first_and_counts_as_no_data(calfair, tmp_path):
    late = "The run of 17 Mar 2025, 06:00 UTC is overdue."
    shown = calfair("status", "--fail-on", "no_data")
    assert (shown.exit_code, late in shown.stdout.splitlines()[0]) == (3, True)
    assert calfair("status", "--fail-on", "alert").exit_code == 0
    calfair("report", "--out", "latest.html")
    assert late in words_of((tmp_path / "latest.html").read_text("utf-8"))


@pytest.mark.parametrize(
    ("days", "assets", "status"),
    [(0, [], "ok"), (8, [], "no_data"), (8, ["crm"], "ok"), (540, ["crm"], "no_data")],
)
def test_an_ok_lasts_only_until_the_next_run_is_overdue(tmp_path, days, assets, status):
    settings = monitor_with(tmp_path, airflow={"assets": assets})
    commit(settings, run_in(0, as_of=now() - timedelta(days=days)))
    file = tmp_path / "monitor.yml"
    file.write_text(f"{MONITOR}store: {{path: state}}\nairflow: {{assets: {assets}}}")
    shown = CliRunner().invoke(app, ["status", str(file), "--json", "--fail-on", "no_data"])
    assert (json.loads(shown.stdout)["status"], shown.exit_code) == (status, 3 * (status != "ok"))


@pytest.mark.parametrize(
    ("since", "live"),
    [
        ({"what": "calibrator", "model": "b", "calibrator": 4, "live_from": week(1)}, ("b", 4)),
        ({"what": "model", "model": "a", "in_place_of": "b", "live_from": week(0)}, ("a", 2)),
    ],
)
def test_a_rollback_since_the_last_run_shows_at_once(tmp_path, since, live):
    settings = monitor_with(tmp_path)
    commit(settings, run_in(0, serving=Serving(model="b", calibrator=5)))
    earlier = [
        Deployment(what="calibrator", model=model, calibrator=version, live_from=week(-1))
        for model, version in (("a", 2), ("b", 5))
    ]
    with Ledger.open(settings) as ledger:
        with ledger.change(ledger.state()) as change:
            change.add(*earlier, Deployment(**since))
        serving = current_run(ledger).serving
    assert (serving.model, serving.calibrator) == live


def test_an_acceptance_and_its_undoing_show_at_once(tmp_path):
    settings, file, page = monitor_with(tmp_path), tmp_path / "monitor.yml", tmp_path / "r.html"
    file.write_text(f"{MONITOR}store: {{path: state}}")
    commit(settings, run_in(0, incident(), as_of=now()))
    with Ledger.open(settings) as ledger, ledger.change(ledger.state()) as change:
        change.put_incidents([incident()])

    def call(command, *options):
        return CliRunner().invoke(app, [command, str(file), *options], catch_exceptions=False)

    for options, status, code, label in [
        (["--reason", "known"], "inconclusive", 0, "Known issue"),
        (["--undo"], "alert", 3, "Alert"),
    ]:
        assert call("accept", "Serbia", *options).exit_code == 0
        shown = call("status", "--json", "--fail-on", "alert")
        assert (json.loads(shown.stdout)["status"], shown.exit_code) == (status, code)
        call("report", "--out", str(page))
        assert f"<title>leads: {label}," in page.read_text("utf-8")
        assert f'status="{status}"}} 1.0' in call("metrics").stdout


@pytest.mark.parametrize(("options", "who"), [([], "login"), (["--by", "Ana"], "Ana")])
def test_accepted_changes_are_journalled_under_a_name(tmp_path, monkeypatch, options, who):
    monkeypatch.setenv("LOGNAME", "login")
    frame = shop.leads()
    business = shop.Shop(tmp_path, frame)
    business.run(6)
    business.export(frame.assign(country=frame["country"].to_numpy()[::-1]))
    command = ["run", str(business.file), "--as-of", shop.week(7).isoformat()]
    assert CliRunner().invoke(app, command).exit_code == 1
    assert CliRunner().invoke(app, [*command, "--accept-changes", *options]).exit_code == 0
    assert {event.by for event in business.events("history")} == {who}
