"""Decide what an export may change about a lead that has been seen before.

An export is a claim. It may fill blanks and correct a lead's group, time, outcome and decision.
The score, model version and features stand as first seen, because a CRM re-scores old leads.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from calfair.metrics.labels import instant, instants
from calfair.schema import GROUPS, OUTCOME, SEGMENT
from calfair.spelling import MISSING

_MINUTE = np.timedelta64(60, "s")
_WIDEST_ZONE_SHIFT = np.timedelta64(14, "h")


@dataclass(frozen=True)
class Correction:
    """A kind of change to stored leads, of which only so many are normal."""

    does: str
    """Completes "The export ... of 12 stored leads"."""
    at_risk: Callable[[pd.DataFrame], pd.Series]
    """The stored leads that could be changed in this way."""
    usual_share: float = 0.02


def _any(stored: pd.DataFrame) -> pd.Series:
    return stored["time"].notna()


CORRECTIONS = {
    "regrouped": Correction("blanks or changes the group", _any),
    "moved": Correction("changes the time", _any),
    "win": Correction("takes back the win", lambda stored: stored["outcome"] == 1),
    "loss": Correction("blanks the loss", lambda stored: stored["outcome"] == 0),
    "win_time": Correction("blanks or changes the win's date", lambda rows: rows["outcome"] == 1),
    "yes": Correction("takes back the selection", lambda stored: stored["decision"] == 1),
    "no": Correction("blanks the decision", lambda stored: stored["decision"] == 0),
    # A no may turn into a yes, but a column that says yes of everyone is broken.
    "new_win": Correction("makes a win", lambda stored: stored["outcome"] != 1, 0.9),
    "new_yes": Correction("makes a selection", lambda stored: stored["decision"] != 1, 0.9),
}
OF_OUTCOME = ("win", "loss", "win_time", "new_win")


def differs(one: pd.DataFrame, other: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Whether each row has another value in any of the columns. Two blanks are equal."""
    found = np.zeros(len(one), bool)
    for name in columns:
        found |= ((one[name] != other[name]) & (one[name].notna() | other[name].notna())).to_numpy()
    return found


def reconcile(claims: pd.DataFrame, earlier: pd.DataFrame, rescored: np.ndarray) -> pd.DataFrame:
    """The claims, less what does not count as a correction of their earlier copies.

    Both frames have the same index. `rescored` marks the claims with another score or features.
    """
    merged = claims.copy()
    for name in {"time", "outcome_time"}.intersection(claims):
        # A spreadsheet drops the seconds, by cutting or by rounding.
        same = abs(instants(claims[name]) - instants(earlier[name])) < _MINUTE
        merged[name] = claims[name].mask(same, earlier[name])
    for name in SEGMENT.columns(claims):
        # It stands as first seen, as a feature does, but may be filled in.
        merged[name] = earlier[name].fillna(claims[name]) if name in earlier else claims[name]
    if "time" in claims:
        again = _scored_again(instants(merged["time"]) - instants(earlier["time"]), rescored)
        for name in {"time", "decision"}.intersection(claims):
            merged[name] = merged[name].mask(again & earlier[name].notna(), earlier[name])
        keeps_outcome = again & claims["outcome"].isna()
    else:
        # In a table of outcomes, a later win in another file is a further deal.
        later = (claims["outcome_time"] > earlier["outcome_time"]) & (earlier["outcome"] == 1)
        keeps_outcome = later & (claims["source"] != earlier["source"])
    for name in OUTCOME:
        merged[name] = merged[name].mask(keeps_outcome, earlier[name])
    return merged


def _scored_again(delay: np.ndarray, rescored: np.ndarray) -> np.ndarray:
    """Which claims are a later scoring of their lead, rather than a correction of its time.

    Later copies are judged together: with a coarse score, many a re-scoring gives the same one.
    Copies that are all later by the same few hours have lost their time zone.
    """
    later = delay > np.timedelta64(0, "us")
    if not later.any() or rescored[later].mean() <= 0.5:
        return np.zeros(len(delay), bool)
    shifts, counts = np.unique(delay[later], return_counts=True)
    is_zone_shift = counts.max() > max(later.sum() / 2, 1)
    return later & ~(is_zone_shift and shifts[counts.argmax()] <= _WIDEST_ZONE_SHIFT)


def corrections(
    merged: pd.DataFrame, stored: pd.DataFrame, settled_through: datetime
) -> pd.DataFrame:
    """A column for each of `CORRECTIONS` that applies, true where a lead is changed in that way.

    Filling a blank is none, and nor is a change to a decision that had not settled.
    """
    won, was_won = merged["outcome"] == 1, stored["outcome"] == 1
    dated = stored["outcome_time"].notna()
    found = {
        "win": was_won & ~won,
        "loss": (stored["outcome"] == 0) & merged["outcome"].isna(),
        "win_time": was_won & won & dated & differs(merged, stored, ["outcome_time"]),
    }
    if "time" in merged:
        found["new_win"] = won & ~was_won
        found["moved"] = merged["time"] != stored["time"]
        found["regrouped"] = np.any(
            [
                (merged[name] != stored[name]) & (stored[name].fillna(MISSING) != MISSING)
                for name in GROUPS.columns(merged)
            ],
            axis=0,
        )
    if "decision" in merged:
        now, was = merged["decision"], stored["decision"]
        settled = instants(stored["time"]) <= instant(settled_through)
        found["yes"] = settled & (was == 1) & (now != 1)
        found["no"] = settled & (was == 0) & now.isna()
        found["new_yes"] = settled & (was != 1) & (now == 1)
    return pd.DataFrame(found, index=merged.index)
