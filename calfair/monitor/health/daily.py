"""The count table as the arrays of days × groups that the health checks read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from calfair.drift.weeks import Floats
from calfair.metrics.count_table import CountTable, coded

DAYS = 364
_COLUMNS = (
    *("n", "decided", "selected", "bunch_decided", "tp", "fn", "pending", "pending_selected"),
    *("dated_wins", "dated_losses", "undated_wins", "undated_losses"),
)


@dataclass(frozen=True)
class Daily:
    """Whole days, oldest first, and then the unfinished day of the run."""

    today: int
    groups: list[str]
    columns: dict[str, Floats]

    @classmethod
    def of(cls, counts: CountTable, today: int) -> Self:
        """From the main view's count table."""
        row = counts.keys["day"] - (today - DAYS)
        kept = (row >= 0) & (row <= DAYS)
        codes, groups = coded(counts.keys["group"][kept])
        cells, shape = row[kept] * len(groups) + codes, (DAYS + 1, len(groups))
        # Taking back an outcome that an older store never counted leaves a negative cell.
        sums = {
            name: np.bincount(cells, counts[name][kept].clip(0), shape[0] * shape[1])
            for name in _COLUMNS
        }
        columns = {name: each.reshape(shape).astype(float) for name, each in sums.items()}
        return cls(today, groups.tolist(), columns)

    def __getitem__(self, column: str) -> Floats:
        """The whole days only, so that the hour of a run changes nothing."""
        return self.columns[column][:DAYS]

    @property
    def first_day(self) -> int:
        return self.today - DAYS

    def between(self, values: Floats, after: int, through: int) -> Floats:
        """The rows of `values` for the days after one day, through another."""
        return values[max(after + 1 - self.first_day, 0) : max(through + 1 - self.first_day, 0)]

    def of_group(self, values: Floats, group: str | None) -> Floats:
        """One group's column of `values`, or with None the sum of all."""
        if group is None:
            return values.sum(1)
        return values[:, self.groups.index(group)] if group in self.groups else np.zeros(DAYS)

    def bunching(self, group: str | None) -> float:
        """Kish's factor: how many of the group's leads are worth one independent lead."""
        squares, leads = (self.of_group(self[c], group).sum() for c in ("bunch_decided", "decided"))
        return max(squares / max(leads, 1), 1)
