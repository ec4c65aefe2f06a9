"""How far back the rolling hold-out reaches."""

from datetime import timedelta

import numpy as np
from numpy.typing import ArrayLike

from calfair.config.model import Calibration


def first_day(
    days: ArrayLike, leads: ArrayLike, wins: ArrayLike, *, last_day: int, settings: Calibration
) -> int:
    """The hold-out's first day, from the mature leads and wins of each day (ascending).

    It is `settings.holdout` long, shortened to the newest `max_leads`, and then widened until it
    holds `min_wins` wins and as many losses, or all there is.
    """
    nominal = last_day + 1 - max(settings.holdout // timedelta(days=1), 1)
    known = np.asarray(days) <= last_day
    if not known.any():
        return nominal
    newest_first = np.asarray(days)[known][::-1]
    leads, wins = (np.asarray(counts)[known][::-1].cumsum() for counts in (leads, wins))

    def day_reaching(total: np.ndarray, needed: int) -> int:
        return int(newest_first[min(int(np.searchsorted(total, needed)), len(total) - 1)])

    full = day_reaching(leads, settings.max_leads) if leads[-1] > settings.max_leads else nominal
    return min(max(nominal, full), day_reaching(np.minimum(wins, leads - wins), settings.min_wins))
