"""What causes add to a run, and how long `calfair compare` takes, on a million stored leads.

python -m benchmarks.diagnosis [WEEKS]    The generated leads span WEEKS, by default 52.

A model of 300 trees scores them, and Serbia's paid leads stop winning. Runs are timed inside this
process, so that start-up does not flatter the share that causes take.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks import scored
from benchmarks.harness import best_of
from benchmarks.monitor import COLUMNS, START, WEEK, calfair, check, write_monitor
from calfair.config import load_monitor
from calfair.demo.leads import Drift, generate
from calfair.monitor.incidents.causes import with_causes
from calfair.monitor.operations.leads import from_store
from calfair.monitor.run import run
from calfair.schema import FEATURE

LEADS, MOST_RUNS = 1_000_000, 16
MATURES = 4 * WEEK


def save_model(folder: Path, seed: int) -> scored.Model:
    model, _ = scored.fit(scored.generated(30_000, seed))
    facts = {"trained_through": (START - WEEK).to_pydatetime()}
    replace(model, manifest=model.manifest.model_copy(update=facts)).save(folder)
    return model


def store_leads(folder: Path, weeks: int) -> tuple[Path, pd.DataFrame]:
    """A monitor that has stored the first `weeks`, and the leads of the weeks after."""
    now, size = START + weeks * WEEK, LEADS * (weeks + MOST_RUNS) // weeks
    end, drift = now + MOST_RUNS * WEEK, Drift(start=now, ratio=0.1, channel="paid")
    leads = generate(
        n=size, start=START, end=end, seed=7, drift=drift, exported=end + MATURES, channels=True
    )
    save_model(folder / "live", seed=8)
    file = write_monitor(
        folder,
        source={"path": "*.parquet"},
        columns=COLUMNS | {"outcome_time": "closed_at", "segments": ["channel"]},
        outcomes={"matures_after": f"{MATURES.days}d", "blank_means": "lost"},
        fairness={"window": f"{7 * (weeks + MOST_RUNS)}d"},
        model={"path": "live"},
    )
    leads[leads["created_at"] <= now].to_parquet(folder / "past.parquet")
    calfair("run", file, "--as-of", now.isoformat())
    return file, leads[leads["created_at"] > now]


def time_causes(file: Path, coming: pd.DataFrame, now: pd.Timestamp) -> None:
    """Run week by week until the cause is named. The run that causes slow most counts."""
    spent, costs, monitor = [], [], load_monitor(file)

    def timed(*arguments: object) -> object:
        seconds, incidents = best_of(lambda: with_causes(*arguments), 1)
        spent.append(seconds)
        return incidents

    for end in pd.date_range(now + WEEK, periods=MOST_RUNS, freq=WEEK):
        new = coming["created_at"].between(end - WEEK, end, "right")
        coming[new].to_parquet(file.with_name(f"{end.date()}.parquet"))
        with mock.patch("calfair.monitor.period.compute.with_causes", timed):
            seconds, result = best_of(lambda end=end: run(monitor, as_of=end), 1)
        costs.append((spent[-1] / (seconds - spent[-1]), spent[-1], seconds))
        named = [(i.group, c.column, c.value) for i in result.incidents for c in i.causes]
        if ("Serbia", "channel", "paid") in named:
            break
    else:
        sys.exit(f"The true cause was not named in {MOST_RUNS} runs.")
    added, causes, whole = max(costs)
    check(f"causes add to a run ({causes:.2f} s of {whole:.2f} s)", added, 0.2, "×")


def time_compare(file: Path) -> None:
    """The whole process. Its counts are checked against a plain ranking of the stored leads."""
    candidate = save_model(folder := file.with_name("candidate"), seed=9)
    seconds, cost = best_of(lambda: calfair("compare", file, folder, "--json"), 2)
    found, leads = json.loads(cost.output), from_store(load_monitor(file))
    mature = leads[leads["time"] <= pd.Timestamp(found["as_of"]) - MATURES]
    inputs = mature.rename(columns={FEATURE(name): name for name in candidate.features})
    best = np.argsort(-candidate.margins(inputs))[: mature["selected"].sum()]
    won = (mature["outcome"] == 1).to_numpy()
    expected = len(leads), won @ (mature["selected"] * 1.0), won[best].sum()
    ours = found["leads"], found["live"]["wins_caught"], found["candidate"]["wins_caught"]
    np.testing.assert_allclose(ours, expected, atol=2, err_msg="Ties allow for no larger gap.")
    check(f"compare, {found['leads']:,} leads", seconds, 10, "s")


def main(weeks: int = 52) -> None:
    with TemporaryDirectory() as scratch:
        file, coming = store_leads(Path(scratch), weeks)
        time_causes(file, coming, START + weeks * WEEK)
        time_compare(file)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
