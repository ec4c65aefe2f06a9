"""Count tables of a made-up business, and a monitor that judges them run after run."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.demo.leads import COUNTRIES
from calfair.memory.drift import DriftMemory
from calfair.monitor.incidents.judge import LOOKBACK_DAYS, judge
from calfair.results.serving import Serving

FIRST_DAY = 19_730
"""Monday 8 January 2024."""


def monitor(**sections):
    columns = {"id": "id", "time": "at", "group": "country", "score": "score", "outcome": "won"}
    return Monitor.model_validate(
        {"name": "leads", "source": {"path": "leads.csv"}, "columns": columns} | sections
    )


def moment(week):
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=FIRST_DAY + round(7 * week))


def counts(weeks, *, selected=250, sizes=COUNTRIES, changes=(), seed=0):
    """One lead in ten is selected, at a PPV of 0.6.

    A change is (what, group, first week, end week, factor), where what is `ppv`, `selection` or
    `leads`.
    """
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(7 * weeks), len(sizes))
    group = np.tile(list(sizes), 7 * weeks)
    shares = np.array(list(sizes.values())) / sum(sizes.values())
    rates = {
        "leads": np.tile(shares, 7 * weeks) * selected * 10 / 7,
        "selection": np.full(len(day), 0.1),
        "ppv": np.full(len(day), 0.6),
    }
    for what, name, first, end, factor in changes:
        rates[what][(group == name) & (day >= 7 * first) & (day < 7 * end)] *= factor
    n = rng.poisson(rates["leads"])
    chosen = rng.binomial(n, rates["selection"])
    tp = rng.binomial(chosen, rates["ppv"])
    table = pd.DataFrame(
        {"day": FIRST_DAY + day, "group": group, "model": "", "n": n, "decided": n}
        | {"selected": chosen, "tp": tp, "fp": chosen - tp, "tn": n - chosen}
    )
    return table[n > 0].reset_index(drop=True)


class Watcher:
    """Keeps what the ledger would between runs. Outcomes mature at once unless `lag` says so."""

    def __init__(self, table, *, reference="Germany", lag=0, **sections):
        self.monitor = monitor(**sections)
        self.tables = table if isinstance(table, dict) else {"country": table}
        self.reference = dict.fromkeys(self.tables) | {"country": reference}
        self.lag = lag
        self.missing = None
        self.open, self.memory, self.log, self.serving = [], DriftMemory(), {}, Serving()

    def run(self, week):
        today = FIRST_DAY + round(7 * week)
        self.last = judge(
            monitor=self.monitor,
            as_of=moment(week),
            counts={
                view: table[table["day"].between(today - LOOKBACK_DAYS, today - 1)]
                for view, table in self.tables.items()
            },
            reference=self.reference,
            mature_through_day=today - 1 - self.lag,
            settled_through_day=today - 1,
            open_incidents=self.open,
            memory=self.memory,
            serving=self.serving,
            missing=self.missing,
        )
        self.memory = self.last.memory
        self.open = [each for each in self.last.incidents if each.state == "open"]
        self.log |= {(each.key, each.opened_at): each for each in self.last.incidents}
        return self.last

    def through(self, first, last, step=1):
        """Every incident so far, in its latest state."""
        for week in np.arange(first, last + step / 2, step):
            self.run(week)
        return list(self.log.values())
