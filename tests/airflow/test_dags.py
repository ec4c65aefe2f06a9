"""Parsing, in a process of its own: Airflow reconfigures whichever process imports it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from calfair.demo.local_airflow import LocalAirflow
from tests.airflow.monitors import write_monitor

ROOT = Path(__file__).parents[2]
PARSE = """
import json, os, runpy, sys
from airflow.sdk import DAG
from calfair.airflow.plugin import CalfairPlugin
import calfair.airflow.operators

def parse():
    return {name: dag for name, dag in runpy.run_path(sys.argv[1]).items() if isinstance(dag, DAG)}

dags = parse()
modules = sorted(sys.modules)
from airflow.serialization.serialized_objects import LazyDeserializedDAG
found = {name: LazyDeserializedDAG.from_dag(dag).data["dag"] for name, dag in dags.items()}
task = dags["calfair_tuned"].get_task("score")
tuned = [task.retries, task.retry_delay.seconds, task.execution_timeout.seconds, task.queue]
os.environ["_AIRFLOW_PARSING_CONTEXT_DAG_ID"] = "calfair_m7"
with open(sys.argv[2], "w") as out:
    json.dump({"dags": found, "modules": modules, "tuned": tuned, "in_task": list(parse())}, out)
"""
BROKEN = {
    "empty.yml": b"",
    "syntax.yaml": b"name: [",
    "binary.yml": b"\xff\xfe\x00\xd8",
    "list.yml": b"- name",
    "no cron, ünïcode.yml": b"name: x\nschedule: sometimes",
}


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    folder = home / "dags"
    for number in range(200):
        write_monitor(folder / f"m{number}.yml", f"m{number}")
    write_monitor(folder / "second m1.yml", "m1")
    write_monitor(
        folder / "tuned" / "monitor.yml",
        "tuned",
        schedule="30 6 * * *",
        timezone="Europe/Belgrade",
        calibration={"approval": True},
        airflow={"retries": 5, "retry_delay": "10s", "timeout": "5min", "queue": "big"},
    )
    assets = {"assets": ["crm", "s3://exports/leads"], "wait_for": "any", "tags": ["sales"]}
    write_monitor(folder / "follower.yml", "follower", airflow=assets)
    write_monitor(folder / "long_tag.yml", "long_tag", airflow={"tags": ["x" * 101]})
    for name, content in BROKEN.items():
        (folder / name).write_bytes(content)
    command = [sys.executable, "-c", PARSE, shutil.copy(ROOT / "dags/monitors.py", folder), "out"]
    subprocess.run(command, cwd=home, env=LocalAirflow(home).environment, check=True)
    return json.loads((home / "out").read_text())


def test_each_of_200_files_gets_its_dag_beside_broken_ones(parsed):
    assert {f"calfair_m{number}" for number in range(200)} <= parsed["dags"].keys()


def test_each_broken_file_gets_a_dag_that_names_it(parsed):
    problems = [dag["description"] for name, dag in parsed["dags"].items() if "broken" in name]
    names = [*BROKEN, "second m1.yml", "long_tag.yml"]
    assert len(problems) == len(names)
    assert all(any(name in problem for problem in problems) for name in names)


def test_the_dag_file_plugin_and_operators_import_no_heavy_library(parsed):
    heavy = {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "xgboost", "shap"}
    heavy |= {"great_expectations", "calfair.airflow.page", "calfair.store.ledger"}
    assert "calfair.airflow.dags" in parsed["modules"]
    assert heavy & set(parsed["modules"]) == set()


def test_a_task_builds_only_its_own_dag(parsed):
    assert [name for name in parsed["in_task"] if "broken" not in name] == ["calfair_m7"]


def test_the_schedule_keeps_the_monitors_time_zone_and_tasks_its_settings(parsed):
    timetable = parsed["dags"]["calfair_tuned"]["timetable"]["__var"]
    assert (timetable["expression"], timetable["timezone"]) == ("30 6 * * *", "Europe/Belgrade")
    assert parsed["tuned"] == [5, 10, 300, "big"]


def test_only_a_monitor_that_asks_for_approval_gets_a_dag_for_it(parsed):
    assert [name for name in parsed["dags"] if "approve" in name] == ["approve_calfair_tuned"]


def test_assets_replace_the_clock(parsed):
    condition = parsed["dags"]["calfair_follower"]["timetable"]["__var"]["asset_condition"]
    assert condition["__type"] == "asset_any"
    assert [asset.get("name") or asset["uri"] for asset in condition["objects"]] == [
        "crm",
        "s3://exports/leads",
    ]
