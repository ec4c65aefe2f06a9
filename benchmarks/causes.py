"""How often a page names its true cause, and a wrong one: python -m benchmarks.causes [MONITORS]

Six countries are fair for a year, then Serbia changes. The monitor's own test runs weekly, and
the first page about Serbia is diagnosed over the leads that it announces. All data is generated.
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
from calfair.diagnosis.leads import hits_and_trials, sides
from calfair.diagnosis.releases import Release
from calfair.metrics.labels import instant
from calfair.metrics.tally import tally
from calfair.results.incidents import Incident
from tests.monitor.incidents.world import FIRST_DAY, Watcher, moment

FAIR, WEEKS, SEED = 52, 104, 2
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


def first_page(leads: pd.DataFrame) -> tuple[Incident, int] | None:
    counts = tally(leads[["day", "group", "selected", "label"]], by=["day", "group"])
    watcher = Watcher(counts.astype({"group": "str"}).assign(model=""))
    for week in range(FAIR + 1, WEEKS + 1):
        for each in watcher.run(week).incidents:
            if (each.kind, each.group) == ("drift", "Serbia"):
                return each, week
    return None


def gap_of(leads: pd.DataFrame, page: Incident, week: int) -> Gap:
    assert page.metric and page.since
    leads = leads[leads.day < FIRST_DAY + 7 * week]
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
    title: str, world: Callable[[Random], pd.DataFrame], truth: tuple, released: int, monitors: int
) -> None:
    """A model ships in week `released`, whether or not it is to blame."""
    seen: Counter[str] = Counter()
    for seed in range(monitors):
        leads = world(np.random.default_rng([SEED, seed]))
        if page := first_page(leads):
            release = Release(moment(released), "model", "new")
            causes, diagnosis = diagnose(gap_of(leads, *page), [release])
            named = [(each.kind, each.column, each.value) for each in causes]
            seen.update(
                pages=1,
                first=named[:1] == [truth],
                wrong=any(each != truth for each in named),
                even="is even" in diagnosis.summary,
            )
    shares = (f"{name} {seen[name]:4}" for name in ("first", "wrong", "even"))
    print(f"{title:<32} {seen['pages']:4} pages  {'  '.join(shares)}", flush=True)


def main(monitors: int = 200) -> None:
    for size in (50, 250):
        segment = partial(falling, selected=size, paid=0.2, rest=1)
        measure(
            f"one channel × 0.2, S = {size}", segment, ("rate", "channel", "paid"), 30, monitors
        )
        even = partial(falling, selected=size, paid=0.4, rest=0.4)
        measure(f"everything × 0.4, S = {size}", even, (), 30, monitors)
    for title, fault, truth, released in (
        ("a feature turns blank", "blank", ("feature", "visits", "blank"), 30),
        ("a feature changes unit", "unit", ("feature", "visits", "values"), 30),
        ("a new model ships", "model", ("release", "model", "new"), FAIR),
        ("everything × 0.3, with features", "even", (), 30),
    ):
        measure(title, partial(scored, fault=fault), truth, released, monitors // 2)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
