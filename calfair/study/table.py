"""Read a labelled table for training, from a file or a frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from calfair.config.model import Feature
from calfair.dtypes import TEXT
from calfair.errors import ConfigError, DataError
from calfair.metrics.ratios import RULES
from calfair.models.layout import Layout
from calfair.models.loading import from_estimator
from calfair.models.model import Model
from calfair.results.study import Data
from calfair.sources.convert import ReadingOptions
from calfair.sources.infer.features import DATE, judge
from calfair.sources.infer.profile import ColumnProfile
from calfair.sources.parsing.blocks import Reading
from calfair.sources.table import TableReader, load_table
from calfair.spelling import Spellings
from calfair.study.dates import latest_date
from calfair.study.search import stratified_folds
from calfair.study.train_leaks import find_leaks
from calfair.words import listing, plural

LEAST_CASES = 10
MAX_COLUMNS = 1_000

StudyProgress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class Table:
    source: str
    attribute: str
    outcome: str
    leads: pd.DataFrame
    """The attribute and the features, in reduced form."""
    labels: np.ndarray
    features: dict[str, Feature]
    trained_through: datetime | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def groups(self) -> pd.Series:
        return self.leads[self.attribute]

    @property
    def rarer(self) -> int:
        """The number of rows with the less common outcome."""
        return int(np.bincount(self.labels, minlength=2).min())

    def take(self, rows: np.ndarray) -> Self:
        leads = self.leads.iloc[rows].reset_index(drop=True)
        return replace(self, leads=leads, labels=self.labels[rows])

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])

    def split(self, size: float, seed: int) -> tuple[Self, Self]:
        """The rest, then `size` (a share or a number) of the rows, with equal outcome rates."""
        rows = np.arange(len(self))
        rest, part = train_test_split(rows, test_size=size, stratify=self.labels, random_state=seed)
        return self.take(np.sort(rest)), self.take(np.sort(part))

    def sample(self, most: int, seed: int) -> Self:
        # A stratified split needs a row of each outcome on the other side too.
        return self if len(self) < most + 2 else self.split(most, seed)[1]

    def within(self, most: int, seed: int) -> Self:
        """A checked table of at most `most` rows, which notes any sampling and any leak."""
        table = self.checked().sample(most, seed).checked()
        if table is not self:
            table = table.noting(
                f"A random {most:,} of the {len(self):,} rows were used; --max-rows sets how many."
            )
        layout, folds = table.layout(), stratified_folds(table.labels, seed, 2)
        leaks = find_leaks(layout, layout.matrix(table.leads), table.labels, folds)
        return table.noting(*leaks)

    def checked(self) -> Self:
        if self.rarer < LEAST_CASES:
            wins = int(self.labels.sum())
            raise DataError(
                f"{self.outcome} has {wins:,} positive and {len(self) - wins:,} negative rows. "
                f"Training and testing need at least {LEAST_CASES} of each."
            )
        if self.groups.nunique() < 2:
            raise DataError(f"{self.attribute} has one group, so there is nothing to compare.")
        return self

    def layout(self) -> Layout:
        layout = Layout.learn(self.leads, self.features)
        if not 0 < len(layout.columns) <= MAX_COLUMNS:
            raise DataError(
                f"The features make {len(layout.columns):,} columns, and a model needs 1 to "
                f"{MAX_COLUMNS:,}. Leave some out with --exclude, or add some."
            )
        return layout

    def model(self, estimator: Any, layout: Layout) -> Model:
        """An estimator that was fitted on `layout.matrix(leads)`."""
        return from_estimator(estimator, layout.features, self.leads)

    def finished(self, model: Model, cut: float) -> Model:
        """With what a monitor needs to know beside its scores."""
        facts = {"cut": cut, "trained_through": self.trained_through}
        return replace(model, manifest=model.manifest.model_copy(update=facts))

    def describe(self, *, test: "Table") -> Data:
        return Data(
            source=self.source,
            attribute=self.attribute,
            outcome=self.outcome,
            rows=len(self),
            positives=int(self.labels.sum()),
            test_rows=len(test),
            test_positives=int(test.labels.sum()),
            features={name: feature.encoding for name, feature in self.features.items()},
            left_out=self.left_out,
            trained_through=self.trained_through,
        )


def read(
    source: Any,
    *,
    group: str,
    outcome: str,
    positive: str | Sequence[str] | None = None,
    blank_means: Literal["lost", "unknown"] | None = None,
    exclude: Sequence[str] = (),
    only: Sequence[str] = (),
    decimal: str | None = None,
    **reading: Any,
) -> Table:
    """Every other column that suits is a feature. `reading` is `encoding` or `sheet`."""
    if len({group, outcome, *exclude}) < 2 + len(set(exclude)):
        raise ConfigError("A column can be only one of --group, --outcome and --exclude.")
    frame = _cells(source, [group, outcome, *exclude], reading).drop(columns=list(exclude))
    wins = [positive] if isinstance(positive, str) else positive or ()
    reader = TableReader(frame, group, ReadingOptions(decimal=decimal, positive=wins))
    others = frame.columns.drop([group, outcome])
    verdicts = {name: judge(ColumnProfile(name, frame[name], decimal)) for name in others}
    features = {name: each for name, each in verdicts.items() if isinstance(each, Feature)}
    left_out = {name: each for name, each in verdicts.items() if isinstance(each, str)}
    labels = reader.outcomes(outcome, blank_means)["label"].astype(int)
    groups = pd.Series(reader.groups(group)).astype(TEXT)
    table = Table(
        source=Path(source).name if isinstance(source, str | Path) else "",
        attribute=group,
        outcome=outcome,
        leads=pd.DataFrame({group: groups, **reader.features(features)}),
        labels=labels,
        features={group: Feature(encoding="category"), **features},
        trained_through=latest_date(frame[[n for n in left_out if left_out[n] == DATE]]),
        left_out=left_out | dict.fromkeys(exclude, "was excluded"),
        notes=reader.notes,
    )
    return only_groups(_usable(table, reader), only).checked()


def only_groups(table: Table, wanted: Sequence[str]) -> Table:
    names = [find_group(table, name, "--only") for name in wanted]
    return table.take(np.flatnonzero(table.groups.isin(names))) if names else table


def find_group(table: Table, name: str, option: str) -> str:
    spellings = Spellings()
    spellings.unify(table.groups)
    if (found := spellings.find(name)) not in set(table.groups):
        known = listing(list(table.groups.value_counts().index), 8)
        raise ConfigError(f"{option} is {name!r}, but {table.attribute} has only {known}.")
    return str(found)


def find_reference(table: Table, name: str | None) -> str | None:
    return name if name in (None, *RULES) else find_group(table, name, "--reference")


def _cells(source: Any, named: list[str], reading: dict[str, Any]) -> pd.DataFrame:
    """Every column once, since all but the `named` ones become features."""
    frame = load_table(source, (), **reading).rename(columns=str)
    if not frame.columns.is_unique:
        raise DataError(
            f"The table has two columns {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    found = Reading("The table", named).positions(list(frame))
    return frame.rename(columns={frame.columns[at]: name for name, at in found.items()})


def _usable(table: Table, reader: TableReader) -> Table:
    bad, counts = reader.problems.bad, reader.problems.counts()
    notes = [f"Left out: {plural(rows, 'row')} where {why}." for why, rows in counts.items()]
    if blank := int(np.count_nonzero((table.labels < 0) & ~bad)):
        notes.append(
            f"Left out: {plural(blank, 'row')} with a blank {table.outcome}. "
            "If a blank is a loss, pass --blank-means lost."
        )
    return table.take(np.flatnonzero((table.labels >= 0) & ~bad)).noting(*notes) if notes else table
