"""Count tables of a made-up business, and a monitor that judges them run after run."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from scipy.special import ndtr

from calfair.config import Monitor
from calfair.demo.leads import COUNTRIES
from calfair.memory.drift import DriftMemory
from calfair.metrics.counting import age_ends
from calfair.monitor.health.holds import complete_through, last_wins
from calfair.monitor.incidents.judge import LOOKBACK_DAYS, judge
from calfair.results.serving import Serving
from calfair.schema import MISSED_WITHIN, WON_WITHIN

FIRST_DAY = 19_730
"""Monday 8 January 2024."""
CYCLES = {"short": (10, 28), "long": (35, 119)}
"""The median days to a win, and the days to maturity."""


def monitor(**sections):
    columns = {"id": "id", "time": "at", "group": "country", "score": "score", "outcome": "won"}
    return Monitor.model_validate(
        {"name": "leads", "source": {"path": "leads.csv"}, "columns": columns} | sections
    )


def moment(week):
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=FIRST_DAY + round(7 * week))


def won_by(days, cycle, slower=1):
    """The wins within so many days, as a share of the usual wins by maturity."""
    median, maturity = CYCLES[cycle]
    return ndtr(np.log(days / slower / median) / 0.8) / ndtr(np.log(maturity / median) / 0.8)


def counts(weeks, *, selected=250, sizes=COUNTRIES, changes=(), seed=0, missed=0, cycle=None):
    """One lead in ten is selected, at a PPV of 0.6. Of the others, a share `missed` wins.

    A change is (what, group, first week, end week, factor), where what is `ppv`, `selection`,
    `leads`, `missed` or `delay`, and a group of None is everyone. With a `cycle`, wins are dated.
    """
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(7 * weeks), len(sizes))
    group = np.tile(list(sizes), 7 * weeks)
    shares = np.array(list(sizes.values())) / sum(sizes.values())
    rates = {"selection": 0.1, "ppv": 0.6, "missed": missed, "delay": 1}
    rates = {what: np.full(len(day), rate, float) for what, rate in rates.items()}
    rates["leads"] = np.tile(shares, 7 * weeks) * selected * 10 / 7
    for what, name, first, end, factor in changes:
        whose = name is None or group == name
        rates[what][whose & (day >= 7 * first) & (day < 7 * end)] *= factor
    n = rng.poisson(rates["leads"])
    chosen = rng.binomial(n, rates["selection"])
    in_time = won_by(CYCLES[cycle][1], cycle, rates["delay"]) if cycle else 1
    tp = rng.binomial(chosen, rates["ppv"] * in_time)
    fn = rng.binomial(n - chosen, rates["missed"] * in_time)
    table = pd.DataFrame(
        {"day": FIRST_DAY + day, "group": group, "model": "", "n": n, "decided": n}
        | {"selected": chosen, "tp": tp, "fp": chosen - tp, "fn": fn, "tn": n - chosen - fn}
        | (_dated(rng, tp, fn, rates["delay"], cycle, len(sizes)) if cycle else {})
    )
    return table[n > 0].reset_index(drop=True)


def _dated(rng, tp, fn, slower, cycle, groups):
    """Leads come at noon, so a win within half a day is on the lead's own day."""
    maturity = CYCLES[cycle][1]
    by_then = won_by(np.minimum(np.arange(maturity + 1) + 0.5, maturity), cycle, slower[:, None])
    chances = np.diff(by_then, prepend=0) / by_then[:, -1:]
    chosen, others = (rng.multinomial(wins, chances) for wins in (tp, fn))
    landing = np.arange(len(tp))[:, None] + groups * np.arange(maturity + 1)
    ends = age_ends(monitor(outcomes={"matures_after": f"{maturity}d"}))
    columns = {
        family(str(end)): wins
        for family, daily in ((WON_WITHIN, chosen), (MISSED_WITHIN, others))
        for end, wins in zip(ends, np.add.reduceat(daily.T, np.r_[0, ends[:-1]]), strict=True)
    }
    return columns | {
        "dated_wins": np.bincount(landing.ravel(), (chosen + others).ravel())[: len(tp)]
    }


class Watcher:
    """Keeps what the ledger would between runs. Outcomes mature at once unless `lag` says so."""

    def __init__(self, table, *, reference="Germany", lag=0, **sections):
        self.monitor = monitor(
            **({"outcomes": {"matures_after": f"{lag}d"}} if lag else {}) | sections
        )
        self.tables = table if isinstance(table, dict) else {"country": table}
        self.reference = dict.fromkeys(self.tables) | {"country": reference}
        self.lag = lag
        self.missing = None
        self.open, self.memory, self.log, self.serving = [], DriftMemory(), {}, Serving()

    def run(self, week):
        today = FIRST_DAY + round(7 * week)
        tables = {
            view: table[table["day"].between(today - LOOKBACK_DAYS, today - 1)]
            for view, table in self.tables.items()
        }
        main, through = tables["country"], None
        if "dated_wins" in main:
            through = complete_through([], last_wins(main, today), main)
        self.last = judge(
            monitor=self.monitor,
            as_of=moment(week),
            counts=tables,
            reference=self.reference,
            mature_through_day=today - 1 - self.lag,
            settled_through_day=today - 1,
            open_incidents=self.open,
            memory=self.memory,
            serving=self.serving,
            missing=self.missing,
            outcomes_through=through,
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


def with_influence(factor, *, until=99, release=99, seed=0, selected=250):
    """Serbia's influence is `factor` from week 30. Each day's mix of leads adds noise."""
    table = counts(44, seed=seed, selected=selected)
    week = (table["day"] - FIRST_DAY) / 7
    influence = np.where((table["group"] == "Serbia") & week.between(30, until, "left"), factor, 1)
    influence = influence * np.random.default_rng(seed).lognormal(0, 0.03, len(table))
    sums = {"leads": table["n"], "without": table["n"] / 10, "with": influence * table["n"] / 10}
    table = table.assign(**{f"influence:{name}": each for name, each in sums.items()})
    watching = Watcher(table.assign(model=np.where(week < release, "a", "b")))
    columns = {"id": "id", "time": "at", "group": "country", "outcome": "won"}
    watching.monitor = monitor(model={"path": "model"}, columns=columns)
    watching.serving = Serving(model="a")
    return watching
