"""How often a page names its true cause, and a wrong one: python -m benchmarks.causes [PAGES]

Six countries are fair for a year, then Serbia changes. The monitor's own test runs weekly, and
the first page about Serbia is diagnosed as a monitor would. All data is generated.
"""

import sys
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from calfair.demo.leads import COUNTRIES
from calfair.diagnosis.diagnose import diagnose
from calfair.diagnosis.gap import Gap, Trials
from calfair.diagnosis.leads import RATES, hits_and_trials, sides
from calfair.diagnosis.releases import Release
from calfair.drift.evidence import RatePair
from calfair.dtypes import TEXT
from calfair.metrics.labels import instant
from calfair.metrics.tally import tally
from calfair.monitor.incidents.causes import days_for_enough, is_due
from calfair.results.incidents import Incident
from tests.monitor.incidents.world import FIRST_DAY, Watcher, moment

FAIR, WEEKS, SEED = 52, 104, 4
CHANNELS = [0.3, 0.2, 0.15, 0.1, 0.1, 0.05, 0.05, 0.05]
FEATURES = frozenset({"visits", "logins", "age"})
Random = np.random.Generator


def _leads(rng: Random, weekly: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Leads with a channel and five idle columns, and which are Serbia's after the change."""
    n, shares = weekly * WEEKS, np.array(list(COUNTRIES.values())) / sum(COUNTRIES.values())

    def draw(chances: np.ndarray, names: list[str]) -> pd.Categorical:
        return pd.Categorical.from_codes(rng.choice(len(names), n, p=chances), names)

    leads = pd.DataFrame({"day": FIRST_DAY + np.sort(rng.integers(7 * WEEKS, size=n))})
    leads["group"] = draw(shares, list(COUNTRIES))
    leads["channel"] = draw(np.array(CHANNELS), ["paid", *"bcdefgh"])
    for size in (3, 4, 5, 8, 12):
        zipf = 1 / np.arange(1, size + 1)
        leads[f"idle{size}"] = draw(zipf / zipf.sum(), [f"v{each}" for each in range(size)])
    return leads, ((leads.group == "Serbia") & (leads.day >= FIRST_DAY + 7 * FAIR)).to_numpy()


def falling(rng: Random, selected: int, paid: float, rest: float) -> pd.DataFrame:
    leads, changed = _leads(rng, selected)
    chance = 0.6 * np.where(changed, np.where(leads.channel == "paid", paid, rest), 1)
    return leads.assign(raw=0.6, selected=1, label=rng.random(len(leads)) < chance)


def scored(rng: Random, fault: str) -> pd.DataFrame:
    """About 50 of 1,000 leads a week are selected by a model of two of three features."""
    leads, changed = _leads(rng, 1000)
    visits, logins, age = rng.lognormal(1, 1, (3, len(leads)))
    true = -7.4 + 1.6 * np.log(visits) + 1.2 * np.log(logins)
    visits = visits * np.where(changed, {"blank": np.nan, "unit": 10}.get(fault, 1), 1)
    margin = -7.4 + 1.6 * np.log(np.nan_to_num(visits, nan=1)) + 1.2 * np.log(logins)
    raw = expit(margin - 2.0 * changed * (fault == "model"))
    won = rng.random(len(leads)) < expit(true) * np.where(changed & (fault == "even"), 0.3, 1)
    return leads.assign(
        visits=visits, logins=logins, age=age, raw=raw, selected=raw > 0.22, label=won
    )


def first_week(leads: pd.DataFrame) -> int:
    """Skip the runs before Serbia is even near a finding, which would be most of the cost.

    Near is 2.5 standard errors beyond a ratio of 0.9 to Germany, in any rate and window.
    """
    ends = np.arange(FAIR + 1, WEEKS + 1)
    starts, week = ends[:, None] - np.arange(1, 53), (leads.day.to_numpy() - FIRST_DAY) // 7
    near = np.zeros(len(ends), bool)
    for metric in RATES:
        hit, tried = hits_and_trials(metric, leads.selected.to_numpy(), leads.label.to_numpy())
        figures = []
        for group in "Serbia", "Germany":
            own = (leads.group == group).to_numpy()
            sums = (np.r_[0, np.bincount(week, own & x, WEEKS).cumsum()] for x in (hit, tried))
            hits, trials = (each[ends, None] - each[starts] for each in sums)
            figures += [hits / np.maximum(trials, 1), trials]
        rates = RatePair(*figures)
        near |= ((rates.z(0.9) < -2.5) | (rates.z(1 / 0.9) > 2.5)).any(axis=1)
    return int(ends[near.argmax()]) if near.any() else WEEKS + 1


def first_page(leads: pd.DataFrame, release: Release) -> Incident | None:
    """Serbia's first page, diagnosed when a monitor would have done so since it was a ticket."""
    counts = tally(leads[["day", "group", "selected", "label"]], by=["day", "group"])
    watcher = Watcher(counts.astype({"group": TEXT}).assign(model=""))
    known: dict[str, Incident] = {}
    for week in range(first_week(leads), WEEKS + 1):
        for each in watcher.run(week).incidents:
            if (each.kind, each.group, each.state) != ("drift", "Serbia", "open"):
                continue
            before = known.get(each.key)
            found = {"causes": before.causes, "diagnosis": before.diagnosis} if before else {}
            if is_due(each.model_copy(update=found), before, moment(week)):
                gap = gap_of(leads, each, week)
                is_within = gap.time.min() < instant(release.at) < gap.time.max()
                causes, diagnosis = diagnose(gap, [release] if is_within else [])
                dated = diagnosis.model_copy(update={"at": moment(week)})
                found = {"causes": causes, "diagnosis": dated}
            known[each.key] = each.model_copy(update=found)
            if each.severity == "page":
                return known[each.key]
    return None


def gap_of(leads: pd.DataFrame, page: Incident, week: int) -> Gap:
    assert page.metric and page.since
    leads = leads[leads.day < FIRST_DAY + 7 * week]
    own, since = leads[leads.group == "Serbia"], instant(page.since).astype("datetime64[D]")
    age = own.day.to_numpy() - since.astype(int)
    hits = (own.selected * (own.label if page.metric == "tpr" else 1)).to_numpy(float)
    span = -days_for_enough(-1 - age, hits), days_for_enough(age, hits)
    leads = leads[(leads.day - since.astype(int)).between(*span, inclusive="left")]
    time = leads.day.to_numpy().astype("datetime64[D]") + np.timedelta64(43_200_000_000, "us")
    hit, tried = hits_and_trials(page.metric, leads.selected.to_numpy(), leads.label.to_numpy())
    columns = dict(leads.drop(columns=["day", "group", "raw", "selected", "label"]).items())
    return Gap(
        page.metric,
        "Serbia",
        "the others",
        True,
        *sides(page, leads.group),
        recent=time >= instant(page.since),
        time=time,
        score=leads.raw.to_numpy(),
        trials=Trials(tried * 1.0, hit * 1.0, np.ones(len(leads))),
        columns=columns,
        features=FEATURES & set(columns),
    )


def measure(
    title: str, world: Callable[[Random], pd.DataFrame], truth: tuple, released: int, pages: int
) -> None:
    """A model ships in week `released`, whether or not it is to blame."""
    seen: Counter[str] = Counter()
    while seen["pages"] < pages:
        leads = world(np.random.default_rng([SEED, seen["monitors"]]))
        seen["monitors"] += 1
        if page := first_page(leads, Release(moment(released), "model", "new")):
            named = [(each.kind, each.column, each.value) for each in page.causes]
            seen.update(
                pages=1,
                first=named[:1] == [truth],
                wrong=any(each != truth for each in named),
                even=bool(page.diagnosis and "is even" in page.diagnosis.summary),
            )
    shares = (f"{name} {seen[name]:4}" for name in ("first", "wrong", "even"))
    print(f"{title:<32} {pages} pages in {seen['monitors']:4}  {'  '.join(shares)}", flush=True)


def main(pages: int = 100) -> None:
    for size in (50, 250):
        segment = partial(falling, selected=size, paid=0.2, rest=1)
        measure(f"one channel × 0.2, S = {size}", segment, ("rate", "channel", "paid"), 30, pages)
        even = partial(falling, selected=size, paid=0.4, rest=0.4)
        measure(f"everything × 0.4, S = {size}", even, (), 30, pages)
    for title, fault, truth, released in (
        ("a feature turns blank", "blank", ("feature", "visits", "blank"), 30),
        ("a feature changes unit", "unit", ("feature", "visits", "values"), 30),
        ("a new model ships", "model", ("release", "model", "new"), FAIR),
        ("everything × 0.3, with features", "even", (), 30),
    ):
        measure(title, partial(scored, fault=fault), truth, released, pages)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
