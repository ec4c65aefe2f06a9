"""One real Airflow on loopback: scheduler, DAG processor, site, LocalExecutor and SQLite.

Each scenario is a fixture that runs once, so the tests can be read and run in any order.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from calfair.demo.leads import Drift
from calfair.demo.local_airflow import LocalAirflow
from tests import servers
from tests.airflow.live.outcomes import HOSTILE, stored, told
from tests.airflow.monitors import TICK, WEEK, leads, write_monitor
from tests.airflow.site import Site, path_of

ROOT = Path(__file__).parents[3]
EMAIL = {"type": "email", "to": ["sales@example.com"], "conn_id": "smtp_default"}
WEBHOOK = {"type": "webhook", "conn_id": "hook"}
USERS = "admin:admin,editor:user,viewer:viewer,guest:viewer"

# Tasks are forked from the scheduler, so they find these imported, which saves seconds in each.
LOCAL_SETTINGS = """
import sys

if "scheduler" in sys.argv:
    import great_expectations
    import calfair.monitor.run
    import calfair.report.mail
"""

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


@pytest.fixture(scope="package")
def receivers():
    with servers.inbox() as inbox, servers.webhook() as webhook:
        yield SimpleNamespace(inbox=inbox, webhook=webhook)


@pytest.fixture(scope="package")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("airflow")


@pytest.fixture(scope="package")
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
        "parked": {"source": {"conn_id": "absent", "table": "leads"}, "airflow": unscheduled},
        "rebuilt": {"airflow": unscheduled},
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


@pytest.fixture(scope="package")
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
    (home / "config").mkdir(exist_ok=True)
    (home / "config" / "airflow_local_settings.py").write_text(LOCAL_SETTINGS)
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


@pytest.fixture(scope="package")
def scheduled(site, monitors, receivers):
    site.unpause("calfair_leads")
    (dag_run,) = site.finished("calfair_leads", run_type="scheduled")
    return SimpleNamespace(
        run=dag_run,
        states=site.states(dag_run),
        results=stored(monitors["leads"]),
        told=told(receivers, "leads"),
    )


@pytest.fixture(scope="package")
def repeated(site, scheduled, monitors, receivers):
    site.api("POST", f"{path_of(scheduled.run)}/clear", dry_run=False)
    (dag_run,) = site.finished("calfair_leads", run_type="scheduled")
    return SimpleNamespace(
        run=dag_run, results=stored(monitors["leads"]), told=told(receivers, "leads")
    )


@pytest.fixture(scope="package")
def backfilled(site):
    """Up to the latest tick, so that unpausing leaves the clock nothing to start."""
    span = {"from_date": (TICK - WEEK).isoformat(), "to_date": TICK.isoformat()}
    site.api("POST", "/backfills", dag_id="calfair_history", **span)
    site.unpause("calfair_history")
    return site.finished("calfair_history", 2, run_type="backfill")
