"""Turn cells of any type into Arrow text, which every converter starts from."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from calfair.dtypes import TEXT
from calfair.errors import DataError

EMAIL = r"[^\s@]+@[^\s@]+"
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "\\n", "-", "?")
NOT_YET = ("open", "pending", "unknown", "in progress", "tbd", "0000-00-00", "0000-00-00 00:00:00")


class AmbiguousError(DataError):
    """Cells can be read in two ways, and nothing seen so far tells which."""


def cell_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | tuple | np.ndarray):
        return ";".join(cell_text(item) or "" for item in value)
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, bytes):
        return value.hex()
    if pd.isna(value):
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return value.isoformat() if isinstance(value, date) else str(value)


def text_array(cells: Sequence[Any]) -> pa.Array:
    return pa.array([cell_text(cell) for cell in cells], pa.large_string())


def as_text(values: pd.Series) -> pa.Array:
    """Without padding. Arrow writes a float32 as its shortest decimal, so 0.7 stays 0.7."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes = values.cat.codes.to_numpy()
        return as_text(pd.Series(values.cat.categories)).take(pa.array(codes, mask=codes < 0))
    if values.dtype in (object, np.float64, "Float64"):
        array = text_array(values.tolist())
    else:
        array = pa.chunked_array(pa.array(values, from_pandas=True)).combine_chunks()
    return pc.utf8_trim(array.cast(pa.large_string()), " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff")


def is_among(text: pa.Array, words: Sequence[str]) -> np.ndarray:
    """Nulls count as among them."""
    return mask(pc.is_in(pc.ascii_lower(text), pa.array([*words, None], pa.large_string())))


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(text, pattern))


def mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def only_where(text: pa.Array, keep: np.ndarray) -> pa.Array:
    return pc.if_else(keep, text, None)


def by_distinct(text: pa.Array, convert: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
    """Convert each distinct cell once."""
    encoded = pc.dictionary_encode(text.fill_null(""))
    return convert(encoded.dictionary)[encoded.indices.to_numpy()]


def as_series(values: Any, like: pd.Series) -> pd.Series:
    if isinstance(values, pa.Array):
        values = pd.array(values, dtype=TEXT)
    return pd.Series(values, index=like.index, name=like.name, copy=False)


def cast_or_none(text: pa.Array, *kinds: pa.DataType) -> pa.Array | None:
    """The fast way, for a column in which every cell is blank or written the standard way.

    The cells are cast to each kind in turn, and none may lose anything.
    """
    filled = pc.if_else(pc.equal(text, ""), None, text)
    try:
        # Arrow builds an error for every bad cell, so a column in another style fails early here.
        reduce(pc.cast, kinds, filled.drop_null().slice(0, 100))
        return reduce(pc.cast, kinds, filled)
    except pa.ArrowInvalid:
        return None
