"""Which of a table's other columns make features, and with which of the paper's encodings."""

import re

import pandas as pd

from calfair.config.model import Feature
from calfair.errors import DataError
from calfair.intake.cells import to_times
from calfair.intake.text import EMAIL

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|unnamed.*|row|)$)|[a-z]I[dD]$")
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{2}|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2}"
_SEPARATORS = "[;,|]"
_MOSTLY = 0.9
_MOST_ITEMS = 100
_FEW_VALUES = 20

DATE = "holds dates"


def judge(values: pd.Series) -> Feature | str:
    """The column's encoding, or why it is no feature."""
    filled = values.dropna()
    distinct = filled.nunique()
    if distinct + values.hasnans < 2:
        return "has one value" if distinct else "is empty"
    if _ID_NAME.search(str(values.name)) and distinct > _FEW_VALUES:
        return "is an id"
    if values.dtype.kind == "f":
        return "counts the rows" if _counts_rows(filled) else Feature(encoding="number")
    return _judge_text(filled, distinct)


def _counts_rows(numbers: pd.Series) -> bool:
    return len(numbers) > _FEW_VALUES and bool((numbers.diff().iloc[1:] == 1).mean() >= _MOSTLY)


def _judge_text(text: pd.Series, distinct: int) -> Feature | str:
    if text.str.contains(EMAIL).mean() >= 0.5:
        return Feature(encoding="email")
    if text.str.match(_DATE).mean() >= _MOSTLY:
        return DATE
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


def latest_date(dates: pd.DataFrame) -> pd.Timestamp | None:
    """The last moment in any complete column that lies in the past, as the rows' own time does."""
    ends = []
    for name in dates:
        try:
            times = to_times(dates[name])
        except DataError:  # Its days cannot be told from its months.
            continue
        if times.notna().mean() >= 0.99 and times.max() <= pd.Timestamp.now("UTC"):
            ends.append(times.max())
    return max(ends, default=None)
