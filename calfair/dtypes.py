"""The column types that calfair asks for by name, so that pandas 2.3 and 3 give the same values."""

import numpy as np
import pandas as pd
import pyarrow as pa

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
"""What pandas 3 calls `str`. In pandas 2 that name turns a blank into the word `nan`."""


def from_arrow(table: pa.Table) -> pd.DataFrame:
    texts = {pa.string(): TEXT, pa.large_string(): TEXT}
    return table.to_pandas(types_mapper=texts.get, date_as_object=False, use_threads=False)
