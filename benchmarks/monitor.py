"""The monitor's speed and memory on generated leads, each job timed as a whole process.

python -m benchmarks.monitor [JOB ...]    By default all, which takes half an hour.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import xgboost
import yaml

from benchmarks.harness import CALFAIR, NO_TELEMETRY, best_of, run, run_jobs, run_peer, show_ratio
from benchmarks.released import released_calfair
from calfair.demo.leads import generate
from calfair.dtypes import TEXT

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


def calfair(*arguments: object, program: Sequence[object] = (CALFAIR,)) -> Cost:
    """GNU time starts it, because a child of this process would inherit its peak memory."""
    command = ["/usr/bin/time", "-f%M", *map(str, [*program, *arguments])]
    env = os.environ | NO_TELEMETRY
    seconds, done = best_of(
        partial(subprocess.run, command, capture_output=True, text=True, env=env), 1
    )
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(seconds, int(done.stderr.split()[-1]) / 1024, done.stdout)


def beside_release(job: str, target: float, command: str, monitor: Path, *options: object) -> Cost:
    """Run a command on an empty store with the first release, and then with this checkout."""
    theirs = calfair(command, monitor, *options, program=released_calfair())
    shutil.rmtree(monitor.parent / ".calfair")
    ours = calfair(command, monitor, *options)
    show_ratio(job, ours.seconds, "0.1.0", theirs.seconds, target)
    return ours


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
    write_scored(folder, 100_000, 0, 104, seed=180)
    span = "--from", as_of(1), "--to", as_of(104)
    beside_release("replay, 104 weekly runs, 100k scored leads", 2, "replay", monitor, *span)
    assert len(calfair("history", monitor, "--json").output.splitlines()) == 104
    status = min(calfair("status", monitor).seconds for _ in range(5))
    check("status, after those runs", status, 1, "s")


def daily(folder: Path) -> None:
    monitor = write_monitor(folder, **SCORED, schedule="0 6 * * *")
    write_scored(folder, 100_000, 0, 261, seed=181)
    beside_release("five years of daily runs, 100k leads", 4, "run", monitor, "--as-of", as_of(261))


def again(folder: Path) -> None:
    """One file with random ids. Then the same again, with 10,000 more of its newest leads won."""
    monitor, export = write_monitor(folder, **SCORED), folder / "export.csv"
    write_scored(folder, 10_000_000, 0, 104, seed=190)
    parts, rng = sorted(folder.glob("*.csv")), np.random.default_rng(191)
    leads = pa.concat_tables(map(pyarrow.csv.read_csv, parts)).to_pandas()
    for part in parts:
        part.unlink()
    digits = np.frombuffer(rng.bytes(16 * len(leads)).hex().encode(), "S32")
    leads["lead_id"] = pd.Series(pa.array(digits).cast(pa.large_string()), dtype=TEXT)
    leads = leads.sort_values("lead_id", ignore_index=True)
    pyarrow.csv.write_csv(pa.Table.from_pandas(leads), export)
    load = calfair("run", monitor, "--as-of", as_of(104))
    print(f"10M leads in the order of their ids: {load.seconds:.1f} s, {load.megabytes:,.0f} MB")

    today = START + 104 * WEEK
    young = leads["collaboration"].isna() & (leads["created_at"] > today - 3 * WEEK)
    won = rng.choice(np.flatnonzero(young), 10_000, replace=False)
    leads.loc[won, ["collaboration", "closed_at"]] = 1, today + WEEK / 2
    pyarrow.csv.write_csv(pa.Table.from_pandas(leads), export)
    del leads
    cost = calfair("run", monitor, "--as-of", as_of(105), "--json")
    assert json.loads(cost.output)["rows"]["updated"] == 10_000
    parse = partial(pd.read_csv, export, parse_dates=["created_at", "closed_at"])
    seconds, fastest = best_of(parse, 1)[0], best_of(partial(pyarrow.csv.read_csv, export), 1)[0]
    print(
        f"The same with 10k changed: {cost.seconds:.1f} s, {cost.megabytes:,.0f} MB. "
        f"pandas parses the file in {seconds:.1f} s, and Arrow in {fastest:.1f} s."
    )
    check("that export again, over pandas' parse", cost.seconds / seconds, 3, "×")


def scale(folder: Path) -> None:
    """Every store ends with the same ten weeks, so the hold-outs are alike."""
    loads, runs = {}, {}
    for stored in (100_000, 1_000_000, 10_000_000):
        home = folder / str(stored)
        monitor = write_monitor(home, **SCORED, calibration={"holdout": "35d"})
        if stored > 100_000:
            write_scored(home, stored - 100_000, 0, 94, seed=90)
        write_scored(home, 100_000, 94, 10, seed=110)
        first = "run", monitor, "--as-of", as_of(104)
        is_largest = stored == 10**7
        loads[stored] = (
            beside_release("first load of 10M leads", 2, *first) if is_largest else calfair(*first)
        )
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
        if stored == 10**6:
            rebuild = calfair("rebuild", monitor).seconds
            check("rebuild of 1M leads, over their first load", rebuild / load.seconds, 1, "×")
        shutil.rmtree(home)
    check("10k new leads: on 10M stored, over on 100k", runs[10**7] / runs[10**5], 1.5, "×")
    check("first load of 10M leads: memory", loads[10**7].megabytes / 1024, 2, "GB")
    check("first load: 10M over 1M", loads[10**7].seconds / loads[10**6].seconds, 10, "×")


def fifty_million(folder: Path) -> None:
    loads = []
    for stored in (10_000_000, 50_000_000):
        monitor = write_monitor(folder / str(stored), **SCORED)
        write_scored(monitor.parent, stored, 0, 104, seed=200)
        loads.append(load := calfair("run", monitor, "--as-of", as_of(104)))
        print(f"{stored:>10,} leads: first load {load.seconds:.1f} s and {load.megabytes:,.0f} MB")
        shutil.rmtree(monitor.parent)
    check("first load: 50M over 10M", loads[1].seconds / loads[0].seconds, 5, "×")


def start(folder: Path) -> None:
    check("calfair --help", best_of(lambda: run([CALFAIR, "--help"]), 10)[0], 0.3, "s")


if __name__ == "__main__":
    run_jobs(whole, replay, daily, scale, again, start, fifty_million)
