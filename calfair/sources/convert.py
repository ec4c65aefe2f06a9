"""From a table of cells to lead rows, with a reason for each row that cannot be used."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.config.model import Feature
from calfair.config.source import Source
from calfair.features import reduce
from calfair.memory.cursor import Cursor
from calfair.schema import ATTRIBUTE, FEATURE, SCORING, SEGMENT
from calfair.sources.parsing import cells
from calfair.sources.parsing.limits import MAX_NAME_LENGTH
from calfair.sources.parsing.text import EMAIL
from calfair.spelling import Spellings

OUTCOME_ROLES = ("outcome", "outcome_time")
_REQUIRED = ("id", "time", "score")
_SHOWN_LENGTH = 100


def role_columns(monitor: Monitor, features: Collection[str]) -> dict[str, str]:
    """Each column of a lead row that is declared, and its name in the source."""
    declared = monitor.columns.model_dump(exclude={"score_range", "segments"}, exclude_none=True)
    roles = {role.removesuffix("_version"): column for role, column in declared.items()}
    roles |= {ATTRIBUTE(column): column for column in monitor.other_attributes}
    roles |= {SEGMENT(column): column for column in monitor.columns.segments}
    return roles | {FEATURE(column): column for column in features}


class Problems:
    """The first thing wrong with each row."""

    def __init__(self, index: pd.Index) -> None:
        self._index, self._found = index, np.zeros(len(index), bool)
        self._parts = [pd.DataFrame({"reason": [], "value": []}, index=index[:0], dtype="str")]

    def add(self, bad: np.ndarray, reason: str, values: pd.Series | None = None) -> None:
        new = bad & ~self._found
        if new.any():
            self._found |= new
            shown = "" if values is None else _shown(values[new])
            part = pd.DataFrame({"reason": reason, "value": shown}, self._index[new], dtype="str")
            self._parts.append(part)

    def frame(self) -> pd.DataFrame:
        return pd.concat(self._parts).sort_index()


@dataclass
class Converter:
    monitor: Monitor
    source: Source
    roles: dict[str, str]
    features: Mapping[str, Feature]
    cursor: Cursor
    """Gains the spellings and formats that the cells show."""

    def convert(
        self, table: pd.DataFrame, broken: np.ndarray | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame, pd.Index]:
        """The rows, their problems, and which have no problem but in a score or a feature."""
        problems = Problems(table.index)
        if broken is not None:
            problems.add(broken, "the line cannot be split into the table's columns")
        scoring = SCORING.columns(self.roles)
        others = [role for role in self.roles if role not in scoring]
        rows = {role: self.column(role, table, problems) for role in others}
        otherwise_bad = problems.frame().index
        rows |= {role: self.column(role, table, problems) for role in scoring}
        found = problems.frame()
        frame = pd.DataFrame({role: rows[role] for role in self.roles}, copy=False)
        return frame, found, found.index.difference(otherwise_bad)

    def column(self, role: str, table: pd.DataFrame, problems: Problems) -> pd.Series:
        values = table[self.roles[role]]
        converted, expected = self._reader(role)(values, problems)
        if expected:
            bad = cells.unreadable(values, converted)
            problems.add(bad, f"{values.name} is not {expected}", values)
        if role in _REQUIRED:
            problems.add(converted.isna().to_numpy(), f"{values.name} is blank")
        return converted

    def _reader(self, role: str) -> Callable[[pd.Series, Problems], tuple[pd.Series, str | None]]:
        """Each gives the converted column and, if a cell can fail, what it should have held."""
        return {
            "id": lambda values, _: (cells.to_ids(values), None),
            "time": self._times,
            "outcome_time": self._times,
            "group": self._groups,
            "outcome": self._outcomes,
            "score": self._scores,
            "decision": lambda values, _: (cells.to_flags(values), "yes or no"),
            "model": lambda values, problems: (_names(values, problems).fillna(""), None),
            SEGMENT.prefix: self._segment,
            FEATURE.prefix: self._feature,
        }[role.partition(":")[0]]

    @property
    def _memory(self) -> dict[str, str]:
        return self.cursor.formats

    def _times(self, values: pd.Series, _: Problems) -> tuple[pd.Series, str]:
        zone, order = self.monitor.zone, self.source.date_order
        return cells.to_times(values, zone=zone, date_order=order, memory=self._memory), "a date"

    def _numbers(self, values: pd.Series, highest: float | None = None) -> pd.Series:
        decimal = self.source.decimal
        return cells.to_numbers(values, decimal=decimal, highest=highest, memory=self._memory)

    def _scores(self, values: pd.Series, problems: Problems) -> tuple[pd.Series, str]:
        low, high = self.monitor.columns.score_range
        scores = self._numbers(values, high)
        outside = ((scores < low) | (scores > high)).to_numpy()
        reason = f"{values.name} is outside {low:g} to {high:g} (`columns.score_range`)"
        problems.add(outside, reason, values)
        return scores.mask(outside), "a number"

    def _outcomes(self, values: pd.Series, _: Problems) -> tuple[pd.Series, str]:
        positive = self.monitor.outcomes.positive
        expected = "an outcome" if positive else "won or lost (`outcomes.positive` names the win)"
        return cells.to_flags(values, positive=positive), expected

    def _groups(self, values: pd.Series, problems: Problems) -> tuple[pd.Series, None]:
        known = self.cursor.spellings
        spellings = Spellings(known.get(values.name))
        groups = spellings.unify(_names(values, problems))
        known[values.name] = spellings.known
        return groups, None

    def _segment(self, values: pd.Series, _: Problems) -> tuple[pd.Series, None]:
        """A segment only explains a gap, so no value of it sets a row aside."""
        text = cells.to_text(values)
        hidden = text.mask(cells.has_email(text), cells.to_ids(text))
        return hidden.str.slice(0, MAX_NAME_LENGTH), None

    def _feature(self, values: pd.Series, problems: Problems) -> tuple[pd.Series, str | None]:
        feature = self.features[str(values.name)]
        if feature.encoding == "number":
            return self._numbers(values), "a number"
        if feature.encoding == "category":
            return reduce(_names(values, problems), feature), None
        # An address that cannot be told business or private is a missing value, as in training.
        return reduce(cells.to_text(values), feature), None


def _names(values: pd.Series, problems: Problems) -> pd.Series:
    """Text that is stored as it is, so it may be neither an address nor an essay."""
    text = cells.to_text(values)
    email, long = cells.has_email(text), (text.str.len() > MAX_NAME_LENGTH).to_numpy()
    problems.add(email, f"{values.name} holds an email address")
    problems.add(long, f"{values.name} is longer than {MAX_NAME_LENGTH} characters")
    return text.mask(email | long) if (email | long).any() else text


def _shown(values: pd.Series) -> list[str]:
    text = cells.to_text(values).fillna("").str.slice(0, 4 * _SHOWN_LENGTH)
    return [re.sub(EMAIL, "(email address)", cell)[:_SHOWN_LENGTH] for cell in text]
