"""The column types that calfair asks for by name, so that pandas 2.3 and 3 give the same values."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
"""What pandas 3 calls `str`. In pandas 2 that name turns a blank into the word `nan`."""
_TEXTS = {pa.string(): TEXT, pa.large_string(): TEXT}


def from_arrow(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper=_TEXTS.get, date_as_object=False, use_threads=False)


def arrays_of(table: pa.Table) -> dict[str, Any]:
    """A table's columns, where a frame would cost more than the work. Times are naive, in UTC."""
    return {
        name: TEXT.__from_arrow__(column) if column.type in _TEXTS else column.to_numpy()
        for name, column in zip(table.schema.names, table.columns, strict=True)
    }
