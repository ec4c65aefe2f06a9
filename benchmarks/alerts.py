"""False alarms and weeks to detect, for calfair's own tests beside three fixed-window rules.

Each simulated monitor starts cold and runs for two years. Tuning used seeds below 5,000.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from scipy.special import bdtrik

from benchmarks.alert_worlds import AFFECTED, UNEQUAL, World, runs
from calfair.drift.ages import AgedWins
from calfair.drift.base_rates import SelectedPerWin
from calfair.drift.campaigns import beyond_campaign
from calfair.drift.early import EarlyScan
from calfair.drift.evidence import RatePair
from calfair.drift.performance import fall
from calfair.drift.scan import WARM_UP_WEEKS, Rule, scan
from calfair.drift.slides import first_year, slide
from calfair.drift.watched import WATCHED
from calfair.drift.weeks import WEEKS, YEAR, Weekly, share
from calfair.drift.windows import Windows
from calfair.metrics.intervals import Z, wilson

SEED = 5001
RULES = ("incident", "page", "point, 12 weeks", "interval, 12 weeks", "interval, 26 weeks")
SHIFTED = 0.11
"""Of the demo's selected leads, the share still selected when their log-odds fall by 2."""
_BATCH = 50
_Ages = tuple[AgedWins, Callable[[], AgedWins]]
"""Of the selected leads, and of the others."""
_CYCLES = [(cycle, selected) for cycle in ("short", "long") for selected in (50, 250)]
_TPR_HALVED = 3.83
"""The factor on missed wins that takes TPR from 0.65 to half of that."""


@dataclass(frozen=True)
class Case:
    name: str
    world: World
    target: float | None
    budget: float = 0.05
    band: float = 0.8
    reference: int | None = 0


FAIR = [
    *(Case("fair", World(n), 0.05) for n in (2, 10, 25, 50, 100, 250, 2500)),
    *(Case(f"fair, {c} cycle", World(n, cycle=c), 0.05) for c, n in (("short", 25), *_CYCLES)),
    Case("daily runs", World(25, runs_a_week=7), 0.05),
    Case("50 unequal countries", World(250, sizes=UNEQUAL), 0.05),
    *(Case("common swings, own seasons", World(n, seasons=True), 0.05) for n in (50, 250)),
    Case("common swings, short cycle", World(250, seasons=True, cycle="short"), 0.05),
    *(Case("bunches of mean size 3", World(n, bunch=3), 0.05) for n in (50, 250)),
    *(Case("one-week shocks", World(n, shock_weeks=1), 0.1) for n in (50, 250, 2500)),
    *(Case("one country steady at 0.9", World(n, ppv=(0.9, 0.9)), 0.12) for n in (50, 250)),
    Case("base rates really differ", World(25, base_rates_differ=True), 0.05),
    Case("reference: rest", World(25), 0.05, reference=None),
    Case("band: 0.9", World(25), 0.05, band=0.9),
    Case("budget: 0.01", World(25), 0.01, budget=0.01),
    Case("budget: 0.2", World(25), 0.2, budget=0.2),
]
HARMLESS = [
    *(
        Case(f"four-week shocks{name}", World(n, shock_weeks=4, cycle=cycle), target)
        for name, cycle in (("", None), (", short cycle", "short"))
        for n, target in ((50, 0.1), (250, 0.05))
    ),
    *(
        Case("leads double for 8 weeks", World(n, flood=True, cycle="short"), 0.05)
        for n in (50, 250)
    ),
    *(
        Case(f"1.5 times slower, {c} cycle", World(n, delay=(1, 1.5), cycle=c), 0.07)
        for c, n in _CYCLES
    ),
]
DROPS = [
    *(Case("PPV to 0.4", World(n, ppv=(1, 0.4)), t) for n, t in ((10, None), (50, 7), (250, 2))),
    *(Case("PPV to 0.6", World(n, ppv=(1, 0.6)), t) for n, t in ((50, 16), (250, 4))),
    *(Case("TPR halves", World(n, missed=(1, _TPR_HALVED)), t) for n, t in ((50, 7), (250, 3))),
    Case("no longer selected", World(250, selection=(1, 0)), 1),
    Case("log-odds fall by 2", World(250, selection=(1, SHIFTED)), 1),
    Case("selection halves", World(250, selection=(1, 0.5)), None),
]
CASES = [*FAIR, *HARMLESS, *DROPS]


def alarms(case: Case, monitors: int, seed: int, rate: str | None = None) -> np.ndarray:
    """Whether each of `RULES` fires: rules × runs × monitors × countries.

    With a `rate`, only that one is watched. Outside the fair cases, only the year that counts is.
    """
    rng = np.random.default_rng([seed, CASES.index(case)])
    return np.concatenate([_batch(case, rng, rate) for _ in range(monitors // _BATCH)], axis=2)


def _batch(case: Case, rng: np.random.Generator, only: str | None) -> np.ndarray:
    world, often = case.world, case.world.runs_a_week
    counts = world.counts(_BATCH, rng)
    fired = np.zeros((len(RULES), *counts["ppv"].shape[1:]), bool)
    seen = {}
    for name, rate in WATCHED.items():
        lag = world.lag * rate.needs_outcomes
        seen[name] = chain([None] * lag, runs(counts[name], often))
    aged = [world.aged(counts[name], rng) for name in ("ppv", "for") if world.cycle]
    tests, first, end = _Tests(case), 0, fired.shape[1]
    if case not in FAIR:
        first, end = (0, YEAR) if world.shock_weeks else (YEAR, end)
    for run, *weeklies in zip(range(end), *seen.values(), strict=False):
        weeks, weekly = (run + 1) // often, dict(zip(WATCHED, weeklies, strict=True))
        if weeks < WARM_UP_WEEKS or run < first:
            continue
        is_warm = weeks - world.lag >= WARM_UP_WEEKS
        names = [only] if only else list(WATCHED) if is_warm else ["selection_rate"]
        ages = (aged[0](run), partial(aged[1], run)) if aged and is_warm else None
        for name in names:
            fired[:2, run] |= tests.rate(name, weekly, weeks, ages, is_warm)
        if is_warm and case not in HARMLESS:
            fired[2:, run] = _fixed_windows(weekly[only or "ppv"], case.band)
        if is_warm and case in FAIR:
            selected = ages[0] if ages else AgedWins.at_maturity(weekly["ppv"])
            fired[0, run, :, 0] |= tests.performance(selected)
        if only and fired[1:, YEAR:, :, AFFECTED].any(1).all():
            break
    return fired


class _Tests:
    """The monitor's tests for a batch of monitors, each as if no incident were open."""

    def __init__(self, case: Case) -> None:
        self.parts = np.array(case.world.sizes) / sum(case.world.sizes)
        self.case, self.pool, self.first_year, self.drifted = case, self.parts > 0, None, {}
        gap = 7 // case.world.runs_a_week
        self.rules = {
            name: Rule(rate, case.band, case.budget, gap) for name, rate in WATCHED.items()
        }
        self.early_rule = self.rules["ppv"]
        self.rules["ppv"] = replace(self.early_rule, beside_early=bool(case.world.cycle))

    def rate(self, name: str, weekly: dict, weeks: int, aged: _Ages | None, is_warm: bool):
        """Whether each country has an incident, and whether a page."""
        rule, reference, pool, parts = self.rules[name], self.case.reference, self.pool, self.parts
        windows, unexplained = Windows.of(weekly[name], reference, pool), None
        if rule.rate.follows_base_rate and is_warm:
            per_win = SelectedPerWin.of(weekly["ppv"], weekly["tpr"], reference, pool)
            unexplained = per_win.unexplained(rule.band) & (np.arange(len(pool)) != reference)
        found = scan(windows, rule, parts, unexplained)
        drift, breach = (margin > 0 for margin in found.margins(reference))
        if rule.rate.follows_base_rate and weeks >= YEAR:
            self.first_year = self.first_year or first_year(windows, weeks)
            drift |= (slide(windows, rule, *self.first_year) > found.limits).any(0)
        low = np.take_along_axis(windows.now.ratio, found.drift.argmax(0)[None], 0)[0] < 1
        sides, page = np.array([drift & low, drift & ~low]), np.zeros((2, *drift.shape), bool)
        may_page, leads = np.ones_like(page), weekly["selection_rate"].trials
        if aged and name == "ppv":
            unspent = np.zeros((WEEKS, 1, 1), bool)
            terms = unspent, leads, self.early_rule, pool, parts, windows.dispersion
            early = EarlyScan(*aged, *terms)
            sides[0] |= early.margins.max(0) > 0
            if (sides | self.drifted.get(name, False)).any():
                page[0], may_page[0] = early.beyond_campaign.any(0), ~early.could_be_slower
        # A ticket may become a page at any later run, by a move to its own side.
        self.drifted[name] = tickets = self.drifted.get(name, False) | sides
        for index, side in enumerate((-1, 1)):
            if len(some := np.flatnonzero(tickets[index].any(1))):
                theirs = Weekly(*(each[:, some] for each in vars(weekly[name]).values()))
                lag = self.case.world.lag * rule.rate.needs_outcomes
                volume = np.pad(leads[lag:, some], [(0, lag), (0, 0), (0, 0)])
                page[index, some] |= beyond_campaign(theirs, volume, rule.rate, pool, parts, side)
        return np.array([sides.any(0) | breach, (page & may_page & tickets).any(0)])

    def performance(self, aged: AgedWins) -> np.ndarray:
        return fall(aged, self.pool, self.parts, self.rules["ppv"]).any(0)


def _fixed_windows(weekly: Weekly, band: float) -> list[np.ndarray]:
    short, long = (_pooled(weekly, weeks) for weeks in (12, 26))
    point = (short.own_size > 0) & (short.own < band * short.other)
    return [point, *((each.z(band) < -Z) | (each.z(1 / band) > Z) for each in (short, long))]


def _pooled(weekly: Weekly, weeks: int) -> RatePair:
    trials = weekly.trials[:weeks].sum(0)
    rate = share(weekly.hits[:weeks].sum(0), trials)
    return RatePair(rate, trials, rate[..., :1], trials[..., :1])


def chance(happened: np.ndarray) -> str:
    low, high = wilson(happened.sum(), len(happened))
    return f"{happened.mean():.1%} ({100 * low:.1f}–{100 * high:.1f})"


def median_weeks(weeks: np.ndarray) -> str:
    """With the order statistics that hold the true median 95% of the time."""
    rank = int(bdtrik(0.025, len(weeks), 0.5))
    low, high = np.sort(weeks)[[rank, -rank - 1]]
    return f"{_weeks(np.median(weeks))} ({_weeks(low)}–{_weeks(high)})"


def _weeks(number: float) -> str:
    return f"{number:g}" if number <= YEAR else f">{YEAR}"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _verdict(case: Case, measured: float, text: str) -> str:
    if case.target is None:
        return "none"
    return text.format(case.target) + ("" if measured <= case.target else " MISSED")


def false_alarms(case: Case, monitors: int, seed: int) -> None:
    """In a fair world every incident counts. A harmless change may open a ticket."""
    fired = alarms(case, monitors, seed).any(3)
    first, second = (year.any(1) for year in np.split(fired, 2, axis=1))
    volume = f"{case.world.selected:,}"
    if case in FAIR:
        verdict = _verdict(case, max(first[0].mean(), second[0].mean()), "{:.0%}")
        others = (f"{rule.mean():.0%}" for rule in second[2:])
        row(case.name, volume, verdict, chance(first[0]), chance(second[0]), *others)
    else:
        year = first if case.world.shock_weeks else second
        row(case.name, volume, _verdict(case, year[1].mean(), "{:.0%}"), *map(chance, year[1::-1]))


def delays(case: Case, monitors: int, seed: int) -> None:
    world = case.world
    rate = "ppv" if world.ppv != (1, 1) else "tpr" if world.missed != (1, 1) else "selection_rate"
    fired = alarms(case, monitors, seed, rate)[:, YEAR:, :, AFFECTED]
    weeks = np.where(fired.any(1), fired.argmax(1) + 1, YEAR + 1)
    verdict = _verdict(case, float(np.median(weeks[0])), "{}")
    nine_in_ten = _weeks(np.ceil(np.quantile(weeks[0], 0.9)))
    others = (_weeks(np.median(rule)) for rule in weeks[2:])
    row(
        case.name,
        world.selected,
        verdict,
        median_weeks(weeks[0]),
        nine_in_ten,
        median_weeks(weeks[1]),
        *others,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--monitors", type=int, default=1000, help="for each case")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument(
        "--cases", default="", help="a pattern for names and volumes, as in 'fair 25$'"
    )
    given = parser.parse_args()
    tables = (
        (FAIR, false_alarms, ("First year", "Second year", *RULES[2:])),
        (HARMLESS, false_alarms, ("A page", "Any drift or breach")),
        (DROPS, delays, ("Median weeks", "Nine in ten", "To a page", *RULES[2:])),
    )
    for cases, measure, headings in tables:
        row("Case", "Selected a week", "Target", *headings)
        for case in cases:
            if re.search(given.cases, f"{case.name} {case.world.selected}"):
                measure(case, given.monitors, given.seed)


if __name__ == "__main__":
    main()
