"""One expectation of a suite: what it looks at, and its arguments as calfair's values need them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from calfair.schema import GROUPS
from calfair.sources.parsing.blocks import header_key
from calfair.sources.parsing.cells import to_times
from calfair.spelling import match

_COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")
_ABOUT_HEADER = re.compile(r"expect_(table_column|column_to_exist)")
_ABOUT_ROWS = re.compile(
    r"expect_(column_(pair_)?values|column_value_lengths|multicolumn|select_column_values)_"
)
_COMPARES_ROWS = re.compile(r"_to_be_(unique|increasing|decreasing)$")
_QUOTED = re.compile(r"""(["'])(.*?)\1""")


@dataclass(frozen=True, eq=False)
class Rule:
    type: str
    kwargs: dict[str, Any]
    name: str
    critical: bool = True
    """A rule of a lower `severity` is only counted."""

    @classmethod
    def of(cls, entry: dict[str, Any]) -> "Rule":
        """The rule of an entry in a suite's `expectations`."""
        kind = str(entry.get("type") or entry["expectation_type"])
        kwargs = dict(entry.get("kwargs", {}))
        kwargs.pop("result_format", None)
        name = str(entry.get("description") or _describe(kind, kwargs))
        return cls(kind, kwargs, name, entry.get("severity", "critical") == "critical")

    @property
    def columns(self) -> list[str]:
        named = [self.kwargs[key] for key in _COLUMN_KEYS if key in self.kwargs]
        return [str(name) for names in named for name in np.atleast_1d(names)]

    @property
    def is_about_header(self) -> bool:
        return bool(_ABOUT_HEADER.match(self.type))

    @property
    def needs_whole_table(self) -> bool:
        """Whether its verdict on a row, if it gives one, depends on the other rows."""
        row_by_row = _ABOUT_ROWS.match(self.type) and not _COMPARES_ROWS.search(self.type)
        return not row_by_row or self.kwargs.get("mostly", 1) != 1

    def has_condition_on(self, column: str) -> bool:
        return any(column in text for text in _strings(self.kwargs.get("row_condition"), "name"))

    def respelled(self, table: pd.DataFrame, roles: dict[str, str]) -> pd.DataFrame:
        """The table with groups spelled as the row condition does: Serbia as `RS`, say."""
        condition = self.kwargs.get("row_condition")
        if isinstance(condition, str):
            literals = [text for _, text in _QUOTED.findall(condition)]
        else:
            literals = list(_strings(condition, "parameter"))
        for name in table:
            if literals and roles[header_key(name)] in GROUPS and self.has_condition_on(name):
                groups = table[name]
                table = table.assign(**{name: match(groups.dropna(), literals)}).fillna(
                    {name: groups}
                )
        return table

    def arguments(self, table: pd.DataFrame, roles: dict[str, str], zone: tzinfo) -> dict[str, Any]:
        """Its arguments read as cells are: `DE` also means `Germany`, and a date is local."""
        kwargs, column = dict(self.kwargs), self.kwargs.get("column")
        role = roles[header_key(column)] if column and not self.is_about_header else ""
        if role in GROUPS and (listed := kwargs.get("value_set")):
            groups = pd.Series(table[column].dropna().unique())
            absent = match(pd.Series(listed, dtype=object), groups).isna()
            kwargs["value_set"] = [
                *groups[match(groups, listed).notna()],
                *(value for value, is_absent in zip(listed, absent, strict=True) if is_absent),
            ]
        if role in ("time", "outcome_time"):
            for bound in {"min_value", "max_value"} & {key for key in kwargs if kwargs[key]}:
                moment = to_times(pd.Series([kwargs[bound]], name=bound), zone=zone)[0]
                kwargs[bound] = kwargs[bound] if pd.isna(moment) else moment.to_pydatetime()
        return kwargs

    def header_table(self, header: list[str], roles: dict[str, str]) -> pd.DataFrame:
        """An empty table with the source's columns, each spelled as this rule spells it."""
        listed = [*self.columns, *(self.kwargs.get("column_set") or ())]
        spelled = {header_key(name): name for name in listed}
        names = [spelled.get(header_key(name), name) for name in header]
        # A role, or a column of `source.rename`, is there under another name.
        if (column := self.kwargs.get("column")) and column not in names:
            names += [column] if header_key(column) in roles else []
        return pd.DataFrame(columns=names)


def _strings(condition: Any, key: str, found: bool = True) -> Iterator[str]:
    """The text under `key` anywhere in a structured condition. A plain one is all text."""
    if isinstance(condition, str) and found:
        yield condition
    elif isinstance(condition, list):
        for part in condition:
            yield from _strings(part, key, found)
    elif isinstance(condition, dict):
        for name, part in condition.items():
            yield from _strings(part, key, name == key)


def _describe(kind: str, kwargs: dict[str, Any]) -> str:
    """`score to be between (min_value 0, max_value 1)`."""
    columns = ", ".join(Rule(kind, kwargs, "").columns)
    words = kind.removeprefix("expect_").removeprefix("column_").removeprefix("values_")
    given = {key: value for key, value in kwargs.items() if key not in _COLUMN_KEYS}
    arguments = ", ".join(f"{key} {value}" for key, value in given.items() if value is not None)
    detail = f" ({arguments[:80]}{'…' * (len(arguments) > 80)})" if arguments else ""
    return f"{columns} {words.replace('_', ' ')}{detail}".strip()
