"""Convert cells to numbers, flags, times, ids or text.

Each converter takes a Series of any type, keeps its index, and gives null where a cell is blank
or cannot be read; `unreadable` tells the two apart. What the cells settle, such as the order of
day and month, goes into `memory`, where a later batch that cannot settle it finds it.
"""

from collections.abc import Sequence
from datetime import UTC, tzinfo
from hashlib import sha256

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from calfair.sources.parsing.numbers import NumberColumn
from calfair.sources.parsing.text import (
    EMAIL,
    NO_VALUE,
    NOT_YET,
    as_series,
    as_text,
    by_distinct,
    is_among,
    mask,
    matches,
    only_where,
    text_array,
)
from calfair.sources.parsing.times import TimeColumn, is_placeholder, plausible, to_utc
from calfair.spelling import FLAGS, as_word, is_same_word

_BOOLEANS = ("true", "false", "wahr", "falsch", "vrai", "faux")
_ERROR = r"^(#[\p{Lu}¡¿/0 ]+[!?]|#{3,}|Err:\d{3})$"


def to_numbers(
    values: pd.Series,
    *,
    decimal: str | None = None,
    highest: float | None = None,
    memory: dict[str, str] | None = None,
) -> pd.Series:
    """Finite float64. `highest`, the top of the scale, settles `1,000` and `45%`."""
    if values.dtype.kind in "biu" or values.dtype in (np.float64, "Float64"):
        numbers = values.to_numpy(np.float64, na_value=np.nan)
    elif values.dtype.kind == "f":
        numbers = as_text(values).cast(pa.float64()).to_numpy(zero_copy_only=False)
    else:
        point_is_usual = values.attrs.get("separator") != ";" and (highest or 0) <= 1000
        memory = {} if memory is None else memory
        column = NumberColumn(str(values.name), decimal, highest, point_is_usual, memory)
        numbers = column.parse(as_text(values))
    return as_series(np.where(np.isfinite(numbers), numbers, np.nan), values)


def with_booleans(values: pd.Series, numbers: pd.Series) -> pd.Series:
    """Fill in 1 and 0 where `to_numbers` met True and False, as a typed file would give them."""
    failed = unreadable(values, numbers)
    if not failed.any():
        return numbers
    return numbers.mask(failed & is_among(as_text(values), _BOOLEANS), to_flags(values))


def to_flags(values: pd.Series, *, positive: str | Sequence[str] | None = None) -> pd.Series:
    """1 or 0, from words such as yes and lost. Given `positive` values, every other is 0."""
    wanted = [
        as_word(word) for word in ([positive] if isinstance(positive, str) else positive or ())
    ]
    if values.dtype.kind in "biuf" and not wanted:
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        return as_series(np.where((numbers == 0) | (numbers == 1), numbers, np.nan), values)

    def convert(text: pa.Array) -> np.ndarray:
        return np.array([_flag(as_word(cell), wanted) for cell in text.to_pylist()], np.float64)

    return as_series(by_distinct(as_text(values), convert), values)


def to_times(
    values: pd.Series,
    *,
    zone: tzinfo = UTC,
    date_order: str | None = None,
    memory: dict[str, str] | None = None,
) -> pd.Series:
    """`datetime64[us, UTC]`. A time that names no zone is in `zone`."""
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        times = plausible(values.dt.tz_convert(None).to_numpy())
    elif isinstance(values.dtype, np.dtypes.DateTime64DType):
        times = to_utc(values.to_numpy(), zone)
    else:
        column = TimeColumn(str(values.name), zone, date_order, {} if memory is None else memory)
        times = column.parse(as_text(values))
    return as_series(times, values).dt.tz_localize("UTC")


def to_ids(values: pd.Series) -> pd.Series:
    """Text, so `007` is not `7`. An email address becomes a digest, the same in any letter case."""
    text = as_text(values)
    text = only_where(text, ~is_among(text, [word for word in NO_VALUE if word != "na"]))
    if mask(pc.ends_with(text, ".0")).any():
        text = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    emails = has_email(text)
    if emails.any():
        digests = [sha256(cell.lower().encode()) for cell in text.filter(emails).to_pylist()]
        hidden = text_array([f"sha256:{digest.hexdigest()[:32]}" for digest in digests])
        text = pc.replace_with_mask(text, pa.array(emails), hidden)
    return as_series(text, values)


def to_text(values: pd.Series) -> pd.Series:
    """Text without padding; null where empty."""
    text = as_text(values)
    return as_series(only_where(text, mask(pc.not_equal(text, ""))), values)


def unreadable(values: pd.Series, converted: pd.Series) -> np.ndarray:
    """Where a converter gave null for a cell that was not blank."""
    failed = converted.isna().to_numpy(copy=True)
    if failed.any():
        failed[failed] = ~is_among(as_text(values[failed]), NO_VALUE + NOT_YET)
    return failed


def has_email(cells: pa.Array | pd.Series) -> np.ndarray:
    text = pa.array(cells) if isinstance(cells, pd.Series) else cells
    found = mask(pc.match_substring(text, "@"))
    return matches(text, EMAIL) if found.any() else found


def has_error(values: pd.Series) -> np.ndarray:
    """Where a cell is a spreadsheet's error in any language: `#REF!`, `#WERT!`, `####`."""
    if values.dtype.kind != "O":
        return np.zeros(len(values), bool)
    text = as_text(values)
    found = mask(pc.starts_with(text, "#")) | mask(pc.starts_with(text, "Err:"))
    return matches(text, _ERROR) if found.any() else found


def without_placeholders(values: pd.Series, times: pd.Series) -> pd.Series:
    """The cells, blank where `to_times` met a date that stands for none."""
    failed = unreadable(values, times)
    return values.mask(failed & is_placeholder(as_text(values))) if failed.any() else values


def _flag(word: str, positive: list[str]) -> float:
    if word in positive:
        return 1.0
    if word in NO_VALUE or word in NOT_YET or word.startswith("#"):
        return np.nan
    if not positive:
        return FLAGS.get(word, np.nan)
    return float(any(is_same_word(word, wanted) for wanted in positive))
