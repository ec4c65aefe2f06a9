"""One view's count table, as the weekly arrays that the sequential test reads."""

import numpy as np
import pandas as pd

from calfair.drift.watched import WatchedRate
from calfair.drift.weeks import YEAR, Floats, Weekly
from calfair.schema import COUNTS


class View:
    def __init__(self, name: str | None, counts: pd.DataFrame) -> None:
        """`name` is None for the main view."""
        self.name = name
        self.counts = counts if len(counts) else pd.DataFrame({"day": [], "group": [], "model": []})
        self.codes, groups = pd.factorize(self.counts["group"], sort=True)
        self.groups: list[str] = groups.tolist()
        self.days = self.counts["day"].to_numpy(np.int64)

    def __getitem__(self, column: str) -> Floats:
        COUNTS.check([column])
        present = column in self.counts
        return self.counts[column].to_numpy(float) if present else np.zeros(len(self.days))

    def total(self, columns: tuple[str, ...]) -> Floats:
        return np.sum([self[column] for column in columns], axis=0)

    def weekly(self, rate: WatchedRate, last_day: int) -> Weekly:
        columns = [self.total(names) for names in (rate.hits, rate.trials, rate.bunched)]
        return Weekly.from_days(last_day - self.days, self.codes, len(self.groups), columns)

    def leads(self, last_day: int) -> Floats:
        """Each group's leads in the last year."""
        return self.by_group("n", last_day - 7 * YEAR + 1, last_day)

    def by_group(self, column: str, first_day: int, last_day: int) -> Floats:
        inside = (self.days >= first_day) & (self.days <= last_day)
        return np.bincount(self.codes[inside], self[column][inside], len(self.groups)).astype(float)

    def weeks_until(self, last_day: int) -> float:
        return (last_day + 1 - self.days.min(initial=last_day + 1)) / 7

    def label(self, group: str) -> str:
        return group if self.name is None else f"{group} (by {self.name})"
