"""One view's count table, as the weekly arrays that the sequential test reads."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calfair.drift.watched import WatchedRate
from calfair.drift.weeks import YEAR, Floats, Weekly, by_week
from calfair.memory.drift import Episode
from calfair.schema import COUNTS


class View:
    def __init__(self, name: str | None, counts: pd.DataFrame) -> None:
        """`name` is None for the main view."""
        self.name = name
        self.counts = counts if len(counts) else pd.DataFrame({"day": [], "group": [], "model": []})
        self.codes, groups = pd.factorize(self.counts["group"], sort=True)
        self.groups: list[str] = groups.tolist()
        self.days = self.counts["day"].to_numpy(np.int64)
        # One array, since pandas takes longer to hand out a column than a test takes to use it.
        sums = self.counts.select_dtypes("number")
        self._columns = dict(zip(sums.columns.tolist(), sums.to_numpy(float).T, strict=True))

    def __getitem__(self, column: str) -> Floats:
        COUNTS.check([column])
        return self._columns[column] if column in self._columns else np.zeros(len(self.days))

    def total(self, columns: tuple[str, ...]) -> Floats:
        return np.sum([self[column] for column in columns], axis=0)

    def weekly(self, rate: WatchedRate, last_day: int) -> Weekly:
        columns = [self.total(names) for names in (rate.hits, rate.trials, rate.bunched)]
        if rate.shares_bunching:
            _, trials, bunched = columns
            columns[2] = np.maximum(bunched, trials * bunched.sum() / max(trials.sum(), 1))
        return Weekly.from_days(last_day - self.days, self.codes, len(self.groups), columns)

    def weekly_leads(self, last_day: int) -> Floats:
        return by_week(last_day - self.days, self.codes, len(self.groups), [self["n"]])[0]

    def leads(self, last_day: int) -> Floats:
        """Each group's leads in the last year."""
        return self.sums(self["n"] * ((self.days > last_day - 7 * YEAR) & (self.days <= last_day)))

    def sums(self, values: NDArray) -> Floats:
        """Each group's sum of one value a row."""
        return np.bincount(self.codes, values, len(self.groups)).astype(float)

    def within(self, episodes: list[Episode]) -> NDArray[np.bool_]:
        """Which rows belong to one of these."""
        inside = np.zeros(len(self.days), bool)
        for each in episodes:
            days = (self.days >= each.first_day) & (self.days <= each.last_day)
            inside |= days & (self.counts["group"] == each.group).to_numpy()
        return inside

    def last_release(self, until: int) -> int | None:
        """The last day of leads from another model version than the newest one by `until`."""
        rows = np.flatnonzero((self.days <= until) & (self["n"] > 0))
        days, models = self.days[rows], self.counts["model"].to_numpy()[rows]
        others = days[models != models[days.argmax()]] if len(rows) else days
        return int(others.max()) if len(others) else None

    def weeks_until(self, last_day: int) -> float:
        return (last_day + 1 - self.days.min(initial=last_day + 1)) / 7

    def label(self, group: str) -> str:
        return group if self.name is None else f"{group} (by {self.name})"
