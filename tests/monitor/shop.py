"""A small generated business: its export, its monitor, and a recount that shares no code."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import yaml

from calfair.config import load_monitor
from calfair.connections import from_environment
from calfair.monitor.operations.leads import from_store
from calfair.monitor.reports import render_report, report_context
from calfair.monitor.run import replay, run
from calfair.store.ledger import Ledger
from calfair.store.store import Store

START = datetime(2026, 1, 5, 6, tzinfo=UTC)  # A Monday, at the hour of the default schedule.
MATURES = timedelta(days=14)
CELLS = ("n", "tp", "fp", "fn", "tn", "pending")
COLUMNS = {
    "id": "id",
    "time": "created",
    "group": "country",
    "outcome": "won",
    "outcome_time": "closed",
    "score": "score",
}


def week(number):
    return START + timedelta(weeks=number)


def leads(n=600, weeks=6, seed=0, overconfidence=1.0):
    """Each wins with its `chance`; `score` is that chance with its log-odds multiplied."""
    rng = np.random.default_rng(seed)
    created = START + pd.to_timedelta(np.sort(rng.integers(1, weeks * 604_800, n)), unit="s")
    margin = rng.normal(-0.7, 1.3, n)
    chance = 1 / (1 + np.exp(-margin))
    return pd.DataFrame(
        {
            "id": [f"L{seed}-{number:05d}" for number in range(n)],
            "created": created,
            "country": rng.choice(["Germany", "Serbia", "Italy"], n, p=[0.5, 0.25, 0.25]),
            "score": np.round(1 / (1 + np.exp(-margin * overconfidence)), 6),
            "won": (rng.random(n) < chance).astype(float),
            "closed": created + pd.to_timedelta(rng.integers(3600, 20 * 86_400, n), unit="s"),
            "chance": chance,
        }
    )


def as_exported(frame, moment):
    """What a CRM would show at `moment`: no later leads, and blanks for later outcomes."""
    shown = frame[frame["created"] <= moment].copy()
    shown.loc[~(shown["closed"] <= moment), ["won", "closed"]] = None
    return shown


def recount(frame, as_of, threshold=0.5):
    cells = {}
    for lead in frame.itertuples():
        if lead.created > as_of:
            continue
        won = lead.won == 1 and (pd.isna(lead.closed) or lead.closed <= lead.created + MATURES)
        selected = lead.score >= threshold
        cell = ("tp" if won else "fp") if selected else ("fn" if won else "tn")
        cell = cell if lead.created + MATURES <= as_of else "pending"
        cells.setdefault(lead.country, Counter()).update(["n", cell])
    return {country: {name: found[name] for name in CELLS} for country, found in cells.items()}


def counts(result):
    return {group.group: {name: getattr(group, name) for name in CELLS} for group in result.groups}


class Shop:
    def __init__(self, folder, frame=None, **sections):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.settings = {
            "name": "shop",
            "source": {"path": "leads*.csv"},
            "columns": COLUMNS,
            "outcomes": {"matures_after": "14d"},
            "decision": {"threshold": 0.5},
            "fairness": {"window": "365d"},
        }
        self.configure(**sections)
        if frame is not None:
            self.export(frame)

    def configure(self, **sections):
        """A section is merged into the one that is there; None removes a section or a key."""
        for name, given in sections.items():
            merge = isinstance(given, dict)
            self.settings[name] = (self.settings.get(name) or {}) | given if merge else given
        self.file.write_text(yaml.safe_dump(self.settings))

    @property
    def file(self):
        return self.folder / "monitor.yml"

    @property
    def monitor(self):
        return load_monitor(self.file)

    @property
    def store(self):
        return self.folder / ".calfair" / "shop"

    def export(self, frame, name="leads.csv"):
        frame.to_csv(self.folder / name, index=False)

    def run(self, number):
        return run(self.monitor, as_of=week(number))

    def replay(self, first, last):
        return replay(self.monitor, start=week(first), end=week(last))

    def leads(self):
        return from_store(self.monitor).set_index("id")

    def history(self):
        with Ledger.open(self.monitor) as ledger:
            return list(ledger.runs())

    def events(self, kind):
        with Ledger.open(self.monitor) as ledger:
            return [event for event in ledger.events() if event.kind == kind]

    def published(self):
        return json.loads((self.store / "calibrator.json").read_text())

    def stored_bytes(self):
        """Everything in the store, with Parquet unpacked so that text can be searched for."""
        return b"".join(
            pd.read_parquet(file).to_csv().encode()
            if file.suffix == ".parquet"
            else file.read_bytes()
            for file in self.store.rglob("*")
            if file.is_file()
        )

    def findings(self):
        """All that a monitor has concluded, less how the rows happened to be read."""
        reading = {"rows", "caught_up", "checks", "set_aside", "report", "notes"}
        results = [each.model_dump(mode="json", exclude=reading) for each in self.history()]
        with Store.open(self.monitor, from_environment) as store:
            deployments = [each.model_dump(mode="json") for each in store.ledger.deployments()]
        text = json.dumps([results, deployments, self.leads().to_csv(float_format="%.7f")])
        text = text.replace(str(self.folder), "")
        return json.loads(text, parse_float=lambda number: round(float(number), 6))


def report_html(monitor, as_of=None):
    return render_report(monitor, report_context(monitor, as_of))
