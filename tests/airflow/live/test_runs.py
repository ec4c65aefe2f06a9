"""Runs of the monitors' DAGs: scheduled, manual, cleared, backfilled and failed."""

from datetime import datetime

import pytest

from calfair.monitor.run import replay, run
from calfair.store.ledger import Ledger
from tests.airflow.live.outcomes import HOSTILE, stored, told
from tests.airflow.monitors import TICK, WEEK, differences, leads, results, write_monitor
from tests.airflow.site import path_of
from tests.report.samples import words_of

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("airflow")]

STEPS = ["read_and_validate", "measure_and_judge", "publish_report", "deliver"]


def test_a_scheduled_run_delivers_its_email_and_alert(scheduled, site):
    assert scheduled.run["state"] == "success"
    assert [scheduled.states[step] for step in STEPS] == ["success"] * 4
    assert scheduled.states["alert_on_failure"] == "skipped"
    latest = scheduled.results[-1]
    assert (latest["as_of"], latest["status"]) == (TICK, "alert")
    (subject,), (alert,) = scheduled.told
    assert HOSTILE in subject
    assert HOSTILE in {incident["group"] for incident in alert["incidents"]}
    assert "leads: Alert" in site.admin.get(alert["report"]).text


def test_clearing_a_run_changes_nothing_and_sends_nothing(scheduled, repeated, site):
    assert repeated.run["state"] == "success"
    assert {
        task["try_number"] for task in site.tasks(repeated.run) if task["task_id"] in STEPS
    } == {2}
    assert (repeated.results, repeated.told) == (scheduled.results, scheduled.told)


def test_a_manual_run_without_a_logical_date_is_as_of_its_trigger(site, repeated, monitors):
    site.trigger("calfair_leads")
    (dag_run,) = site.finished("calfair_leads", run_type="manual")
    assert (dag_run["state"], dag_run["logical_date"]) == ("success", None)
    *earlier, latest = stored(monitors["leads"])
    assert earlier == repeated.results
    assert latest["as_of"] == datetime.fromisoformat(dag_run["run_after"]).replace(microsecond=0)


def test_overlapping_backfill_runs_equal_a_replay_and_send_nothing(
    backfilled, monitors, receivers, tmp_path
):
    assert [dag_run["state"] for dag_run in backfilled] == ["success"] * 2
    source = {"path": monitors["history"].source.path}
    twin = write_monitor(tmp_path / "twin.yml", "history", source=source)
    replay(twin, start=results(monitors["history"])[0]["as_of"], end=TICK)
    # What a period says of the reading depends on which run read the file.
    reading = {"checks": None, "caught_up": None}
    ours, theirs = (
        [result | reading | {"rows": result["rows"]["used"]} for result in results(monitor)]
        for monitor in (monitors["history"], twin)
    )
    assert not differences(ours, theirs)[:20]
    assert told(receivers, "history") == ([], [])


def test_a_failed_step_fails_the_run_and_alerts_with_its_cause(site, receivers):
    site.unpause("calfair_unconnected")
    site.trigger("calfair_unconnected")
    (dag_run,) = site.finished("calfair_unconnected")
    (read,) = [task for task in site.tasks(dag_run) if task["task_id"] == "read_and_validate"]
    assert (dag_run["state"], read["state"], read["try_number"]) == ("failed", "failed", 1)
    _, (alert,) = told(receivers, "unconnected")
    assert "Connection 'absent' is not defined" in alert["incidents"][0]["summary"]
    page = site.admin.get("/calfair/monitors/unconnected").text
    assert "Its last DAG run failed. Connection 'absent' is not defined" in words_of(page)
    assert "/tasks/read_and_validate" in page


def test_an_unreachable_source_uses_the_tasks_retries_and_is_then_one_incident(
    site, receivers, monitors
):
    site.unpause("calfair_flaky")
    site.trigger("calfair_flaky")
    (dag_run,) = site.finished("calfair_flaky")
    (read,) = [task for task in site.tasks(dag_run) if task["task_id"] == "read_and_validate"]
    assert (dag_run["state"], read["try_number"]) == ("failed", 2)
    _, (alert,) = told(receivers, "flaky")
    assert [incident["key"] for incident in alert["incidents"]] == ["flaky/data/unreachable"]
    assert len(results(monitors["flaky"])) == 1


def test_a_store_inside_a_versioned_bundle_is_refused_with_an_alert(site, receivers, monitors):
    site.unpause("calfair_bundled")
    site.trigger("calfair_bundled")
    assert site.finished("calfair_bundled")[0]["state"] == "failed"
    _, (alert,) = told(receivers, "bundled")
    assert "Set `store.path`" in alert["incidents"][0]["summary"]
    assert results(monitors["bundled"]) == []


def test_a_run_with_a_future_logical_date_holds_up_no_other(site):
    site.unpause("calfair_parked")
    site.trigger("calfair_parked", TICK + 3 * WEEK)
    site.trigger("calfair_parked")
    site.finished("calfair_parked", logical_date=None)
    assert [bool(each["end_date"]) for each in site.runs("calfair_parked")] == [False, True]


def test_a_manual_run_accepts_changes_under_its_users_name(site, monitors):
    monitor, frame = monitors["rewritten"], leads()
    frame.to_csv(monitor.source.path, index=False)
    run(monitor, as_of=TICK)
    frame.assign(country=frame["country"].to_numpy()[::-1]).to_csv(monitor.source.path, index=False)
    assert run(monitor).stopped
    site.unpause("calfair_rewritten")
    conf = {"accept_changes": True}
    site.api("POST", "/dags/calfair_rewritten/dagRuns", logical_date=None, conf=conf)
    assert site.finished("calfair_rewritten")[0]["state"] == "success"
    with Ledger.open(monitor) as ledger:
        assert {event.by for event in ledger.events() if event.kind == "history"} == {"admin"}


def test_a_manual_run_rebuilds_under_its_users_name(site, monitors):
    monitor = monitors["rebuilt"]
    run(monitor, as_of=TICK)
    site.unpause("calfair_rebuilt")
    site.api("POST", "/dags/calfair_rebuilt/dagRuns", logical_date=None, conf={"rebuild": True})
    assert site.finished("calfair_rebuilt")[0]["state"] == "success"
    with Ledger.open(monitor) as ledger:
        assert [event.by for event in ledger.events() if event.kind == "rebuild"] == ["admin"]


def test_an_asset_starts_a_run_and_bad_data_fails_it_with_one_alert(site, receivers):
    site.unpause("calfair_renamed")
    site.unpause("export")
    site.trigger("export")
    (dag_run,) = site.finished("calfair_renamed", run_type="asset_triggered")
    states = site.states(dag_run)
    assert (dag_run["state"], states["publish_report"]) == ("failed", "success")
    _, (alert,) = told(receivers, "renamed")
    assert [incident["kind"] for incident in alert["incidents"]] == ["data"]


def test_a_dag_follows_the_monitors_asset_and_learns_its_status(site, scheduled):
    (follower,) = site.finished("retrain", run_type="asset_triggered")
    event = site.api("GET", f"{path_of(follower)}/upstreamAssetEvents")["asset_events"][0]
    assert event["extra"]["status"] == "alert"
    assert f"leads/breach/ppv/{HOSTILE}" in event["extra"]["incidents"]


def test_a_broken_file_gets_a_failed_dag_and_no_import_error(site):
    (dag,) = site.api("GET", "/dags?dag_id_pattern=broken_calfair")["dags"]
    assert "Did you mean `schedule`?" in dag["description"]
    assert site.finished(dag["dag_id"])[0]["state"] == "failed"
    assert "Did you mean <code>schedule</code>?" in site.admin.get("/calfair/").text
    assert site.api("GET", "/importErrors")["import_errors"] == []
