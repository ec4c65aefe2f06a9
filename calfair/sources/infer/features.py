"""Decide whether a column makes a feature, and with which of the paper's encodings."""

import pandas as pd

from calfair.config.model import Feature
from calfair.sources.infer.profile import ColumnProfile
from calfair.sources.parsing.cells import to_numbers, to_text
from calfair.sources.parsing.text import EMAIL

DATE = "holds dates"

_SEPARATORS = "[;,|]"
_MOSTLY = 0.9
_MOST_ITEMS = 100
_FEW_VALUES = 20
_LARGEST = 1e30
"""Trees compare in float32, and a polynomial takes fourth powers."""


def judge(column: ColumnProfile) -> Feature | str:
    """The column's encoding, or why it is no feature."""
    values = to_text(column.values) if column.numbers is None else column.numbers
    filled = values.dropna()
    distinct = filled.nunique()
    if distinct + values.hasnans < 2:
        return "has one value" if distinct else "is empty"
    if column.is_named("id|uuid|guid|unnamed") and not column.is_email:
        return "is an id" if distinct > _FEW_VALUES else Feature(encoding="category")
    if column.is_time:
        return DATE
    if column.numbers is not None:
        return _judge_numbers(filled)
    if distinct > _FEW_VALUES and (word := _among_numbers(filled)):
        return f"holds numbers, but also text such as {word[:40]!r}"
    return Feature(encoding="email") if column.is_email else _judge_text(filled, distinct)


def _among_numbers(text: pd.Series) -> str | None:
    """The commonest other cell, if most are numbers."""
    others = text[to_numbers(text, decimal=".").isna()]
    shown = others[~others.str.contains(EMAIL)]
    return str(shown.mode().iloc[0]) if len(shown) and len(others) < 0.2 * len(text) else None


def _judge_numbers(numbers: pd.Series) -> Feature | str:
    if len(numbers) > _FEW_VALUES and (numbers.diff() == 1).mean() >= _MOSTLY:
        return "counts the rows"
    return (
        "holds numbers over 1e30" if numbers.abs().max() > _LARGEST else Feature(encoding="number")
    )


def _judge_text(text: pd.Series, distinct: int) -> Feature | str:
    if _holds_lists(text):
        return Feature(encoding="count")
    # A category's values are saved with the model, and an address must never be.
    if distinct > max(_FEW_VALUES, len(text) / 10) or text.str.contains(EMAIL).any():
        return "is an id or free text"
    return Feature(encoding="category")


def _holds_lists(text: pd.Series) -> bool:
    """Few items make many different cells. `Paris, France` has more items than cells."""
    cells = text.drop_duplicates()
    if cells.str.contains(_SEPARATORS).mean() < 0.5:
        return False
    items = cells.str.split(_SEPARATORS).explode().str.strip().nunique()
    return items <= _MOST_ITEMS and items < len(cells)
