"""Approval of calibrators, and the operators for a team's own DAGs."""

import json
from pathlib import Path

import pytest

from calfair.config import load_monitor
from calfair.monitor.operations.deploy import approve, waiting
from calfair.monitor.run import run
from calfair.store.ledger import Ledger
from tests.airflow.monitors import TICK, WEEK, results
from tests.airflow.site import path_of

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("airflow")]


def test_a_person_rejects_then_approves_a_calibrator_while_monitoring_goes_on(site, monitors):
    careful, approvals = monitors["careful"], "approve_calfair_careful"
    published = Path(careful.store_path, "calibrator.json")
    run(careful, as_of=TICK - 2 * WEEK)
    site.unpause("own")
    for version, as_of, choice, live in [(1, TICK - WEEK, "Reject", 0), (2, TICK, "Approve", 2)]:
        site.trigger("own", as_of)
        asking = f"/dags/{approvals}/dagRuns/~/hitlDetails?response_received=false"
        (request,) = site.wait(lambda asking=asking: site.api("GET", asking)["hitl_details"])
        assert request["subject"] == f"Put calibrator {version} of careful live?"
        assert f"{dict(waiting(careful))[version].log_loss_candidate:.5f}" in request["body"]
        assert results(careful)[-1]["as_of"] == as_of
        assert f"Calibrator {version} waits for approval." in site.admin.get("/calfair/").text
        tab = f"/calfair{path_of(request['task_instance']).replace('dagRuns', 'runs')}"
        assert "<title>careful: " in site.admin.get(tab, follow_redirects=True).text

        task = f"{path_of(request['task_instance'])}/taskInstances/approve_or_reject/-1"
        site.api("PATCH", f"{task}/hitlDetails", chosen_options=[choice], params_input={})
        assert site.finished(approvals, version)[-1]["state"] == "success"
        with Ledger.open(careful) as ledger:
            event = ledger.events()[-1]
        assert event.by == "admin"
        assert event.summary.startswith(f"Calibrator {version} {choice.lower()}")
        assert json.loads(published.read_text())["version"] == live


def test_a_request_is_asked_until_it_is_decided_from_a_shell_and_then_withdrawn(site, home):
    hasty, approvals = load_monitor(home / "dags" / "own" / "hasty.yml"), "approve_calfair_hasty"
    run(hasty, as_of=TICK)
    site.trigger(approvals)
    times_asked = set()

    def asked_again():
        requests = site.api("GET", f"/dags/{approvals}/dagRuns/~/hitlDetails")["hitl_details"]
        times_asked.update(request["created_at"] for request in requests)
        return len(times_asked) > 1

    site.wait(asked_again)
    approve(hasty, waiting(hasty)[-1][0], by="a shell", approved=True)
    (dag_run,) = site.finished(approvals)
    assert (dag_run["state"], site.states(dag_run)["approve_or_reject"]) == ("success", "skipped")


def test_the_run_operator_can_fail_its_task_on_an_alert(site, home):
    site.unpause("strict")
    site.trigger("strict", TICK)
    assert site.finished("strict")[0]["state"] == "failed"
    assert results(load_monitor(home / "dags" / "own" / "strict.yml"))[-1]["status"] == "alert"


def test_the_audit_gate_stops_the_release_only_on_a_breach(site, home):
    site.unpause("release")
    site.trigger("release")
    (dag_run,) = site.finished("release")
    assert site.states(dag_run) == {
        "gate_form": "success",
        "release_form": "success",
        "gate_country": "failed",
        "release_country": "upstream_failed",
    }
    assert "Breach" in (home / "dags" / "country.html").read_text()
