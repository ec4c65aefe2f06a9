"""docker-compose.yml: valid, and its services, run as plain processes, give the right result."""

import json
import re
import shutil
from datetime import datetime
from unittest import mock

import httpx
import pandas as pd
import psutil
import pytest
import yaml

from calfair.config import load_monitor
from calfair.monitor.run import run
from calfair.store.files import Files
from tests.airflow import compose
from tests.airflow.monitors import differences, results

pytestmark = pytest.mark.services

WORKERS = ["worker-1", "worker-2"]
GATE = """
from airflow.sdk import DAG

from calfair.airflow.operators import AuditGateOperator

with DAG("release"):
    AuditGateOperator(
        task_id="gate",
        table="s3://calfair/leads/{{ dag.dag_id }}.csv",
        options={"group": "country", "decision": "called"},
        report="s3://calfair/leads/audit.html",
        storage_conn_id="calfair_storage",
    )
"""


def test_compose_refuses_to_start_without_generated_secrets(tmp_path):
    (tmp_path / ".env").touch()
    refused = compose.config(tmp_path / ".env")
    assert refused.returncode
    assert "make_secrets.py" in refused.stderr


def test_secrets_are_private_never_printed_and_never_replaced(tmp_path):
    file = tmp_path / ".env"
    printed = compose.make_secrets(file).stdout
    written = file.read_text()
    assert not file.stat().st_mode & 0o077
    assert not [line for line in written.split() if line.partition("=")[2] in printed]
    assert compose.make_secrets(file).returncode == 1
    assert file.read_text() == written


def test_only_the_two_sites_are_published_on_loopback_and_workers_can_be_scaled(tmp_path):
    compose.make_secrets(tmp_path / ".env")
    checked = compose.config(tmp_path / ".env")
    assert (checked.returncode, checked.stderr) == (0, "")
    services = json.loads(checked.stdout)["services"]
    published = {
        (name, port["host_ip"]) for name in services for port in services[name].get("ports", [])
    }
    assert published == {("api-server", "127.0.0.1"), ("mailpit", "127.0.0.1")}
    assert "container_name" not in services["worker"]


def test_the_image_gets_every_file_that_the_wheel_is_built_from():
    copied = re.findall(r"^COPY (.+) \S+$", (compose.ROOT / "Dockerfile").read_text(), re.M)
    copied = set(" ".join(copied).split())
    sent = set(re.findall(r"^!(.+)$", (compose.ROOT / ".dockerignore").read_text(), re.M))
    assert copied == sent >= {"calfair", "templates", "expectations", "pyproject.toml"}
    assert all((compose.ROOT / name).exists() for name in copied)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with compose.seeded(tmp_path_factory.mktemp("compose")) as stack:
        ours = ("AIRFLOW_CONN_", "AWS_")
        connections = {name: it for name, it in stack.settings.items() if name.startswith(ours)}
        with mock.patch.dict("os.environ", connections):
            yield stack


@pytest.fixture(scope="module")
def demo(stack):
    return load_monitor(stack.dags / "demo" / "monitor.yml")


@pytest.fixture(scope="module")
def small(stack, demo):
    """The demo's newest leads under another name, in the folder for the user's own monitors."""
    yours = stack.dags / "yours"
    shutil.copy(compose.ROOT / "dags" / "monitors.py", yours)
    pd.read_csv(demo.source.path, dtype=str).tail(20_000).to_csv(yours / "leads.csv", index=False)
    settings = yaml.safe_load(demo.file.read_text())
    settings |= {"name": "small", "airflow": {"assets": ["never"], "retry_delay": "1s"}}
    settings["source"]["part_rows"] = 10_000
    settings["model"]["path"] = demo.model.path
    settings["store"]["path"] += "-small"
    (yours / "small.yml").write_text(yaml.safe_dump(settings))
    return load_monitor(yours / "small.yml")


@pytest.fixture(scope="module")
def site(stack, small):
    (stack.dags / "yours" / "release.py").write_text(GATE)
    site = compose.start_airflow(stack, WORKERS)
    site.wait_for_dags("calfair_leads", "calfair_small", "release")
    return site


@pytest.fixture(scope="module")
def first_run(site):
    return site.finished("calfair_leads")[0]


def in_one_process(monitor, as_of, folder):
    """The same monitor on SQLite and a local folder, with its batch in one part."""
    store = type(monitor.store)(path=str(folder))
    source = monitor.source.model_copy(update={"part_rows": 10**9})
    twin = monitor.model_copy(update={"store": store, "source": source})
    run(twin, as_of=as_of, send=False)
    return results(twin)


def test_celery_workers_give_the_result_of_one_process(site, first_run, demo, tmp_path):
    assert first_run["state"] == "success"
    assert len([task for task in site.tasks(first_run) if task["task_id"] == "score"]) >= 3
    as_of = datetime.fromisoformat(first_run["run_after"])
    stored = results(demo)
    assert len(stored) >= 34
    assert not differences(stored, in_one_process(demo, as_of, tmp_path))[:20]


def test_the_email_arrives_and_the_page_reads_the_shared_store(stack, site, first_run):
    inbox = httpx.get(f"{stack.url('8025')}/api/v1/messages", trust_env=False).json()["messages"]
    assert [mail for mail in inbox if "Serbia" in mail["Subject"]]
    assert "Serbia" in site.admin.get("/calfair/monitors/leads").text


def test_the_audit_gate_reads_and_reports_in_the_object_store(site, demo):
    files = Files.open(demo)
    files.write("release.csv", b"country,called\n" + b"Peru,0\nPeru,1\nFiji,0\nFiji,1\n" * 500)
    site.trigger("release")
    assert site.finished("release")[0]["state"] == "success"
    assert b"Fiji" in files.read("audit.html")


def test_nothing_of_the_store_is_on_a_workers_disk(stack, first_run, demo):
    assert Files.open(demo).exists("reports/latest.html")
    for disk in (stack.folder / "homes", stack.dags):
        kinds = {file.suffix for file in disk.rglob("*")}
        assert kinds & {".parquet", ".sqlite", ".html"} == set()


def test_the_result_is_the_same_when_a_worker_is_killed_mid_task(
    stack, site, first_run, small, tmp_path
):
    dag_run = site.trigger("calfair_small", datetime.fromisoformat(first_run["run_after"]))
    scoring = {"task_id": "score", "state": "running"}
    victim, *_ = site.wait(
        lambda: [task for task in site.tasks(dag_run) if scoring.items() <= task.items()]
    )
    ancestors = {process.pid for process in psutil.Process(victim["pid"]).parents()}
    (worker,) = [name for name in WORKERS if stack.services.processes[name].pid in ancestors]
    stack.services.stop(worker, grace=0)

    assert site.finished("calfair_small")[0]["state"] == "success"
    tries = {
        (task["task_id"], task["map_index"]): task["try_number"] for task in site.tasks(dag_run)
    }
    assert tries["score", victim["map_index"]] == 2
    as_of = datetime.fromisoformat(dag_run["logical_date"])
    assert not differences(results(small), in_one_process(small, as_of, tmp_path))[:20]
