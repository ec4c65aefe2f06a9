"""Tell from a table's dates up to when a model that is fitted on it was trained."""

import pandas as pd

from calfair.errors import DataError
from calfair.sources.parsing.cells import to_times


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
