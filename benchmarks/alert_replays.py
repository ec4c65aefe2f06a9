"""Whole replays of generated leads: files, late outcomes, and weekly refits that move the cut.

A monitor takes in a history at its first run, and then runs weekly.
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.alerts import SEED, chance, median_weeks, row
from calfair.config import Monitor
from calfair.demo.leads import Drift, generate
from calfair.monitor.run import replay, run
from calfair.results.incidents import Incident
from calfair.results.run import Run
from calfair.store.ledger import Ledger

_START = datetime(2024, 1, 1, 6, tzinfo=UTC)
_HISTORY = 39
_LEADS_A_WEEK = 3300
"""A cut of 0.36 selects about 50 of them, at a PPV of 0.6."""
_UNLIKELY, _KEPT = 0.02, 10
"""Of the leads with less than this chance, one in so many is kept. None is ever selected."""
_FAIRNESS = ("drift", "breach", "performance")


def _week(number: int) -> datetime:
    """Counted from the first run."""
    return _START + timedelta(weeks=_HISTORY + number)


def _leads(seed: int, weeks: int, drift: Drift | None = None, volume: int = 1) -> pd.DataFrame:
    span = {"n": volume * _LEADS_A_WEEK * (_HISTORY + weeks), "start": _START, "end": _week(weeks)}
    leads = generate(**span, seed=seed)
    usual = leads["true_probability"]
    if drift:
        leads = generate(**span, seed=seed, drift=drift)
    # The score is overconfident, and knows nothing of the drift.
    leads = leads[["lead_id", "created_at", "country", "collaboration", "closed_at"]]
    kept = (usual >= _UNLIKELY) | (leads.index % _KEPT == 0)
    return leads.assign(score=expit(1.5 * logit(usual)))[kept]


@contextmanager
def _monitor(leads: pd.DataFrame) -> Iterator[Monitor]:
    columns = {"id": "lead_id", "time": "created_at", "group": "country", "score": "score"}
    with TemporaryDirectory() as folder:
        leads.to_parquet(Path(folder) / "leads.parquet")
        yield Monitor.model_validate(
            {
                "name": "leads",
                "source": {"path": str(Path(folder) / "leads.parquet")},
                "columns": columns | {"outcome": "collaboration", "outcome_time": "closed_at"},
                "outcomes": {"matures_after": "28d"},
                "decision": {"threshold": 0.36, "applies_to": "calibrated"},
                "store": {"path": str(Path(folder) / "store")},
            }
        )


def _replayed(leads: pd.DataFrame, weeks: int) -> list[Run]:
    with _monitor(leads) as monitor:
        replay(monitor, start=_week(0), end=_week(weeks))
        with Ledger.open(monitor) as ledger:
            return list(ledger.runs())


def _incidents(runs: list[Run]) -> list[Incident]:
    return [each for one in runs for each in one.incidents if each.kind in _FAIRNESS]


def fair(seeds: range, weeks: int) -> None:
    refits, found = [], []
    for seed in seeds:
        runs = _replayed(_leads(seed, weeks), weeks)
        refits.append(len({each.serving.calibrator for each in runs}))
        found.append({each.severity for each in _incidents(runs)})
    row("fair", "calibrators served, median", f"{np.median(refits):g}")
    row("fair", "any incident", chance(np.array([*map(bool, found)])))
    row("fair", "a page", chance(np.array(["page" in each for each in found])))


def drifted(seeds: range, weeks: int) -> None:
    drift, waits, wrong = Drift("Serbia", _week(0), 0.4), [], []
    for seed in seeds:
        runs = _replayed(_leads(seed, weeks, drift), weeks)
        own = ([each for each in _incidents([one]) if each.group == "Serbia"] for one in runs)
        paged = [any(each.severity == "page" for each in some) for some in own]
        waits.append(paged.index(True) if any(paged) else 99)
        wrong.append(any(each.group != "Serbia" for each in _incidents(runs)))
    row("PPV to 0.4", "median weeks to page", median_weeks(np.array(waits)))
    row("PPV to 0.4", "another country is named", chance(np.array(wrong)))


def uploads(seeds: range, weeks: int) -> None:
    """At 250 selected a week, where missing wins would page soonest."""
    cases = {
        "monthly uploads": lambda week: week - week % 4,
        "one upload three weeks late": lambda week: 1 if week in (2, 3, 4) else week,
    }
    for name, uploaded in cases.items():
        paged = []
        for seed in seeds:
            leads, runs = _leads(seed, weeks, volume=5), []
            with _monitor(leads) as monitor:
                for week in range(weeks + 1):
                    export = leads[leads["created_at"] <= _week(week)].copy()
                    known = np.where(export["country"] == "Serbia", uploaded(week), week)
                    unknown = export["closed_at"] > _week(0) + pd.to_timedelta(7 * known, "D")
                    export.loc[unknown, ["collaboration", "closed_at"]] = None
                    export.to_parquet(monitor.source.path)
                    runs.append(run(monitor, as_of=_week(week), send=False))
            paged.append(any(each.severity == "page" for each in _incidents(runs)))
        row(name, "a page", chance(np.array(paged)))


def main() -> None:
    parts = {each.__name__: each for each in (fair, drifted, uploads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replays", type=int, default=50, help="for each case")
    parser.add_argument("--weeks", type=int, default=52, help="of runs after the first")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    for name in given.parts:
        parts[name](range(SEED, SEED + given.replays), given.weeks)


if __name__ == "__main__":
    main()
