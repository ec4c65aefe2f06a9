"""Read one expectation of a suite: the columns that it names, and what it asks of them."""

import keyword
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from calfair.sources.parsing.blocks import header_key

_COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")
_ABOUT_HEADER = re.compile(r"expect_(table_column|column_to_exist)")
_ABOUT_ROWS = re.compile(
    r"expect_(column_(pair_)?values|column_value_lengths|multicolumn|select_column_values)_"
)
_ABOUT_TEXT = re.compile(r"_value_lengths_|_match_(regex|like|strftime|json)|_parseable$")
_ABOUT_NUMBERS = re.compile(r"_(mean|median|sum|stdev|quantile|z_scores)_|_greater_than_b$")
_ABOUT_RANGE = re.compile(r"expect_column_(values|min|max)_to_be_between")
_COMPARES_ROWS = re.compile(r"_to_be_(unique|increasing|decreasing|of_type|in_type_list)$")
_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_COL = re.compile(r"""\bcol\(["'](.*?)["']\)""")
_NAME = re.compile(r"`([^`]+)`|(?<![\w.@])([^\W\d]\w*)\b(?!\s*(?:\(|=[^=]))")
"""A column in a pandas query, which is neither a method, a function nor its argument."""
_NOT_COLUMNS = {*keyword.kwlist, "index", "inf"}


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
        severity = kwargs.pop("severity", entry.get("severity"))
        name = str(entry.get("description") or _describe(kind, kwargs))
        return cls(kind, kwargs, name, str(severity).lower() not in ("warning", "info"))

    @property
    def columns(self) -> list[str]:
        named = [self.kwargs[key] for key in _COLUMN_KEYS if key in self.kwargs]
        return [str(name) for names in named for name in np.atleast_1d(names)]

    @property
    def condition_columns(self) -> list[str]:
        condition = self.kwargs.get("row_condition")
        if not isinstance(condition, str):
            return list(_strings(condition, "name"))
        names = map("".join, _NAME.findall(_QUOTED.sub("0", condition)))
        return _COL.findall(condition) or [name for name in names if name not in _NOT_COLUMNS]

    @property
    def literals(self) -> list[str]:
        """The text that its row condition compares with."""
        condition = self.kwargs.get("row_condition")
        if isinstance(condition, str):
            return [text for _, text in _QUOTED.findall(_COL.sub("", condition))]
        return list(_strings(condition, "parameter"))

    @property
    def types(self) -> list[str]:
        """The types that it allows, if it is about a column's type."""
        listed = self.kwargs.get("type_list") or [self.kwargs.get("type_")]
        return [str(name) for name in listed if name]

    @property
    def is_about_header(self) -> bool:
        return bool(_ABOUT_HEADER.match(self.type))

    @property
    def is_about_text(self) -> bool:
        return bool(_ABOUT_TEXT.search(self.type))

    @property
    def lists_text(self) -> bool:
        return any(isinstance(value, str) for value in self.kwargs.get("value_set") or ())

    @property
    def needs_numbers(self) -> bool:
        given = [] if self.lists_text else list(self.kwargs.get("value_set") or ())
        if _ABOUT_RANGE.match(self.type):
            given = [self.kwargs.get("min_value"), self.kwargs.get("max_value")]
        has_number = any(isinstance(value, int | float) for value in given)
        return has_number or bool(_ABOUT_NUMBERS.search(self.type))

    @property
    def needs_whole_table(self) -> bool:
        """Whether its verdict on a row, if it gives one, depends on the other rows."""
        row_by_row = _ABOUT_ROWS.match(self.type) and not _COMPARES_ROWS.search(self.type)
        return not row_by_row or self.kwargs.get("mostly", 1) != 1

    def renamed(self, names: Mapping[str, str]) -> dict[str, Any]:
        """Its arguments that name columns, with other names for them."""
        named = {key: self.kwargs[key] for key in _COLUMN_KEYS if key in self.kwargs}
        return {
            key: [names[str(each)] for each in name] if isinstance(name, list) else names[str(name)]
            for key, name in named.items()
        }

    def header_table(self, header: list[str], roles: Mapping[str, str]) -> pd.DataFrame:
        """An empty table with the source's columns, each spelled as this rule spells it."""
        listed = [*self.columns, *(self.kwargs.get("column_set") or ())]
        spelled = {header_key(name): name for name in listed}
        names = [spelled.get(header_key(name), name) for name in header]
        # A role, or a column of `source.rename`, is there under another name.
        if (column := self.kwargs.get("column")) and column not in names:
            names += [column] if header_key(column) in roles else []
        return pd.DataFrame(columns=names)


def _strings(condition: Any, key: str, found: bool = False) -> Iterator[str]:
    """The text under `key` anywhere in a structured condition."""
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
