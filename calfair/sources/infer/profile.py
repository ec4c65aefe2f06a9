"""Tell from a column's name and cells what it may hold."""

import re
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from calfair.errors import DataError
from calfair.sources.parsing import cells
from calfair.sources.parsing.files import typed
from calfair.sources.parsing.text import AmbiguousError
from calfair.spelling import share_of_countries

_SAMPLE = 2_000
_MOST = 0.9
_DATE_WORDS = "date|time|timestamp|at|on|created|closed|day|datum"
_WON = re.compile(r"(?i)\b(won|converted|customer|gewonnen)\b(?!['’]t)")
_NEGATED = re.compile(r"(?i)\b(not?|non|never|nicht|lost|former|ex|potential|prospective)\b")
_QUALIFIED = re.compile(r"(?i)^qualifi(ed|ziert)$")
"""The last stage of a lead in Dynamics, though elsewhere a step on the way."""


@dataclass(eq=False)
class ColumnProfile:
    name: str
    values: pd.Series
    decimal: str | None = None
    date_order: str | None = None

    def rank(self, words: str) -> int | None:
        """The place, among `words`, of the first that this column's name contains."""
        own = re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", self.name).casefold())
        ranks = (at for at, word in enumerate(words.split("|")) if _has_word(own, word))
        return next(ranks, None)

    def is_named(self, words: str) -> bool:
        return self.rank(words) is not None

    @cached_property
    def filled(self) -> pd.Series:
        """The cells that hold something."""
        nothing = pd.Series(None, self.values.index, "float64")
        return self.values[cells.unreadable(self.values, nothing)]

    @cached_property
    def levels(self) -> list[str]:
        return list(cells.to_text(self._sample).str.casefold().unique())

    @cached_property
    def distinct_share(self) -> float:
        return self.filled.nunique() / max(len(self.values), 1)

    @cached_property
    def numbers(self) -> pd.Series | None:
        if self.filled.empty or self.values.dtype.kind == "M":
            return None
        try:
            converted = typed(self.values, decimal=self.decimal)
        except AmbiguousError:
            converted = typed(self.values, decimal=".")
        return converted if converted.dtype.kind == "f" else None

    @cached_property
    def is_time(self) -> bool:
        """A number may be a spreadsheet's date or Unix time, but only its name can say so."""
        if self.numbers is not None and not self.is_named(_DATE_WORDS):
            return False
        readings = (cells.to_times(self._sample, date_order=order) for order in ("dmy", "mdy"))
        return any(_mostly(times.notna()) for times in readings)

    def times(self, memory: dict[str, str]) -> pd.Series:
        return cells.to_times(self.values, date_order=self.date_order, memory=memory)

    @cached_property
    def is_flag(self) -> bool:
        if self.numbers is not None:
            return bool(self.numbers.dropna().isin([0, 1]).all())
        return len(self.levels) <= 12 and _mostly(cells.to_flags(self._sample).notna(), 0.99)

    @cached_property
    def wins(self) -> list[str]:
        """The stages of a status column that read as a win."""
        stages = cells.to_text(self.filled).unique() if len(self.levels) <= 30 else []
        words = {s: s.replace("_", " ") for s in stages if not _NEGATED.search(s.replace("_", " "))}
        for pattern in (_WON, _QUALIFIED):
            found = {s.casefold(): s for s, text in words.items() if pattern.search(text)}
            if found:
                return sorted(found.values())
        return []

    @property
    def noes(self) -> list[str]:
        """How a flag spells its 0."""
        return cells.to_text(self.values[cells.to_flags(self.values) == 0]).unique().tolist()

    @property
    def has_data_for_a_name(self) -> bool:
        """Whether the name is a date or a number like the cells below it, or is one of them."""
        name = pd.Series([re.sub(r" \(\d+\)$", "", self.name)])
        if self.numbers is not None:
            return bool(re.fullmatch(r"-?[\d.,]+", name[0]))
        if self.is_time:
            return bool(cells.to_times(name, date_order="dmy").notna().any())
        return name[0].casefold() in self.levels

    @cached_property
    def is_email(self) -> bool:
        return _mostly(pd.Series(cells.has_email(cells.to_text(self._sample))), 0.5)

    @cached_property
    def is_country(self) -> bool:
        """`NO` and `YES` would be half countries."""
        return (
            not self.is_flag and len(self.levels) <= 500 and share_of_countries(self.levels) > 0.6
        )

    @cached_property
    def _sample(self) -> pd.Series:
        return self.filled.iloc[:: max(len(self.filled) // _SAMPLE, 1)]


def best_named(columns: list[ColumnProfile], words: str) -> ColumnProfile | None:
    named = [column for column in columns if column.is_named(words)]
    return min(named, key=lambda column: (column.rank(words), len(column.name)), default=None)


def profile(table: pd.DataFrame, name: str, **formats: str | None) -> list[ColumnProfile]:
    if table.empty:
        raise DataError(f"{name} has a header but no rows, so there is nothing to propose from.")
    columns = [ColumnProfile(str(column), table[column], **formats) for column in table]
    if 2 * sum(column.has_data_for_a_name for column in columns) > len(columns) - 1:
        raise DataError(
            f"The first row of {name} holds data, not the names of its columns. "
            "Export it with a header row, or add one."
        )
    return columns


def _has_word(own: list[str], word: str) -> bool:
    """`cancel*` matches any word that starts so."""
    return any(each.startswith(word[:-1]) for each in own) if word[-1] == "*" else word in own


def _mostly(flags: pd.Series, share: float = _MOST) -> bool:
    return len(flags) > 0 and flags.mean() >= share
