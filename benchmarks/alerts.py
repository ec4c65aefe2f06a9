"""False pages and weeks to detect, for calfair's own scan beside three fixed-window rules.

Each simulated monitor starts cold and runs for two years. Tuning used seeds below 1,000.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrik

from benchmarks.alert_worlds import AFFECTED, UNEQUAL, World, runs
from calfair.drift.evidence import RatePair
from calfair.drift.scan import WARM_UP_WEEKS, Rule, scan
from calfair.drift.watched import WATCHED
from calfair.drift.weeks import YEAR, Weekly, share
from calfair.drift.windows import Windows
from calfair.metrics.intervals import Z, wilson

SEED = 2027
RULES = ("calfair", "point, 12 weeks", "interval, 12 weeks", "interval, 26 weeks")
SHIFTED = 0.11
"""Of the demo's selected leads, the share still selected when their log-odds fall by 2."""
_BATCH = 50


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
    Case("daily runs", World(25, runs_a_week=7), 0.05),
    Case("50 unequal countries", World(250, sizes=UNEQUAL), 0.05),
    *(Case("common swings, own seasons", World(n, seasons=True), 0.05) for n in (50, 250)),
    *(Case("bunches of mean size 3", World(n, bunch=3), 0.05) for n in (50, 250)),
    *(Case("one-week shocks", World(n, shock_weeks=1), 0.1) for n in (50, 250, 2500)),
    *(Case("four-week shocks", World(n, shock_weeks=4), None) for n in (50, 250)),
    *(Case("one country steady at 0.9", World(n, ppv=(0.9, 0.9)), 0.12) for n in (50, 250)),
    Case("selection rates really differ", World(25, base_rates_differ=True), 0.05),
    Case("reference: rest", World(25), 0.05, reference=None),
    Case("band: 0.9", World(25), 0.05, band=0.9),
    Case("budget: 0.01", World(25), 0.01, budget=0.01),
    Case("budget: 0.2", World(25), 0.2, budget=0.2),
]
DROPS = [
    *(Case("PPV to 0.4", World(n, ppv=(1, 0.4)), t) for n, t in ((10, None), (50, 7), (250, 2))),
    *(Case("PPV to 0.6", World(n, ppv=(1, 0.6)), t) for n, t in ((50, 16), (250, 4))),
    Case("no longer selected", World(250, selection=(1, 0)), 1),
    Case("log-odds fall by 2", World(250, selection=(1, SHIFTED)), 1),
]


def alarms(case: Case, monitors: int, rates: list[str], first_week: int) -> np.ndarray:
    """Whether each rule fires: rules × runs × monitors × countries."""
    world, rng = case.world, np.random.default_rng([SEED, [*FAIR, *DROPS].index(case)])
    batches = []
    for _ in range(monitors // _BATCH):
        counts = world.counts(_BATCH, rng)
        fired = np.zeros((len(RULES), *counts["ppv"].shape[1:]), bool)
        for rate in rates:
            rule = Rule(WATCHED[rate], case.band, case.budget, 7 // world.runs_a_week)
            for run, weekly in enumerate(runs(counts[rate], world.runs_a_week)):
                if run + 1 >= first_week * world.runs_a_week:
                    fired[0, run] |= _scan(case, weekly, rule)
                    if rate == rates[0]:
                        fired[1:, run] = _fixed_windows(weekly, case.band)
        batches.append(fired)
    return np.concatenate(batches, axis=2)


def _scan(case: Case, weekly: Weekly, rule: Rule) -> np.ndarray:
    parts = np.array(case.world.sizes) / sum(case.world.sizes)
    found = scan(Windows.of(weekly, case.reference, parts > 0), rule, parts)
    return np.maximum(*found.margins(case.reference)) > 0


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


def false_pages(case: Case, monitors: int) -> None:
    fired = alarms(case, monitors, ["ppv", "selection_rate"], WARM_UP_WEEKS).any(3)
    first, second = (year.any(1) for year in np.split(fired, 2, axis=1))
    verdict = _verdict(case, max(first[0].mean(), second[0].mean()), "{:.0%}")
    others = (f"{rule.mean():.0%}" for rule in second[1:])
    row(
        case.name, f"{case.world.selected:,}", verdict, chance(first[0]), chance(second[0]), *others
    )


def delays(case: Case, monitors: int) -> None:
    rate = "ppv" if case.world.ppv != (1, 1) else "selection_rate"
    fired = alarms(case, monitors, [rate], YEAR + 1)[:, YEAR:, :, AFFECTED]
    weeks = np.where(fired.any(1), fired.argmax(1) + 1, YEAR + 1)
    verdict = _verdict(case, float(np.median(weeks[0])), "{}")
    nine_in_ten = _weeks(np.ceil(np.quantile(weeks[0], 0.9)))
    others = (_weeks(np.median(rule)) for rule in weeks[1:])
    row(case.name, case.world.selected, verdict, median_weeks(weeks[0]), nine_in_ten, *others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--monitors", type=int, default=1000, help="for each case")
    monitors = parser.parse_args().monitors
    row("Case", "Selected a week", "Target", "First year", "Second year", *RULES[1:])
    for case in FAIR:
        false_pages(case, monitors)
    row("Change", "Selected a week", "Target", "Median weeks", "Nine in ten", *RULES[1:])
    for case in DROPS:
        delays(case, monitors)


if __name__ == "__main__":
    main()
