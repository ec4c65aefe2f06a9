"""Whole replays of generated leads: files, late outcomes, and weekly refits that move the cut."""

import argparse
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit, logit

from benchmarks.alerts import SEED, chance, median_weeks, row
from calfair.config import Monitor
from calfair.demo.leads import Drift, generate
from calfair.monitor.run import replay
from calfair.results.run import History
from calfair.store.ledger import Ledger

_START = datetime(2024, 1, 1, tzinfo=UTC)
_WEEKS = 65
"""A year after the first outcomes have matured and warm-up has ended."""
_DRIFT = _START + timedelta(weeks=39)
_MATURITY = timedelta(days=28)
_LEADS_A_WEEK = 3300
"""A cut of 0.36 selects about 50 of them, at a PPV of 0.6."""


def history(seed: int, drift: Drift | None) -> History:
    end = _START + timedelta(weeks=_WEEKS)
    leads = generate(n=_LEADS_A_WEEK * _WEEKS, start=_START, end=end, seed=seed)
    # The score is overconfident, and knows nothing of the drift.
    score = expit(1.5 * logit(leads["true_probability"]))
    if drift:
        leads = generate(n=len(leads), start=_START, end=end, seed=seed, drift=drift)
    with TemporaryDirectory() as folder:
        leads.assign(score=score).to_parquet(Path(folder) / "leads.parquet")
        monitor = _monitor(Path(folder))
        replay(monitor, start=_START + timedelta(weeks=1), end=end)
        with Ledger.open(monitor) as ledger:
            return ledger.history()


def _monitor(folder: Path) -> Monitor:
    columns = {"id": "lead_id", "time": "created_at", "group": "country", "score": "score"}
    return Monitor.model_validate(
        {
            "name": "leads",
            "source": {"path": str(folder / "leads.parquet")},
            "columns": columns | {"outcome": "collaboration", "outcome_time": "closed_at"},
            "outcomes": {"matures_after": _MATURITY},
            "decision": {"threshold": 0.36, "applies_to": "calibrated"},
            "store": {"path": str(folder / "store")},
        }
    )


def _weeks_to_open(found: History) -> int:
    """In calendar weeks, to the opening of the first drift that was or became a page."""
    own = (each for each in found.incidents if each.group == "Serbia")
    pages = [each.opened_at for each in own if each.severity == "page"]
    return (min(pages) - _DRIFT).days // 7 if pages else 99


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replays", type=int, default=10, help="of each kind")
    seeds = range(SEED, SEED + parser.parse_args().replays)
    fair = [history(seed, None) for seed in seeds]
    promoted = [sum(event.kind == "calibrator" for event in each.events) for each in fair]
    row("Refits promoted in a replay, median", f"{np.median(promoted):g}")
    row("Fair replays with an incident", chance(np.array([bool(each.incidents) for each in fair])))
    drifted = [history(seed, Drift("Serbia", _DRIFT, 0.4)) for seed in seeds]
    row(
        "Median calendar weeks to open at 0.4",
        median_weeks(np.array([*map(_weeks_to_open, drifted)])),
    )
    wrong = [any(found.group != "Serbia" for found in each.incidents) for each in drifted]
    row("Drifted replays that name another country", chance(np.array(wrong)))


if __name__ == "__main__":
    main()
