"""The monitor's speed and memory on generated leads, each job timed as a whole process.

python -m benchmarks.monitor [JOB ...]    Jobs: whole, replay, scale, start. Default: all.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import xgboost
import yaml

from benchmarks.harness import NO_TELEMETRY, best_of, run, run_peer, show_ratio
from calfair.demo.leads import generate

CALFAIR = Path(sys.executable).with_name("calfair")
START = pd.Timestamp("2020-01-06T06:00Z")
WEEK = pd.Timedelta(weeks=1)
THRESHOLD = 0.17
NUMBERS = ["days_to_contact", "logins", "number_of_visits", "projects", "budget"]
COLUMNS = {"id": "lead_id", "time": "created_at", "group": "country", "outcome": "collaboration"}
SCORED = {"columns": COLUMNS | {"outcome_time": "closed_at", "score": "score"}}


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    output: str


def calfair(*arguments: object) -> Cost:
    """GNU time starts it, because a child of this process would inherit its peak memory."""
    start = time.perf_counter()
    command = ["/usr/bin/time", "-f%M", CALFAIR, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | NO_TELEMETRY)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024, done.stdout)


def write_monitor(folder: Path, **sections: object) -> Path:
    folder.mkdir(exist_ok=True)
    settings = {"name": "bench", "source": {"path": "*.csv"}, "decision": {"threshold": THRESHOLD}}
    (folder / "monitor.yml").write_text(yaml.safe_dump(settings | sections))
    return folder / "monitor.yml"


def write_scored(folder: Path, n: int, first_week: int, weeks: int, seed: int) -> None:
    """In files of at most a million leads, with the outcomes known a month after the last."""
    files = -(-n // 1_000_000)
    bounds = pd.date_range(
        START + first_week * WEEK, START + (first_week + weeks) * WEEK, files + 1
    )
    for part in range(files):
        start, end = bounds[part : part + 2].tz_localize(None)
        leads = generate(
            n=n // files, start=start, end=end, seed=seed + part, exported=end + 5 * WEEK
        )
        noise = np.random.default_rng(seed + part).lognormal(0, 0.1, len(leads))
        leads["score"] = (leads["true_probability"] * noise).clip(upper=1).round(8)
        leads["lead_id"] = f"{first_week:04d}-{part:02d}-" + leads["lead_id"]
        table = pa.Table.from_pandas(leads[list(SCORED["columns"].values())])
        pyarrow.csv.write_csv(table, folder / f"leads-{first_week:04d}-{part:02d}.csv")


def as_of(week: int) -> str:
    return (START + week * WEEK).isoformat()


def check(job: str, value: float, limit: float, unit: str) -> None:
    verdict = "met" if value <= limit else "MISSED"
    print(f"{job:<50} calfair {value:7.2f} {unit:<3} target {limit:g} {unit} {verdict}", flush=True)


def with_numbers(n: int, first_week: int, seed: int) -> pd.DataFrame:
    """`budget` is continuous, so that no two leads are alike and none is explained for free."""
    start = (START + first_week * WEEK).tz_localize(None)
    leads = generate(
        n=n, start=start + WEEK / 1000, end=start + WEEK, seed=seed, exported="2021-01-01"
    )
    budget = np.random.default_rng(seed).lognormal(8, 1, n).round(2)
    leads = leads.assign(projects=leads["projects"].str.count(";") + 1, budget=budget)
    return leads[[*COLUMNS.values(), *NUMBERS]]


def whole(folder: Path) -> None:
    past = with_numbers(50_000, -1, seed=70)
    features = pd.get_dummies(past[["country", *NUMBERS]], dtype=float)
    data = xgboost.DMatrix(features, past["collaboration"].fillna(0))
    settings = {
        "objective": "binary:logistic",
        "max_depth": 6,
        "eta": 0.05,
        "min_child_weight": 0.1,
    }
    xgboost.train(settings, data, 300).save_model(folder / "model.json")
    with_numbers(100_000, 0, seed=71).to_csv(folder / "leads.csv", index=False)
    monitor = write_monitor(
        folder, columns=COLUMNS, model={"path": "model.json"}, outcomes={"matures_after": "0d"}
    )

    def first_run() -> Cost:
        shutil.rmtree(folder / ".calfair", ignore_errors=True)
        return calfair("run", monitor, "--as-of", as_of(1), "--json")

    fastest, ours = best_of(first_run)
    files = folder / "leads.csv", folder / "model.json", THRESHOLD
    seconds, theirs = best_of(
        lambda: run_peer(Path(sys.executable), "benchmarks.plain_script", *files), 1
    )
    for group in json.loads(ours.output)["groups"]:
        found = {name: metric["value"] for name, metric in group["metrics"].items()}
        found["delta_p"] = group["delta_p"]["false_positives"]["raw"]["value"]
        for name, value in theirs["groups"][group["group"]].items():
            np.testing.assert_allclose(found[name], value, atol=1e-5, err_msg=name)
    show_ratio("whole run, 100k new leads with a model", fastest, "script", seconds, 10)
    scoring = calfair("score", monitor, folder / "leads.csv", "--out", folder / "out.txt")
    print(f"{'score, 100k leads with a model':<50} calfair {scoring.seconds:7.2f} s")


def replay(folder: Path) -> None:
    monitor = write_monitor(folder, **SCORED)
    write_scored(folder, 100_000, 0, 104, seed=80)
    cost = calfair("replay", monitor, "--from", as_of(1), "--to", as_of(104))
    assert len(calfair("history", monitor, "--json").output.splitlines()) == 104
    check("replay, 104 weekly runs, 100k scored leads", cost.seconds, 20, "s")
    check(
        "status, after those runs",
        min(calfair("status", monitor).seconds for _ in range(5)),
        1,
        "s",
    )


def scale(folder: Path) -> None:
    """Every store ends with the same ten weeks, so the hold-outs are alike."""
    loads, runs = {}, {}
    for stored in (100_000, 1_000_000, 10_000_000):
        home = folder / str(stored)
        monitor = write_monitor(home, **SCORED, calibration={"holdout": "35d"})
        if stored > 100_000:
            write_scored(home, stored - 100_000, 0, 94, seed=90)
        write_scored(home, 100_000, 94, 10, seed=110)
        loads[stored] = calfair("run", monitor, "--as-of", as_of(104))
        costs = []
        for week in (104, 105, 106):
            write_scored(home, 10_000, week, 1, seed=week + 20)
            costs.append(calfair("run", monitor, "--as-of", as_of(week + 1), "--json"))
            assert json.loads(costs[-1].output)["rows"]["used"] >= 9_999
        runs[stored] = min(cost.seconds for cost in costs)
        load = loads[stored]
        print(
            f"{stored:>10,} leads: first load {load.seconds:.1f} s and {load.megabytes:,.0f} MB, "
            f"then 10k new in {runs[stored]:.2f} s",
            flush=True,
        )
        shutil.rmtree(home)
    check("10k new leads: on 10M stored, over on 100k", runs[10**7] / runs[10**5], 1.5, "×")
    check("first load of 10M leads: memory", loads[10**7].megabytes / 1024, 2, "GB")
    check("first load: 10M over 1M", loads[10**7].seconds / loads[10**6].seconds, 10, "×")


def start(folder: Path) -> None:
    check("calfair --help", best_of(lambda: run([CALFAIR, "--help"]), 10)[0], 0.3, "s")


JOBS = {job.__name__: job for job in (whole, replay, scale, start)}

if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        with TemporaryDirectory() as scratch:
            JOBS[name](Path(scratch))
