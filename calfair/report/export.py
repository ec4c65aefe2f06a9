"""A frame as a CSV file that a spreadsheet opens without running anything."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from calfair.dtypes import TEXT
from calfair.errors import ConfigError
from calfair.report.sheets import CELL_START, FORMULA_START, as_text

_COULD_START = f"(?:{CELL_START}){FORMULA_START}"
_NUMBER = r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?%?"


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    columns = [pa.array(_inert(values), from_pandas=True) for _, values in frame.items()]
    table = pa.table(columns, names=[as_text(str(name)) for name in frame])
    try:
        with path.open("wb") as file:
            pyarrow.csv.write_csv(table, file)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None


def _inert(values: pd.Series) -> pd.Series:
    """A signed number is no formula, so it stays as it is."""
    if values.dtype.kind != "O":
        return values
    text = values.astype(TEXT)
    risky = text.str.contains(_COULD_START) & ~text.str.fullmatch(_NUMBER)
    return text.mask(risky, text[risky].map(as_text)) if risky.any() else text
