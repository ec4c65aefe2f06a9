"""What was known about each lead's outcome at a given moment."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from calfair.config.source import Outcomes
from calfair.metrics.tally import PENDING, UNRESOLVED, Rows
from calfair.schema import UNKNOWN_OUTCOME


def instants(times: pd.Series | np.ndarray) -> np.ndarray:
    """UTC times as naive numpy values, which compare far faster."""
    return np.asarray(times.array if isinstance(times, pd.Series) else times, "datetime64[us]")


def instant(moment: datetime) -> np.datetime64:
    return pd.Timestamp(moment).as_unit("us").to_datetime64()


def moment_of(instant: np.datetime64) -> datetime:
    return instant.astype(datetime).replace(tzinfo=UTC)


def won_in_time(rows: Rows, outcomes: Outcomes) -> np.ndarray:
    """Won within `matures_after`. A win with no time counts as known at maturity."""
    deadline = instants(rows["time"]) + np.timedelta64(outcomes.matures_after)
    return (np.asarray(rows["outcome"]) == 1) & ~(instants(rows["outcome_time"]) > deadline)


def outcome_columns(rows: Rows, *, as_of: datetime, outcomes: Outcomes) -> dict[str, np.ndarray]:
    """`label`, `blank` and `late_win`, from nothing later than `as_of`."""
    now, outcome = instant(as_of), np.asarray(rows["outcome"])
    mature = instants(rows["time"]) + np.timedelta64(outcomes.matures_after) <= now
    known = (outcome >= 0) & ~(instants(rows["outcome_time"]) > now)
    won = won_in_time(rows, outcomes)
    resolved = known | ((outcomes.blank_means == "lost") & (outcome != UNKNOWN_OUTCOME))
    return {
        "label": np.where(mature, np.where(resolved, won, UNRESOLVED), PENDING).astype(np.int8),
        "blank": mature & ~known,
        "late_win": mature & known & (outcome == 1) & ~won,
    }


def label(rows: Rows, *, as_of: datetime, outcomes: Outcomes) -> np.ndarray:
    """1 for won, 0 for lost, or `PENDING` or `UNRESOLVED`."""
    return outcome_columns(rows, as_of=as_of, outcomes=outcomes)["label"]
