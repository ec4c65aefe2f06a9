"""False `data` incidents in healthy years, and the runs it takes to notice each fault.

It runs the monitor's own health check and scan on generated counts, weekly, from a cold start.
Half of the monitors have an `outcome_time`. Tuning used seeds below 3,000.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.alerts import chance, row
from benchmarks.health_worlds import (
    AFFECTED,
    GROUPS,
    MATURITY,
    MONDAY,
    SHARES,
    WON,
    Business,
    World,
)
from calfair.drift.scan import Rule, scan
from calfair.drift.watched import PPV
from calfair.drift.weeks import YEAR, Weekly
from calfair.drift.windows import Windows
from calfair.memory.health import HealthMemory
from calfair.monitor.health.check import check_health
from calfair.monitor.health.records import Hold, Subject, Terms
from calfair.monitor.health.volume import stale_after
from calfair.monitor.ingest.rewrites import exceeds

SEED = 3001
VOLUMES = (11, 100, 1000, 100_000)
_LIFE = World(0, calendar=True, seasons=True, growth=2)
HEALTHY = {
    "steady": World(0),
    "weekends, holidays, seasons, doubling": _LIFE,
    "the same, but halving": replace(_LIFE, growth=0.5),
    "doubling, one country's wins monthly": replace(_LIFE, monthly=(AFFECTED,)),
    "doubling, all wins monthly": replace(_LIFE, monthly=tuple(GROUPS)),
}
FAULTS = {
    "all wins stop": World(0, change="recording", everyone=True),
    "one country's wins stop": World(0, change="recording"),
    "one country is absent": World(0, change="leads"),
    "volume falls to 1%": World(0, change="leads", factor=0.01, everyone=True),
}
HARMS = {f"PPV to {to}": World(0, change="wins", factor=to) for to in (0.4, 0.1)}
_FIRST_UPLOADS = 9
"""Weeks in which a monthly rhythm has not been seen yet."""
_CHANGE_WEEK, _FOLLOWED_WEEKS = 26, 26


def runs(business: Business, weeks: range) -> Iterator[tuple[int, set[Subject], list[Hold]]]:
    """Each weekly run's day, faults and holds."""
    memory, terms = HealthMemory(), Terms(matures_after=MATURITY)
    for run in (7 * week for week in weeks):
        health = check_health(business.daily(run), terms, memory)
        memory, days = health.memory, np.flatnonzero(business.n[:run].any(1))
        stale = len(days) and run - days[-1] > stale_after(days, business.n[days].sum(1))
        yield run, {Subject("stale")} if stale else set(health.faults), health.holds


def pages(business: Business, run: int, holds: list[Hold]) -> bool:
    """Whether the scan finds a PPV drift or breach among the mature leads that are not held."""
    day, group = np.indices((run, len(GROUPS)))
    judged = np.ones(day.shape, bool)
    for hold in holds:
        inside = (MONDAY + day >= hold.first_day) & (MONDAY + day <= (hold.last_day or np.inf))
        judged &= ~(inside & (hold.group is None or group == GROUPS.index(hold.group)))
    selected = business.selected[:run][judged]
    columns = [business.known(run)[0][judged], selected, selected]
    weekly = Weekly.from_days(run - MATURITY - 1 - day[judged], group[judged], len(GROUPS), columns)
    windows = Windows.of(weekly, 0, np.ones(len(GROUPS), bool))
    parts = business.n[:run].sum(0) / business.n[:run].sum()
    return bool(np.max(scan(windows, Rule(PPV, 0.8, 0.05), parts).margins(0)) > 0)


def businesses(world: World, volume: int, monitors: int, seed: int) -> Iterator[Business]:
    for number in range(monitors):
        rng = np.random.default_rng([seed, volume, number])
        start = 7 * _CHANGE_WEEK + int(rng.integers(7))
        own = replace(world, leads_a_week=volume, dated=number % 2 == 0, start=start)
        yield Business(own, 7 * (YEAR + _FIRST_UPLOADS), rng)


def has_false_incident(business: Business) -> bool:
    skipped = _FIRST_UPLOADS if business.world.monthly else 0
    year = runs(business, range(1, skipped + YEAR + 1))
    return any(faults for run, faults, _ in year if run > 7 * skipped)


def after_change(business: Business) -> Iterator[tuple[int, int, set[Subject], list[Hold]]]:
    """Each run after the change, numbered from 1."""
    for run, faults, holds in runs(business, range(1, _CHANGE_WEEK + _FOLLOWED_WEEKS + 1)):
        if run > business.world.start:
            yield run // 7 - _CHANGE_WEEK, run, faults, holds


def notice(business: Business) -> tuple[float, bool]:
    """The run that raises a data incident, and whether fairness paged before it."""
    paged = False
    for number, run, faults, holds in after_change(business):
        if faults:
            return number, paged
        paged = paged or pages(business, run, holds)
    return np.inf, paged


def harm(business: Business) -> tuple[float, float, bool]:
    """The run that pages without and with the check, and whether a data incident came first."""
    plain, mistaken = np.inf, False
    for number, run, faults, holds in after_change(business):
        found = number > MATURITY // 7 and pages(business, run, [])
        plain, mistaken = min(plain, number) if found else plain, mistaken or bool(faults)
        if pages(business, run, holds) if holds else found:
            return plain, number, mistaken
    return plain, np.inf, mistaken


def trickle_is_refused(volume: int, rng: np.random.Generator) -> bool:
    """Whether a year of corrections is ever taken for a rewrite, all in the last week's leads.

    Each week 1% of them change group, 1% time, 1% come again under another id, and 2% of their
    wins are taken back. They are set against the three weeks that are stored around them.
    """
    shares = np.array([1, *SHARES])
    for held, rate in ((1, 0.01), (1, 0.01), (1, 0.01), (WON, 0.02)):
        at_risk = rng.poisson(volume * held * shares, (YEAR + 2, len(shares)))
        around = at_risk[2:] + at_risk[1:-1] + at_risk[:-2]
        if exceeds(rng.binomial(at_risk[2:], rate), around, 0.02).any():
            return True
    return False


def _median_and_most(numbers: np.ndarray) -> str:
    ends = np.quantile(numbers, [0.5, 0.9], method="higher")
    return " / ".join(f"{end:g}" if end < np.inf else f">{_FOLLOWED_WEEKS}" for end in ends)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--monitors", type=int, default=40, help="for each healthy case and volume")
    parser.add_argument("--seed", type=int, default=SEED)
    options = parser.parse_args()
    monitors, few, seed = options.monitors, options.monitors // 3, options.seed

    row("Healthy years with a data incident", *VOLUMES, "All")
    for name, world in HEALTHY.items():
        cases = (businesses(world, volume, monitors, seed) for volume in VOLUMES)
        false = np.array([[*map(has_false_incident, case)] for case in cases])
        row(name, *(f"{each.sum()} of {monitors}" for each in false), chance(false.ravel()))
    rng = np.random.default_rng(seed)
    false = np.array([[trickle_is_refused(n, rng) for _ in range(monitors)] for n in VOLUMES])
    sums = (f"{each.sum()} of {monitors}" for each in false)
    row("a trickle of corrections and merges", *sums, chance(false.ravel()))
    row("Runs to notice, median / nine in ten", *VOLUMES, "Paged first")
    for name, world in FAULTS.items():
        found = np.array([[*map(notice, businesses(world, n, few, seed))] for n in VOLUMES])
        row(name, *map(_median_and_most, found[..., 0]), chance(found[..., 1].ravel()))
    row("Harm", "Leads a week", "Runs to page, unchecked", "Checked", "Data incident first")
    for name, world in HARMS.items():
        for volume in (250, 1250):
            plain, checked, mistaken = np.transpose(
                [*map(harm, businesses(world, volume, monitors, seed))]
            )
            row(name, volume, *map(_median_and_most, (plain, checked)), chance(mistaken))


if __name__ == "__main__":
    main()
