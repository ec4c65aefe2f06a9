"""One real Airflow on loopback: scheduler, DAG processor, site, LocalExecutor and SQLite.

Each scenario is a fixture that runs once, so the tests can be read and run in any order.
"""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from calfair.config import load_monitor
from calfair.connections import Connection
from calfair.demo.leads import Drift
from calfair.demo.local_airflow import LocalAirflow
from calfair.monitor.operations.deploy import approve, waiting
from calfair.monitor.run import replay, run
from calfair.store.ledger import Ledger
from tests import servers
from tests.airflow.monitors import TICK, WEEK, differences, leads, results, write_monitor
from tests.airflow.site import Site, path_of
from tests.report.samples import words_of

pytestmark = pytest.mark.services

ROOT = Path(__file__).parents[2]
HOSTILE = "<script>alert(1)</script>"
EMAIL = {"type": "email", "to": ["sales@example.com"], "conn_id": "smtp_default"}
WEBHOOK = {"type": "webhook", "conn_id": "hook"}
USERS = "admin:admin,editor:user,viewer:viewer,guest:viewer"
STEPS = ["read_and_validate", "measure_and_judge", "publish_report", "deliver"]

OWN_DAGS = """
from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset

from calfair.airflow.assets import monitor_asset
from calfair.airflow.dags import approval_dag
from calfair.airflow.operators import AuditGateOperator, RunMonitorOperator
from calfair.config import load_monitor

HERE = Path(__file__).parent
AUDIT = {"outcome": "collaboration", "score": "true_probability", "threshold": 0.17}

with DAG("export"):
    EmptyOperator(task_id="export", outlets=[Asset(name="export", uri="file:///exports/leads")])

with DAG("retrain", schedule=[Asset("calfair/leads")], is_paused_upon_creation=False):
    EmptyOperator(task_id="retrain")

with DAG("own"):
    file = HERE / "own" / "careful.yml"
    RunMonitorOperator(task_id="monitor", monitor=file, outlets=[monitor_asset(file)])

with DAG("strict"):
    RunMonitorOperator(task_id="monitor", monitor=HERE / "own" / "strict.yml", fail_on_alert=True)

hasty = approval_dag(load_monitor(HERE / "own" / "hasty.yml"))
hasty.get_task("approve_or_reject").response_timeout = timedelta(seconds=1)

with DAG("release"):
    for group in ("form", "country"):
        gate = AuditGateOperator(
            task_id=f"gate_{group}",
            table=HERE / "candidate.csv",
            options={**AUDIT, "group": group, "criteria": "ppv"},
            report=HERE / f"{group}.html",
            retries=1,
        )
        gate >> EmptyOperator(task_id=f"release_{group}")
"""


@pytest.fixture(scope="module")
def receivers():
    with servers.inbox() as inbox, servers.webhook() as webhook:
        yield SimpleNamespace(inbox=inbox, webhook=webhook)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("airflow")


@pytest.fixture(scope="module")
def monitors(home):
    dags = home / "dags"
    shutil.copytree(ROOT / "dags", dags, ignore=shutil.ignore_patterns("*.y*ml", ".calfair"))
    (dags / "own_dags.py").write_text(OWN_DAGS)
    (dags / "typo.yml").write_text("name: typo\nshedule: daily\n")
    leads().to_csv(dags / "leads.csv", index=False)
    drifting = leads(40_000, 16, drift=Drift("Serbia", TICK - 30 * WEEK, ratio=0.05))
    drifting["true_probability"] = leads(40_000, 16)["true_probability"]  # the scores never knew
    drifting = drifting.replace({"country": {"Serbia": HOSTILE}})
    drifting.to_csv(dags / "candidate.csv", index=False)
    with closing(sqlite3.connect(home / "crm.sqlite")) as crm:
        drifting.to_sql("leads", crm, index=False)
    overconfident = leads(30_000, 16).eval("true_probability = true_probability ** 0.4")
    overconfident.to_csv(home / "overconfident.csv", index=False)
    unscheduled = {"assets": ["never"], "retries": 0}
    sections = {
        "leads": {
            "source": {"conn_id": "crm", "table": "leads"},
            "store": {"conn_id": "ledger"},
            "notify": [EMAIL, WEBHOOK],
        },
        "history": {"notify": [EMAIL, WEBHOOK]},
        "unconnected": {
            "source": {"conn_id": "absent", "table": "leads"},
            "notify": [WEBHOOK],
            "airflow": unscheduled | {"retries": 2},
        },
        "renamed": {
            "source": {"path": "leads.csv", "rename": {"country": "land"}},
            "notify": [WEBHOOK],
            "airflow": {"assets": ["file:///exports/leads"]},
        },
        "flaky": {
            "source": {"url": f"postgresql://127.0.0.1:{servers.free_port()}/crm", "table": "t"},
            "notify": [WEBHOOK],
            "airflow": unscheduled | {"retries": 1, "retry_delay": "1s"},
        },
        "bundled": {
            "store": {"path": str(home / "bundles/git/versions/0a1b/state")},
            "notify": [WEBHOOK],
            "airflow": unscheduled,
        },
        "rewritten": {"source": {"path": "rewritten.csv"}, "airflow": unscheduled},
        "marked": {"airflow": unscheduled},
        "careful": {
            "source": {"path": str(home / "overconfident.csv")},
            "calibration": {"approval": True},
            "airflow": unscheduled,
        },
    }
    made = {name: write_monitor(dags / f"{name}.yml", name, **sections[name]) for name in sections}
    store = {"path": made["careful"].store_path}
    write_monitor(dags / "own" / "careful.yml", "careful", **sections["careful"], store=store)
    write_monitor(dags / "own" / "hasty.yml", "hasty", **sections["careful"])
    write_monitor(dags / "own" / "strict.yml", "strict", source={"path": "../candidate.csv"})
    return made


@pytest.fixture(scope="module")
def site(home, monitors, receivers):
    airflow = LocalAirflow(
        home,
        {
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "true",
            "AIRFLOW__CORE__PLUGINS_FOLDER": str(ROOT / "plugins"),
            "AIRFLOW__CORE__AUTH_MANAGER": "tests.airflow.auth.GuestReadsOneDag",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": USERS,
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
            "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH": str(home / "bundles"),
            "PYTHONPATH": str(ROOT),
        },
    )
    airflow.create()
    port = servers.free_port()
    with airflow.serve(port) as services:
        passwords = json.loads(airflow.passwords_file.read_text())
        site = Site(f"http://127.0.0.1:{port}", passwords, services)
        for connection in [
            {"connection_id": "crm", "conn_type": "sqlite", "host": str(home / "crm.sqlite")},
            {"connection_id": "ledger", "conn_type": "sqlite", "host": str(home / "ledger.sqlite")},
            {"connection_id": "hook", "conn_type": "http", "host": receivers.webhook.url},
            {"connection_id": "smtp_default", "conn_type": "smtp", "host": "127.0.0.1"}
            | {"port": receivers.inbox.port},
        ]:
            site.api("POST", "/connections", **connection)
        site.wait_for_dags("calfair_leads", "release")
        yield site


def stored(monitor):
    """The results in the ledger that only Airflow's database has the Connection of."""
    ledger = Connection("sqlite", host=str(monitor.file.parents[1] / "ledger.sqlite"))
    return results(monitor, lambda conn_id: ledger)


def told(receivers, monitor):
    """The subjects of the emails and the bodies of the webhook's requests about a monitor."""
    return (
        [mail["Subject"] for mail in receivers.inbox.messages if monitor in mail["Subject"]],
        [each.json for each in receivers.webhook.requests if each.json["monitor"] == monitor],
    )


@pytest.fixture(scope="module")
def scheduled(site, monitors, receivers):
    site.unpause("calfair_leads")
    (dag_run,) = site.finished("calfair_leads", run_type="scheduled")
    return SimpleNamespace(
        run=dag_run,
        states=site.states(dag_run),
        results=stored(monitors["leads"]),
        told=told(receivers, "leads"),
    )


@pytest.fixture(scope="module")
def repeated(site, scheduled, monitors, receivers):
    site.api("POST", f"{path_of(scheduled.run)}/clear", dry_run=False)
    (dag_run,) = site.finished("calfair_leads", run_type="scheduled")
    return SimpleNamespace(
        run=dag_run, results=stored(monitors["leads"]), told=told(receivers, "leads")
    )


@pytest.fixture(scope="module")
def backfilled(site):
    """Up to the latest tick, so that unpausing leaves the clock nothing to start."""
    span = {"from_date": (TICK - WEEK).isoformat(), "to_date": TICK.isoformat()}
    site.api("POST", "/backfills", dag_id="calfair_history", **span)
    site.unpause("calfair_history")
    return site.finished("calfair_history", 2, run_type="backfill")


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


def test_a_failure_stays_on_the_page_until_a_run_that_reaches_as_far_succeeds(site):
    def page_after(state, logical_date):
        dag_run = site.trigger("calfair_marked", logical_date)
        site.api("PATCH", path_of(dag_run), state=state)
        return site.admin.get("/calfair/monitors/marked").text

    failed = "Its last DAG run failed."
    assert failed in page_after("failed", TICK)
    assert failed in page_after("success", TICK - WEEK)
    assert failed not in page_after("success", None)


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


def test_the_plugin_is_registered_once_though_it_is_also_in_the_plugins_folder(site):
    assert [plugin["name"] for plugin in site.api("GET", "/plugins")["plugins"]] == ["calfair"]
    assert site.api("GET", "/plugins/importErrors")["import_errors"] == []
    providers = site.api("GET", "/providers")["providers"]
    assert "calfair" in {provider["package_name"] for provider in providers}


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


ROUTES = [
    "/",
    "/metrics",
    "/monitors/leads",
    "/monitors/leads/report",
    "/dags/calfair_leads/runs/x",
]


@pytest.mark.parametrize("route", [*ROUTES, "/docs", "/openapi.json"])
def test_an_anonymous_request_gets_nothing(site, scheduled, route):
    response = site.client().get(f"/calfair{route}")
    assert response.status_code == (401 if route in ROUTES else 404)
    assert "Germany" not in response.text


@pytest.mark.parametrize("route", ROUTES)
def test_no_page_may_be_kept_by_a_browser(site, scheduled, route):
    assert site.admin.get(f"/calfair{route}").headers["Cache-Control"] == "no-store"


def test_a_user_sees_only_the_monitors_whose_dag_they_may_read(site, scheduled, backfilled):
    guest = site.client("guest")
    assert [guest.get(f"/calfair{route}").status_code for route in ROUTES[2:]] == [403] * 3
    assert guest.get("/calfair/monitors/history/report").is_success
    index = guest.get("/calfair/").text
    assert "/monitors/history" in index
    assert "/monitors/leads" not in index
    assert "typo.yml" not in index
    assert monitors_in(guest.get("/calfair/metrics")) == {"history"}
    assert monitors_in(site.admin.get("/calfair/metrics")) >= {"history", "leads"}


@pytest.mark.parametrize(
    ("query", "code", "text"),
    [
        (f"as_of={TICK:%Y-%m-%d}", 200, f"As of {TICK.day} {TICK:%b %Y}"),
        ("as_of=2001-01-01", 404, "has no run up to 2001-01-01"),
        ("as_of=soon", 404, "is not a date"),
        ("status=fine", 400, "Input should be"),
    ],
)
def test_a_reports_address_takes_a_date_and_explains_a_wrong_one(
    site, backfilled, query, code, text
):
    response = site.admin.get(f"/calfair/monitors/history/report?{query}")
    assert (response.status_code, response.headers["Content-Type"][:9]) == (code, "text/html")
    assert text in words_of(response.text)


def test_only_an_editors_own_form_can_accept_an_incident(site, scheduled):
    page, viewer = site.admin.get("/calfair/monitors/leads").text, site.client("viewer")
    token = re.search(r'name="token" value="(\w+)"', page)[1]
    form = {"action": "accept", "key": f"leads/breach/ppv/{HOSTILE}", "reason": "r", "token": token}

    def status(client, headers=None, **changes):
        address = "/calfair/monitors/leads/waivers"
        return client.post(address, data=form | changes, headers=headers).status_code

    assert "<form" not in viewer.get("/calfair/monitors/leads").text
    assert status(site.client()) == 401
    assert status(viewer) == 403
    assert status(site.client("editor")) == 403  # The token is the admin's.
    assert status(site.admin, token="") == 403
    assert status(site.admin, {"Sec-Fetch-Site": "cross-site"}) == 403
    assert status(site.admin, reason=" ") == 400
    assert "Accepted by" not in site.admin.get("/calfair/monitors/leads").text
    assert status(site.admin) == 303
    assert "Accepted by admin" in site.admin.get("/calfair/monitors/leads/report").text
    assert status(site.admin, undo="true") == 303


def monitors_in(metrics):
    families = text_string_to_metric_families(metrics.text)
    return {sample.labels["monitor"] for family in families for sample in family.samples}


def test_each_dag_run_links_to_its_own_report(site, backfilled):
    for dag_run, as_of in zip(backfilled, [TICK - WEEK, TICK], strict=True):
        links = site.api("GET", f"{path_of(dag_run)}/taskInstances/publish_report/links")
        report = site.admin.get(links["extra_links"]["Fairness report"], follow_redirects=True)
        assert f"As of {as_of.day} {as_of:%b %Y}" in report.text


def test_a_browser_logs_in_from_an_alerts_link_and_uses_the_page(site, repeated):
    with servers.browser() as browser:
        page = browser.new_page(base_url=site.url)
        page.set_default_timeout(120_000)
        page.goto(repeated.told[1][0]["report"])
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", site.passwords["admin"])
        page.click("[type=submit]")
        assert HOSTILE in page.inner_text(".verdict h1")

        problems = []
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        ours = (site.url, "data:", "blob:")
        page.on("request", lambda each: each.url.startswith(ours) or problems.append(each.url))
        page.goto("/dags")
        page.get_by_role("link", name="Fairness", exact=True).click()
        frame = page.frame_locator("iframe")
        card = frame.locator(".monitor", has=frame.get_by_role("link", name="leads", exact=True))
        assert HOSTILE in card.inner_text()
        card.get_by_role("link", name="Incidents and history").click()
        incident = frame.locator("#incidents .card", has_text=HOSTILE).first
        incident.get_by_text("Silence…").click()
        form = incident.locator("details[open] form")
        form.get_by_label("Reason").fill("a fix is under way")
        form.get_by_label("Through").fill(f"{TICK + 2 * WEEK:%Y-%m-%d}")
        form.get_by_role("button").click()
        silenced = frame.locator("#incidents .card", has_text="Silenced by admin")
        silenced.get_by_role("button", name="End the silence").click()
        frame.locator("#changes", has_text="is no longer silenced").wait_for()
        frame.locator("#runs table a").first.click()
        assert HOSTILE in frame.locator("#groups").inner_text()
        frame.get_by_role("link", name="Fairness", exact=True).click()
        card.wait_for()

        page.goto(path_of(repeated.run).replace("dagRuns", "runs"))
        page.get_by_role("link", name="Fairness report").click()
        assert f"As of {TICK.day} {TICK:%b %Y}" in frame.locator(".masthead").inner_text()
        assert problems == []
