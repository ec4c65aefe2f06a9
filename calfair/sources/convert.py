"""Convert cells to typed leads by each column's role, with a reason for each unusable row.

A monitor, `score`, an audit, a study and `mitigate` all read cells through `Converter`.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calfair.config import Monitor
from calfair.config.model import Feature
from calfair.dtypes import TEXT
from calfair.features import reduce
from calfair.memory.cursor import Cursor
from calfair.schema import ATTRIBUTE, FEATURE, GROUPS, SCORING, SEGMENT
from calfair.sources.parsing import cells
from calfair.sources.parsing.limits import MAX_NAME_LENGTH
from calfair.sources.parsing.text import EMAIL
from calfair.spelling import Spellings

OUTCOME_ROLES = ("outcome", "outcome_time")
_SHOWN_LENGTH = 100
_AN_ERROR = "holds a spreadsheet's error"


def role_columns(monitor: Monitor, features: Collection[str]) -> dict[str, str]:
    """Each column of a lead row that is declared, and its name in the source."""
    declared = monitor.columns.model_dump(exclude={"score_range", "segments"}, exclude_none=True)
    roles = {role.removesuffix("_version"): column for role, column in declared.items()}
    roles |= {ATTRIBUTE(column): column for column in monitor.other_attributes}
    roles |= {SEGMENT(column): column for column in monitor.columns.segments}
    return roles | {FEATURE(column): column for column in features}


@dataclass(frozen=True)
class ReadingOptions:
    """What decides the value of a cell, beside its column's role."""

    decimal: str | None = None
    date_order: str | None = None
    zone: tzinfo = UTC
    positive: Sequence[str] = ()
    score_range: tuple[float, float] = (0.0, 1.0)
    bands: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """For a numeric attribute, the values at which a new group starts."""
    features: Mapping[str, Feature] = field(default_factory=dict)
    is_stored: bool = False
    """Whether names are kept in a store, where none may be an email address or very long."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """By role, words to end a reason with, which name the setting that may be wrong."""


class Problems:
    """The first thing wrong with each row."""

    def __init__(self, index: pd.Index) -> None:
        self.bad = np.zeros(len(index), bool)
        self._index = index
        self._parts: list[tuple[pd.Index, str, pd.Series | None]] = []

    def add(self, bad: np.ndarray, reason: str, values: pd.Series | None = None) -> None:
        if bad.any() and (new := bad & ~self.bad).any():
            self.bad |= new
            self._parts.append((self._index[new], reason, None if values is None else values[new]))

    def counts(self) -> dict[str, int]:
        """The number of rows for each reason."""
        return dict(sum((Counter({why: len(rows)}) for rows, why, _ in self._parts), Counter()))

    def frame(self) -> pd.DataFrame:
        """`reason` and `value`, indexed like the rows."""
        frames = [
            pd.DataFrame({"reason": why, "value": _shown(values)}, rows, dtype=TEXT)
            for rows, why, values in [(self._index[:0], "", None), *self._parts]
        ]
        return pd.concat(frames).sort_index()


@dataclass
class Converter:
    """Each method converts a column in one role, and adds what it cannot read to `problems`."""

    options: ReadingOptions
    cursor: Cursor = field(default_factory=Cursor)
    """Gains the spellings and formats that the cells show."""

    def convert(
        self, table: pd.DataFrame, roles: Mapping[str, str], broken: np.ndarray
    ) -> tuple[pd.DataFrame, pd.DataFrame, pd.Index]:
        """The rows, their problems, and which have no problem but in a score or a feature."""
        problems = Problems(table.index)
        problems.add(broken, "the line cannot be split into the table's columns")
        scoring = SCORING.columns(roles)
        by_date = "outcome" in roles and roles["outcome"] == roles.get("outcome_time")
        others = [role for role in roles if role not in [*scoring, *["outcome"] * by_date]]
        rows = {role: self.column(role, table[roles[role]], problems) for role in others}
        if by_date:
            rows["outcome"] = pd.Series(1.0, table.index).where(rows["outcome_time"].notna())
        otherwise_bad = table.index[problems.bad]
        rows |= {role: self.column(role, table[roles[role]], problems) for role in scoring}
        found = problems.frame()
        frame = pd.DataFrame({role: rows[role] for role in roles}, copy=False)
        return frame, found, found.index.difference(otherwise_bad)

    def column(self, role: str, values: pd.Series, problems: Problems) -> pd.Series:
        """The column of a lead row that `schema.LEAD` calls `role`."""
        if role in GROUPS:
            groups = self.groups(values, problems)
            return pd.Series(
                groups.categories.array.take(groups.codes, allow_fill=True), values.index
            )
        if role in SEGMENT:
            return to_segment(values)
        if role in FEATURE:
            return self.feature(values, self.options.features[FEATURE.name(role)], problems)
        scale = self.options.score_range
        return {
            "id": lambda: required(cells.to_ids(_without_errors(values, problems)), problems),
            "time": lambda: required(self.times(values, problems), problems),
            "outcome_time": lambda: self.times(values, problems, optional=True),
            "outcome": lambda: self.outcomes(values, problems),
            "score": lambda: required(self.scores(values, scale, problems), problems),
            "decision": lambda: self.flags(values, problems),
            "model": lambda: self._names(values, problems).fillna(""),
        }[role]()

    def times(self, values: pd.Series, problems: Problems, *, optional: bool = False) -> pd.Series:
        """In an `optional` column, a placeholder such as 1900-01-01 is a blank."""
        zone, order, memory = self.options.zone, self.options.date_order, self.cursor.formats
        times = cells.to_times(values, zone=zone, date_order=order, memory=memory)
        values = cells.without_placeholders(values, times) if optional else values
        return _checked(values, times, "a date", problems)

    def numbers(
        self, values: pd.Series, problems: Problems, highest: float | None = None
    ) -> pd.Series:
        return _checked(values, self._numbers(values, highest), "a number", problems)

    def scores(
        self, values: pd.Series, scale: tuple[float, float], problems: Problems
    ) -> pd.Series:
        low, high = scale
        scores = self.numbers(values, problems, high)
        outside = (scores.to_numpy() < low) | (scores.to_numpy() > high)
        if not outside.any():
            return scores
        hint = self.options.hints.get("score", "")
        problems.add(outside, f"{values.name} is outside {low:g} to {high:g}{hint}", values)
        return scores.mask(outside)

    def outcomes(self, values: pd.Series, problems: Problems) -> pd.Series:
        positive, hint = self.options.positive, self.options.hints.get("outcome", "")
        expected = "an outcome" if positive else f"won or lost{hint}"
        return _checked(values, cells.to_flags(values, positive=positive), expected, problems)

    def flags(self, values: pd.Series, problems: Problems, yes: Sequence[str] = ()) -> pd.Series:
        return _checked(values, cells.to_flags(values, positive=yes), "yes or no", problems)

    def groups(self, values: pd.Series, problems: Problems) -> pd.Categorical:
        """Only distinct cells are looked at, which keeps a large frame quick."""
        column, known = str(values.name), self.cursor.spellings
        if edges := self.options.bands.get(column):
            codes, names = _banded(self.numbers(values, problems), edges)
        else:
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            names = cells.to_text(pd.Series(distinct, name=column))
        for unfit, reason in self._unfit_names(names):
            problems.add(unfit[codes], reason)
            names = names.mask(unfit)
        spellings = Spellings(known.get(column))
        unified = spellings.names(names, np.bincount(codes, minlength=len(names)), column)
        known[column] = spellings.known
        merged, groups = pd.Index(unified, dtype=TEXT).factorize()
        return pd.Categorical.from_codes(merged.astype(np.int16)[codes], groups, validate=False)

    def feature(self, values: pd.Series, feature: Feature, problems: Problems) -> pd.Series:
        if feature.encoding == "number":
            numbers = cells.with_booleans(values, self._numbers(values))
            return _checked(values, numbers, "a number", problems)
        if feature.encoding == "category":
            return reduce(self._names(values, problems), feature)
        text = cells.to_text(_without_errors(values, problems))
        reduced = reduce(text, feature)
        if feature.encoding == "email":
            # The cell is not shown, since it may be most of an address.
            problems.add(cells.unreadable(text, reduced), f"{values.name} is not an email address")
            return reduced
        return _checked(text, reduced, "yes or no", problems)

    def _numbers(self, values: pd.Series, highest: float | None = None) -> pd.Series:
        decimal, memory = self.options.decimal, self.cursor.formats
        return cells.to_numbers(values, decimal=decimal, highest=highest, memory=memory)

    def _names(self, values: pd.Series, problems: Problems) -> pd.Series:
        text = cells.to_text(values)
        for unfit, reason in self._unfit_names(text):
            problems.add(unfit, reason)
            text = text.mask(unfit)
        return text

    def _unfit_names(self, text: pd.Series) -> list[tuple[np.ndarray, str]]:
        """Which cells cannot name a group or a category, for each reason."""
        faults: dict[str, ArrayLike] = {_AN_ERROR: cells.has_error(text)}
        if self.options.is_stored:
            too_long = text.str.len() > MAX_NAME_LENGTH
            faults["holds an email address"] = cells.has_email(text)
            faults[f"is longer than {MAX_NAME_LENGTH} characters"] = too_long
        return [
            (np.asarray(bad), f"{text.name} {why}") for why, bad in faults.items() if np.any(bad)
        ]


def to_segment(values: pd.Series) -> pd.Series:
    """A segment only explains a gap, so no value of it sets a row aside."""
    text = cells.to_text(values)
    hidden = text.mask(cells.has_email(text), cells.to_ids(text))
    return hidden.str.slice(0, MAX_NAME_LENGTH)


def required(converted: pd.Series, problems: Problems) -> pd.Series:
    """Add a problem for each blank."""
    problems.add(converted.isna().to_numpy(), f"{converted.name} is blank")
    return converted


def _without_errors(values: pd.Series, problems: Problems) -> pd.Series:
    errors = cells.has_error(values)
    problems.add(errors, f"{values.name} {_AN_ERROR}", values)
    return values.mask(errors) if errors.any() else values


def _checked(
    values: pd.Series, converted: pd.Series, expected: str, problems: Problems
) -> pd.Series:
    problems.add(cells.unreadable(values, converted), f"{values.name} is not {expected}", values)
    return converted


def _banded(numbers: pd.Series, edges: Sequence[float]) -> tuple[np.ndarray, pd.Series]:
    """Each number's code among the names of the bands that occur."""
    shown = [f"{edge:.15g}" for edge in edges]
    between = [f"{low} to under {high}" for low, high in pairwise(shown)]
    names = pd.Series([f"under {shown[0]}", *between, f"{shown[-1]} and over", None], dtype=TEXT)
    bands = np.where(numbers.isna(), len(edges) + 1, np.searchsorted(edges, numbers, "right"))
    codes, used = pd.factorize(bands)
    return codes, names[used]


def _shown(values: pd.Series | None) -> list[str] | str:
    if values is None:
        return ""
    text = cells.to_text(values).fillna("").str.slice(0, 4 * _SHOWN_LENGTH)
    return [re.sub(EMAIL, "(email address)", cell)[:_SHOWN_LENGTH] for cell in text]
