"""Give each rule of a suite the values that it should judge.

A declared column is converted, as a run stores it. But conversion merges spellings, hashes
addresses and keeps numeric segments as text, so a rule about those things gets the source's cells.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from calfair.config import Monitor
from calfair.dtypes import TEXT
from calfair.schema import GROUPS
from calfair.sources.parsing.blocks import header_key
from calfair.sources.parsing.cells import to_numbers, to_text, to_times, unreadable
from calfair.sources.rules import Rule
from calfair.spelling import MISSING, match

DELAY = "days_to_outcome"
_WITH_ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d:?\d\d)$")
_BOOLEANS = {"true": True, "false": False}
_CONVERTED_TYPES = {"f": "float", "M": "datetime|Timestamp", "O": "str|object|^O$"}
"""By a converted column's kind, the names of its type."""


@dataclass(frozen=True)
class RuleValues:
    """Some rows' values in the columns that a suite names, under the suite's names."""

    monitor: Monitor
    ids: pd.Series
    converted: pd.DataFrame
    cells: pd.DataFrame
    """Lacks a column that the suite names by its role."""
    roles: Mapping[str, str]
    """The role of each name that has one, by its `header_key`."""

    @classmethod
    def of(
        cls,
        monitor: Monitor,
        rows: pd.DataFrame,
        cells: pd.DataFrame,
        names: Collection[str],
        roles: Mapping[str, str],
    ) -> "RuleValues":
        """`cells` may hold more rows than `rows`, under the same index."""
        keys = {name: header_key(name) for name in names}
        own = {header_key(name): name for name in cells}
        given = {name: cells[own[key]].loc[rows.index] for name, key in keys.items() if key in own}
        cells = pd.DataFrame(given, rows.index, copy=False).reset_index(drop=True)
        rows = rows.reset_index(drop=True)
        if DELAY in roles.values():
            rows[DELAY] = (rows["outcome_time"] - rows["time"]) / pd.Timedelta(days=1)
        for role in GROUPS.columns(rows):
            rows[role] = rows[role].mask(rows[role] == MISSING)
        converted = {name: rows[roles[key]] for name, key in keys.items() if key in roles}
        table = pd.DataFrame(converted, rows.index, copy=False)
        return cls(monitor, rows["id"], table, cells, roles)

    @classmethod
    def latest(cls, parts: Sequence["RuleValues"], origins: Sequence[int]) -> "RuleValues":
        """The parts as one table, in which a later file's row replaces an earlier one's."""
        ids = pd.concat([part.ids for part in parts], ignore_index=True)
        origin = pd.Series(origins).repeat([len(part.ids) for part in parts]).set_axis(ids.index)
        current = ~(origin < origin.groupby(ids).transform("max"))

        def joined(frames: Iterable[Any]) -> Any:
            return pd.concat(frames, ignore_index=True)[current].reset_index(drop=True)

        converted, cells = joined(p.converted for p in parts), joined(p.cells for p in parts)
        return replace(parts[0], ids=joined([ids]), converted=converted, cells=cells)

    def judged(self, rule: Rule, name: str) -> pd.Series:
        """A column as that rule sees it."""
        converted, cells = self.converted.get(name), self.cells.get(name)
        if cells is None:
            return self.converted[name]
        if rule.is_about_text:
            return self._text(name)
        if rule.types:
            named = converted is not None and _has_type(converted, rule.types)
            return _for_type_check(converted if named else self._as_read(name))
        if converted is None:
            return self._text(name) if rule.lists_text else self._as_read(name)
        return self._as_read(name) if _is_text(converted) and rule.needs_numbers else converted

    def conditioned(self, rule: Rule) -> dict[str, pd.Series]:
        """The columns of a rule's row condition, in the spelling and zone of its literals."""
        return {name: self._like(name, rule.literals) for name in rule.condition_columns}

    def arguments(self, rule: Rule) -> dict[str, Any]:
        """A rule's arguments read as cells are: `DE` also means `Germany`, and a date is local."""
        kwargs, name = dict(rule.kwargs), rule.kwargs.get("column", "")
        if name not in self.converted or rule.is_about_text:
            return kwargs
        values = self.converted[name]
        if self._is_group(name) and rule.lists_text:
            groups, listed = pd.Series(values.dropna().unique()), kwargs["value_set"]
            absent = match(pd.Series(listed, dtype=object), groups).isna()
            kwargs["value_set"] = [
                *groups[match(groups, listed).notna()],
                *(value for value, is_absent in zip(listed, absent, strict=True) if is_absent),
            ]
        if values.dtype.kind == "M":
            for bound in {"min_value", "max_value"} & {key for key in kwargs if kwargs[key]}:
                moment = to_times(pd.Series([kwargs[bound]], name=bound), zone=self.monitor.zone)[0]
                kwargs[bound] = kwargs[bound] if pd.isna(moment) else moment.to_pydatetime()
        return kwargs

    def identities(self, rule: Rule) -> Any:
        """Hashes that find a row again in another read: of its id and the values judged."""
        values = (
            self.converted[name] if name in self.converted else self._text(name)
            for name in rule.columns
        )
        parts = [self.ids, *(column.astype(TEXT) for column in values)]
        return pd.util.hash_pandas_object(pd.concat(parts, axis=1), index=False).to_numpy()

    def _text(self, name: str) -> pd.Series:
        """The cells without padding. A group such as `NULL` is blank."""
        text = to_text(self.cells[name])
        return text.where(self.converted[name].notna()) if self._is_group(name) else text

    def _as_read(self, name: str) -> pd.Series:
        """The cells as pandas would read them: booleans or numbers if all are, else text."""
        cells = self.cells[name]
        if not _is_text(cells):
            return cells
        text = self._text(name)
        flags = text.str.lower().map(_BOOLEANS)
        if 0 < flags.count() == text.count():
            return flags
        numbers = to_numbers(text, decimal=self.monitor.source.decimal or ".")
        if unreadable(text, numbers).any():
            return text
        is_whole = numbers.notna().all() and text.str.fullmatch(r"[+-]?\d{1,18}").all()
        return text.astype("int64") if is_whole else numbers

    def _is_group(self, name: str) -> bool:
        return self.roles.get(header_key(name), "") in GROUPS

    def _like(self, name: str, literals: list[str]) -> pd.Series:
        converted, cells = self.converted.get(name), self.cells.get(name)
        values = self._as_read(name) if converted is None else converted
        if isinstance(values.dtype, pd.DatetimeTZDtype):
            has_zone = any(map(_WITH_ZONE.search, literals))
            local = values.dt.tz_convert(self.monitor.zone)
            return local if has_zone else local.dt.tz_localize(None)
        text = values if cells is None else self._text(name)
        if self._is_group(name) and literals:
            respelled = match(values.dropna(), literals).reindex(values.index)
            if respelled.notna().any():
                return respelled.fillna(text)
        if text.isin(literals).any():
            return text
        return self._as_read(name) if cells is not None and _is_text(values) else values


def _is_text(values: pd.Series) -> bool:
    return values.dtype.kind == "O"


def _has_type(converted: pd.Series, types: list[str]) -> bool:
    pattern = _CONVERTED_TYPES.get(converted.dtype.kind)
    return bool(pattern and any(re.search(pattern, name) for name in types))


def _for_type_check(values: pd.Series) -> pd.Series:
    """Great Expectations does not know pandas' string type."""
    return values.astype(object) if _is_text(values) else values
