"""Incidents from opening to end, through `judge`, and on real bookings with shuffled countries."""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from benchmarks.alerts import SEED, chance, median_weeks, row
from benchmarks.harness import DATA
from calfair.metrics.bunches import bunch_sizes
from calfair.metrics.tally import tally
from tests.monitor.incidents.world import FIRST_DAY, Watcher, counts, moment

_HOTEL_WEEKS = 60
"""Eight of warm-up, then a year."""


def incidents(seeds: int, first: int, last: int, reference="Germany", **world) -> Iterator[list]:
    for seed in range(SEED, SEED + seeds):
        yield Watcher(counts(last, seed=seed, **world), reference=reference).through(first, last)


def _about(found: list, group: str) -> list:
    return [each for each in found if (each.group, each.metric) == (group, "ppv")]


def lifecycles(seeds: int) -> None:
    row("Case", "Selected a week", "Measure", "Result")
    fair = incidents(seeds, 53, 104, "highest", selected=25)
    row("fair, reference: highest", 25, "any incident", chance(np.array([*map(bool, fair)])))
    for selected in (50, 250):
        moved = incidents(
            seeds, 53, 78, selected=selected, changes=[("ppv", "Germany", 52, 78, 0.4)]
        )
        once = [[each.key for each in found] == ["leads/drift/ppv/Germany"] for found in moved]
        row("the reference drops to 0.4", selected, "one drift, on it", chance(np.array(once)))
        _fixed(seeds, selected)
    _steady(seeds, 50, 0.5, "a drift page", lambda found: any(e.kind == "drift" for e in found))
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
    return any(watcher.run(week).incidents for week in range(8, _HOTEL_WEEKS + 1))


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
    seeds = parser.parse_args().seeds
    lifecycles(seeds)
    shuffled_hotel(seeds)
