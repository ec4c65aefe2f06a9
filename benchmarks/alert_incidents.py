"""Incidents from opening to end, through `judge`, and on real bookings with shuffled countries."""

import argparse
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from xgboost import XGBClassifier

from benchmarks.alerts import SEED, chance, median_weeks, row
from benchmarks.harness import DATA
from calfair.demo.leads import COUNTRIES
from calfair.metrics.bunches import bunch_sizes
from calfair.metrics.tally import tally
from tests.monitor.incidents.world import CYCLES, FIRST_DAY, Watcher, counts, moment, with_influence

_CHANGE = 70
"""The week by which even a long cycle has a fair year of mature leads."""
_MISSED = 0.036
"""The share of unselected leads that win, for a TPR of 0.65."""
_HOTEL_WEEKS = 60
"""Eight of warm-up, then a year."""


def incidents(
    seeds: int, first: int, last: int, reference="Germany", step=1, **world
) -> Iterator[list]:
    for seed in range(SEED, SEED + seeds):
        yield Watcher(counts(last, seed=seed, **world), reference=reference).through(
            first, last, step
        )


def _about(found: list, group: str) -> list:
    return [each for each in found if (each.group, each.metric) == (group, "ppv")]


def lifecycles(seeds: int) -> None:
    fair = incidents(seeds, 53, 104, "highest", selected=25)
    row("fair, reference: highest", 25, "any incident", chance(np.array([*map(bool, fair)])))
    for selected in (50, 250):
        moved = incidents(
            seeds, 53, 78, selected=selected, changes=[("ppv", "Germany", 52, 78, 0.4)]
        )
        once = [[each.key for each in found] == ["leads/drift/ppv/Germany"] for found in moved]
        row("the reference drops to 0.4", selected, "one drift, on it", chance(np.array(once)))
        _fixed(seeds, selected)
    _steady(seeds, 50, 0.5, "a drift page", lambda found: any(e.severity == "page" for e in found))
    _steady(seeds, 250, 0.78, "a second incident", lambda found: len(found) > 1)


def _fixed(seeds: int, selected: int) -> None:
    """A drop that lasts 26 weeks."""
    change = ("ppv", "Serbia", 52, 78, 0.4)
    found = [
        _about(each, "Serbia")
        for each in incidents(seeds, 53, 104, selected=selected, changes=[change])
    ]
    ends = [each[0].resolved_at or moment(200) for each in found if each]
    weeks = np.array([(end - moment(78)).days // 7 for end in ends])
    paged = np.array([bool(each) and each[0].kind == "drift" for each in found])
    name = "0.4 for 26 weeks, then fixed"
    row(name, selected, "opens as a drift", chance(paged))
    row(name, selected, "resolves before the fix", chance(weeks <= 0))
    row(name, selected, "median weeks to resolve", median_weeks(weeks))


def _steady(seeds: int, selected: int, ratio: float, measure: str, happened) -> None:
    found = incidents(seeds, 8, 60, selected=selected, changes=[("ppv", "Serbia", 0, 60, ratio)])
    result = chance(np.array([happened(_about(each, "Serbia")) for each in found]))
    row(f"steady at {ratio} for a year", selected, measure, result)


def _first(
    seeds: int, first: int, last: int, wanted, lag: int = 0, **world
) -> tuple[np.ndarray, list]:
    """For each seed, the weeks from `_CHANGE` to the first incident that is `wanted`; and those."""
    weeks, found = np.full(seeds, 99), []
    for number in range(seeds):
        watcher = Watcher(counts(last, seed=SEED + number, missed=_MISSED, **world), lag=lag)
        for week in range(first, last + 1):
            if some := [each for each in watcher.run(week).incidents if wanted(each)]:
                weeks[number] = week - _CHANGE
                found.append(some[0])
                break
    return weeks, found


def _is_page(incident) -> bool:
    return (incident.group, incident.metric, incident.severity) == ("Serbia", "ppv", "page")


def _holds(found: list, truth: float) -> str:
    return chance(np.array([each.ratio_low <= truth <= each.ratio_high for each in found]))


def sooner(seeds: int) -> None:
    """In calendar weeks, so with the wait for outcomes."""
    worlds = {"all its leads": ("ppv", "missed"), "only the selected": ("ppv",)}
    for (whose, rates), cycle, selected in product(worlds.items(), CYCLES, (250, 50)):
        world = {"selected": selected, "cycle": cycle, "lag": CYCLES[cycle][1]}
        first = _CHANGE + (1 if cycle == "short" else 4)
        drop = [(rate, "Serbia", _CHANGE, 999, 0.4) for rate in rates]
        weeks, found = _first(seeds, first, _CHANGE + 30, _is_page, changes=drop, **world)
        name = f"wins to 0.4 in {whose}, {cycle} cycle"
        row(name, selected, "median weeks to page", median_weeks(weeks))
        row(name, selected, "interval holds the truth", _holds(found, 0.4))
        errors = np.array([abs((each.since - moment(_CHANGE)).days) for each in found])
        row(name, selected, "start is within two weeks", chance(errors <= 14))


def _shocks(seed: int) -> list[tuple]:
    """A first year in which each country's log-odds move anew every four weeks."""
    rng, usual = np.random.default_rng([seed, 1]), {"selection": 0.1, "ppv": 0.6}
    return [
        (what, country, week, week + 4, expit(logit(rate) + rng.normal(0, 0.25)) / rate)
        for (what, rate), country, week in product(usual.items(), COUNTRIES, range(0, 52, 4))
    ]


def campaigns(seeds: int) -> None:
    """Unlike in `benchmarks.alerts`, tickets here resolve, escalate and page for lasting."""
    for selected in (50, 250):
        paged = []
        for seed in range(SEED, SEED + seeds):
            world = {"selected": selected, "missed": _MISSED, "cycle": "short"}
            table = counts(52, seed=seed, changes=_shocks(seed), **world)
            paged.append(any(e.severity == "page" for e in Watcher(table, lag=28).through(8, 52)))
        row("four-week shocks, short cycle", selected, "a page", chance(np.array(paged)))


def tickets(seeds: int) -> None:
    """A halved selection rate could be a campaign, until it has lasted."""

    def halved(weeks: int, wanted) -> np.ndarray:
        change = [("selection", "Serbia", _CHANGE, _CHANGE + weeks, 0.5)]

        def is_it(each) -> bool:
            return (each.group, each.metric) == ("Serbia", "selection_rate") and wanted(each)

        return _first(seeds, _CHANGE + 1, _CHANGE + 26, is_it, changes=change)[0]

    for name, weeks in (("selection halves for good", 999), ("selection halves for 4 weeks", 4)):
        opened, paged = halved(weeks, bool), halved(weeks, lambda each: each.severity == "page")
        row(name, 250, "an incident", chance(opened < 99))
        row(name, 250, "a page", chance(paged < 99))
        if weeks > 4:
            row(name, 250, "median weeks to an incident", median_weeks(opened))
            row(name, 250, "median weeks to page", median_weeks(paged))
        else:
            ended = halved(weeks, lambda each: each.state == "resolved")[opened < 99]
            row(name, 250, "median weeks from its end to resolve", median_weeks(ended - weeks))


def slower(seeds: int) -> None:
    world = {"cycle": "short", "missed": _MISSED, "changes": [("delay", "Serbia", 0, 999, 3)]}
    for selected in (50, 250):
        tables = (counts(52, seed=SEED + n, selected=selected, **world) for n in range(seeds))
        found = [_about(Watcher(table, lag=28).run(52).incidents, "Serbia") for table in tables]
        called = np.array([each[0].qualifier == "slower" for each in found if each])
        measure = f"called slower, of {len(called)} with an incident"
        row("always three times slower", selected, measure, chance(called))


def daily(seeds: int) -> None:
    world = {"selected": 50, "cycle": "short", "missed": _MISSED}
    tables = (counts(52, seed=SEED + number, **world) for number in range(seeds))
    found = [bool(Watcher(table, lag=28).through(8, 52, 1 / 7)) for table in tables]
    row("fair first year, daily runs, short cycle", 50, "any incident", chance(np.array(found)))


def relapses(seeds: int) -> None:
    """A fault that paged and was fixed comes back, beside the same fault with a clean past."""
    for what, metric, lasts in (("selection", "selection_rate", 3), ("ppv", "ppv", 8)):
        fault, earlier = (what, "Serbia", _CHANGE, 999, 0.3), (what, "Serbia", 40, 40 + lasts, 0.3)
        for name, changes in (("first", [fault]), ("second", [earlier, fault])):

            def is_new(each, metric=metric) -> bool:
                is_it = (each.group, each.metric, each.state) == ("Serbia", metric, "open")
                return is_it and each.opened_at > moment(_CHANGE)

            first = 41 if earlier in changes else _CHANGE + 1
            weeks, _ = _first(seeds, first, _CHANGE + 30, is_new, selected=100, changes=changes)
            row(f"{metric} to 0.3, a {name} time", 100, "median weeks", median_weeks(weeks))


def everyone(seeds: int) -> None:
    for cycle, selected in product((None, *CYCLES), (250, 50)):
        world = {"selected": selected, "cycle": cycle, "lag": CYCLES[cycle][1] if cycle else 0}
        drop = [("ppv", None, _CHANGE, 999, 1 / 3)]
        weeks, _ = _first(
            seeds,
            _CHANGE + 1,
            _CHANGE + 20,
            lambda each: each.kind == "performance",
            changes=drop,
            **world,
        )
        name = "everyone's PPV to a third" + (f", {cycle} cycle" if cycle else "")
        row(name, selected, "median weeks to the ticket", median_weeks(weeks))
    slide = [("ppv", None, _CHANGE + week, 999, 3 ** (-1 / 45)) for week in range(45)]
    for selected in (50, 250):
        tables = (
            counts(125, seed=SEED + n, selected=selected, changes=slide) for n in range(seeds)
        )
        found = (Watcher(table).run(_CHANGE + 52).incidents for table in tables)
        told = np.array([any(each.kind == "performance" for each in some) for some in found])
        row(
            "everyone's PPV slides to a third in 45 weeks",
            selected,
            "a ticket in a year",
            chance(told),
        )


def harms(seeds: int) -> None:
    def noticed(found: list) -> bool:
        return any((each.group, each.metric) == ("Serbia", "selection_rate") for each in found)

    worlds = {"missed": _MISSED, "changes": [("selection", "Serbia", 0, 999, 0.3)]}
    for selected in (50, 250):
        found = [*map(noticed, incidents(seeds, 26, 26, selected=selected, **worlds))]
        row(
            "selection at 0.3 from the start",
            selected,
            "a ticket at week 26",
            chance(np.array(found)),
        )
    slide = [
        ("selection", "Serbia", week, week + 1, 1 - 0.4 * (week - 51) / 104)
        for week in range(52, 156)
    ]
    found = [*map(noticed, incidents(seeds, 52, 156, step=13, missed=_MISSED, changes=slide))]
    row(
        "selection slides to 0.6 in two years",
        250,
        "noticed, in quarterly runs",
        chance(np.array(found)),
    )
    small = sorted(COUNTRIES, key=COUNTRIES.get)[:4]
    drops = [("ppv", name, 52, 999, 0.4) for name in small]
    for selected, last in ((50, 64), (250, 58)):
        named = incidents(seeds, 53, last, selected=selected, changes=drops)
        wrong = [any(each.group not in (*small, None) for each in found) for found in named]
        row(
            "four small countries fall to 0.4",
            selected,
            "another is named",
            chance(np.array(wrong)),
        )


def influence(seeds: int) -> None:
    for factor, severity in ((0.5, "page"), (0.7, "ticket")):
        weeks, stated = np.full(seeds, 99), []
        for number in range(seeds):
            watcher = with_influence(factor, seed=SEED + number, selected=50)
            for week in range(31, 44):
                found = [e for e in watcher.run(week).incidents if e.metric == "influence"]
                if found and (found[0].group, found[0].severity) == ("Serbia", severity):
                    weeks[number] = week - 30
                    stated.append(found[0].ratio)
                    break
        name = f"influence falls to {factor}"
        row(name, 50, f"median weeks to a {severity}", median_weeks(weeks))
        row(name, 50, "stated ratios", f"{min(stated):.2f} to {max(stated):.2f}")


def intervals(seeds: int) -> None:
    for selected, ratio in product((50, 250), (0.4, 0.6, 0.75)):
        drop = [("ppv", "Serbia", _CHANGE, 999, ratio)]
        _, found = _first(
            seeds,
            _CHANGE + 1,
            _CHANGE + 30,
            lambda each: (each.group, each.metric) == ("Serbia", "ppv"),
            selected=selected,
            changes=drop,
        )
        row(
            f"PPV to {ratio}",
            selected,
            f"interval holds the truth, in {len(found)}",
            _holds(found, ratio),
        )


def _bookings() -> pd.DataFrame:
    """From 2016, scored by a model of the earlier bookings that does not see the country."""
    table = pd.read_csv(DATA / "hotel-bookings.csv.gz").fillna({"country": "(missing)"})
    day = (pd.to_datetime(table["booked_at"]) - pd.Timestamp("2016-01-04")).dt.days
    unseen = ["booking_id", "booked_at", "country", "is_canceled", "outcome_at"]
    features = pd.get_dummies(table.drop(columns=unseen))
    model = XGBClassifier(n_estimators=100, n_jobs=1)
    model.fit(features[day < 0], table["is_canceled"][day < 0])
    score = model.predict_proba(features)[:, 1]
    rows = {"day": FIRST_DAY + day, "group": table["country"], "model": "", "score": score}
    rows |= {"label": table["is_canceled"], "selected": score >= 0.5}
    return pd.DataFrame(rows)[day.between(0, 7 * _HOTEL_WEEKS - 1)].reset_index(drop=True)


def _pages(rows: pd.DataFrame) -> bool:
    bunch = bunch_sizes(rows["day"].to_numpy(), rows["group"], rows["score"].to_numpy())
    table = tally(rows.assign(bunch=bunch), by=("day", "group", "model"))
    watcher = Watcher(table, reference=None)
    # A fall for everyone is not shuffled away, and so is not false.
    runs = (watcher.run(week).incidents for week in range(8, _HOTEL_WEEKS + 1))
    return any(each.group for found in runs for each in found)


def shuffled_hotel(seeds: int) -> None:
    rows = _bookings()
    units = {"row": np.arange(len(rows)), "bunch": rows.groupby(["day", "group", "score"]).ngroup()}
    row("Countries shuffled by", "Target", "An incident in a year")
    for (name, unit), target in zip(units.items(), ("8%", "15%"), strict=True):
        countries = rows["group"].groupby(unit).first().to_numpy()
        shuffles = (np.random.default_rng([SEED, n]).permutation(countries) for n in range(seeds))
        paged = [_pages(rows.assign(group=shuffled[unit])) for shuffled in shuffles]
        row(name, target, chance(np.array(paged)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200, help="for each case")
    every = [sooner, everyone, harms, influence, intervals, lifecycles, relapses]
    every += [campaigns, tickets, slower, daily, shuffled_hotel]
    parts = {each.__name__: each for each in every}
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    row("Case", "Selected a week", "Measure", "Result")
    for name in given.parts:
        parts[name](given.seeds)
