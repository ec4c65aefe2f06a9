"""One view's count table, as the weekly arrays that the sequential test reads."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calfair.drift.watched import WatchedRate
from calfair.drift.weeks import YEAR, Floats, Weekly, by_week
from calfair.memory.drift import Episode
from calfair.metrics.count_table import coded
from calfair.schema import COUNTS


class View:
    def __init__(self, name: str | None, counts: pd.DataFrame) -> None:
        """`name` is None for the main view."""
        self.name = name
        self.counts = counts if len(counts) else pd.DataFrame({"day": [], "group": [], "model": []})
        self.codes, groups = coded(self.counts["group"])
        self.groups: list[str] = groups.tolist()
        self.days = self.counts["day"].to_numpy(np.int64)
        # One array, since pandas takes longer to hand out a column than a test takes to use it.
        # The columns of one type are the table's own array, and no copy.
        sums = self.counts.select_dtypes(float)
        self._columns = dict(zip(sums.columns.tolist(), sums.to_numpy(float).T, strict=True))

    def __getitem__(self, column: str) -> Floats:
        if column not in self._columns:
            COUNTS.check([column])
            present, absent = column in self.counts, np.zeros(len(self.days))
            self._columns[column] = self.counts[column].to_numpy(float) if present else absent
        return self._columns[column]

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
            if each.group in self.groups:
                days = (self.days >= each.first_day) & (self.days <= each.last_day)
                inside |= days & (self.codes == self.groups.index(each.group))
        return inside

    def served_by(self, version: str | None) -> NDArray[np.bool_]:
        """Which rows belong to this model version."""
        codes, versions = self._models
        return np.asarray((versions == version)[codes])

    def last_release(self, until: int) -> int | None:
        """The last day of leads from another model version than the newest one by `until`."""
        rows = np.flatnonzero((self.days <= until) & (self["n"] > 0))
        days, models = self.days[rows], self._models[0][rows]
        others = days[models != models[days.argmax()]] if len(rows) else days
        return int(others.max()) if len(others) else None

    def weeks_until(self, last_day: int) -> float:
        return (last_day + 1 - self.days.min(initial=last_day + 1)) / 7

    def label(self, group: str) -> str:
        return group if self.name is None else f"{group} (by {self.name})"

    @cached_property
    def _models(self) -> tuple[NDArray, NDArray]:
        return coded(self.counts["model"])
