"""Count the wins of a second table that match no lead, and doubt the table if many do not."""

from datetime import datetime, timedelta

import pandas as pd

from calfair.monitor.ingest.rewrites import Doubt, exceeds, files_of

_USUAL = {1: 0.25, 2: 0.03}
"""The share of wins that may be of leads older than the export, so many maturities after it
starts."""
_ACCEPTED_MARGIN = 0.1


def doubt_wins(
    wins: pd.DataFrame,
    *,
    leads_from: datetime,
    leads_through: datetime,
    matures_after: timedelta,
    accepted_share: float | None,
) -> Doubt | None:
    """`wins` holds each new win's `outcome_time` and whether it `matched`.

    A win dated after the newest lead is left out, since its lead may be yet to come.
    """
    times, unmatched = wins["outcome_time"], ~wins["matched"]
    allowed = 0 if accepted_share is None else min(accepted_share + _ACCEPTED_MARGIN, 0.99)
    for maturities, usual in _USUAL.items():
        due = ~((times < leads_from + maturities * matures_after) | (times > leads_through))
        if exceeds(int(unmatched[due].sum()), int(due.sum()), max(usual, allowed)):
            return Doubt(
                f"{files_of(wins)}: {unmatched.sum():,} of {len(wins):,} new wins match no lead.",
                "Check that both tables write their ids alike and cover the same leads.",
                wins[unmatched],
                "this win matches no lead",
            )
    return None
