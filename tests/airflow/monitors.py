"""Small monitors on generated leads that end now, since a real scheduler reads the real clock."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml

from calfair.config import load_monitor
from calfair.demo.leads import generate
from calfair.store.ledger import Ledger

NOW = datetime.now(UTC).replace(second=0, microsecond=0)
# Weekly, and last due two days ago, so that no tick falls inside a test.
TICK = (NOW - timedelta(days=2)).replace(minute=0)
WEEK = timedelta(weeks=1)
COLUMNS = {
    "id": "lead_id",
    "time": "created_at",
    "group": "country",
    "outcome": "collaboration",
    "outcome_time": "closed_at",
    "score": "true_probability",
}


def leads(n=3000, weeks=8, **options):
    return generate(n=n, start=NOW - weeks * WEEK, end=NOW, seed=5, **options)


def write_monitor(file, name, **sections):
    settings = {
        "name": name,
        "schedule": f"0 {TICK.hour} * * {TICK:%w}",
        "source": {"path": "leads.csv"},
        "columns": COLUMNS,
        "decision": {"threshold": 0.17},
        **sections,
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump(settings))
    return load_monitor(file)


def results(monitor, *connect):
    """Every stored result, less where the store and the monitor file are."""
    with Ledger.open(monitor, *connect) as ledger:
        where = {"report": True, "incidents": {"__all__": {"next_step"}}}
        return [run.model_dump(exclude=where) for run in ledger.runs()]


def differences(ours, theirs, path="results"):
    """Where two lists of results differ. Pytest's own account of nested lists is unreadable."""
    if isinstance(ours, list) and isinstance(theirs, list):
        ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        return [it for key in ours for it in differences(ours[key], theirs[key], f"{path}.{key}")]
    if isinstance(ours, float) and isinstance(theirs, float):
        theirs = pytest.approx(theirs, rel=1e-6, abs=1e-10)  # sums depend on the order of terms
    return [] if ours == theirs else [f"{path}: {ours!r:.200} != {theirs!r:.200}"]
