"""What calfair costs inside Airflow, on generated leads: parsing, a DAG run and the page.

python -m benchmarks.airflow
"""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.harness import ROOT, best_of, run
from calfair.config import load_monitor
from calfair.demo.leads import generate
from calfair.demo.local_airflow import LocalAirflow
from calfair.demo.receivers import free_port
from calfair.monitor.run import replay
from calfair.schedule import period_around

WEEK, WEEKS = timedelta(weeks=1), 260
MONITOR = """\
name: {name}
source: {{path: exports/*.csv}}
columns: {{id: lead_id, time: created_at, group: country, outcome: collaboration, score: score}}
decision: {{threshold: 0.17}}
"""
PARSE = """
import runpy, sys, time
start = time.perf_counter()
from airflow.sdk import DAG, BaseOperator
with DAG("airflows_own"):
    BaseOperator(task_id="task")
middle = time.perf_counter()
built = [it for it in runpy.run_path(sys.argv[1]).values() if isinstance(it, DAG)]
print([middle - start, time.perf_counter() - middle, len(built)])
"""
IDLE_DAG = """
from airflow.sdk import DAG, chain, task

with DAG("idle"):
    chain(*[task(lambda: None, task_id=f"step_{number}")() for number in range(4)])
"""


def show(job: str, seconds: float, base: str, base_seconds: float, target: float = 0) -> None:
    goal = f"target {target:g} s {'met' if seconds <= target else 'MISSED'}" if target else ""
    times = f"{seconds:7.3f} s  {seconds / base_seconds:6.2f} × {base} ({base_seconds:.3f} s)"
    print(f"{job:<44} {times}  {goal}", flush=True)


def parsing(airflow: LocalAirflow, folder: Path, monitors: int, target: float) -> None:
    folder.mkdir()
    for number in range(monitors):
        (folder / f"m{number}.yml").write_text(MONITOR.format(name=f"m{number}"))
    command = [sys.executable, "-c", PARSE, shutil.copy(ROOT / "dags" / "monitors.py", folder)]
    outputs = [subprocess.check_output(command, env=airflow.environment) for _ in range(3)]
    own, ours, built = map(min, zip(*map(json.loads, outputs), strict=True))
    assert built == monitors
    show(f"DAG file with {monitors} monitors, after Airflow", ours, "Airflow's import", own, target)


def five_years(folder: Path) -> tuple[Path, datetime]:
    """A monitor with 1,000 leads a week, whose latest export has not been read."""
    file, exports = folder / "monitor.yml", folder / "exports"
    exports.mkdir(parents=True)
    file.write_text(MONITOR.format(name="leads"))
    monitor = load_monitor(file)
    latest, _ = period_around(monitor, datetime.now(UTC))
    leads = generate(n=1000 * WEEKS, start=latest - WEEKS * WEEK, end=latest, seed=0)
    leads = leads.rename(columns={"true_probability": "score"})
    new = leads["created_at"] > latest - WEEK
    leads[~new].to_csv(exports / "1.csv", index=False)
    replay(monitor, start=latest - (WEEKS - 1) * WEEK, end=latest - WEEK)
    leads[new].to_csv(exports / "2.csv", index=False)
    return file, latest


def dag_run(airflow: LocalAirflow, file: Path, as_of: datetime) -> None:
    twin = shutil.copytree(file.parent, file.parent.with_name("twin")) / file.name
    command = [Path(sys.executable).with_name("calfair"), "run", twin, "--as-of", as_of.isoformat()]
    (airflow.home / "dags" / "idle.py").write_text(IDLE_DAG)
    idle, _ = best_of(lambda: airflow.command("dags", "test", "idle"), 1)
    ours, _ = best_of(lambda: airflow.run_monitor(file, as_of), 1)
    plain, _ = best_of(lambda: run(command), 1)
    show("`airflow dags test`: one week on five years", ours, "four idle tasks", idle)
    show("", ours, "`calfair run`", plain)


def page(airflow: LocalAirflow) -> None:
    port = free_port()
    login = {
        "username": "admin",
        "password": json.loads(airflow.passwords_file.read_text())["admin"],
    }
    with (
        airflow.serve(port) as services,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as site,
    ):
        services.stop("scheduler", "dag-processor", grace=0)
        token = site.post("/auth/token", json=login).json()["access_token"]
        site.headers["Authorization"] = f"Bearer {token}"

        def seconds(path: str, repeats: int = 5) -> float:
            return best_of(lambda: site.get(path).raise_for_status(), repeats)[0]

        own = seconds("/api/v2/dags")
        show("First request, with the page's imports", seconds("/calfair/", 1), "the DAG list", own)
        for path in ("/", "/monitors/leads", "/monitors/leads/report", "/metrics"):
            show(f"/calfair{path}", seconds(f"/calfair{path}"), "the DAG list", own)


def main() -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        airflow = LocalAirflow(folder / "airflow")
        airflow.create()
        parsing(airflow, folder / "one", 1, target=0.2)
        parsing(airflow, folder / "many", 200, target=2)
        dag_run(airflow, *five_years(folder / "history"))
        page(airflow)


if __name__ == "__main__":
    main()
