"""What a group's volume lets the test see, so that silence is not taken for a pass."""

from dataclasses import replace

import numpy as np

from calfair.drift.panel import Panel
from calfair.drift.scan import WINDOWS
from calfair.drift.weeks import Floats

_RATIOS = np.arange(20) / 20
_HALF = 10
_RECENT_WEEKS = 26


def detectable(panel: Panel, weeks_seen: float) -> tuple[Floats, Floats, Floats]:
    """For each group: its trials a week, the mildest ratio whose expected z reaches the limit
    within a year, and the weeks that takes at a ratio of 0.5. NaN where a year is not enough.
    """
    weeks = min(max(weeks_seen, 1), _RECENT_WEEKS)
    recent = panel.windows(panel.reference).now[list(WINDOWS).index(_RECENT_WEEKS)]
    year = recent.discounted(weeks / WINDOWS[-1])
    ratios, rule = _RATIOS[:, None], panel.rule
    dropped = replace(year, own=ratios * year.other)
    seen = rule.beyond(dropped.ratio, 1.0, -1) & (rule.evidence(dropped, 1.0, -1) > panel.limits)
    mildest = np.where(seen.any(0), (seen * ratios).max(0), np.nan)

    lengths = np.arange(1, WINDOWS[-1] + 1)[:, None]
    halved = replace(recent, own=_RATIOS[_HALF] * recent.other).discounted(weeks / lengths)
    caught = (rule.evidence(halved, 1.0, -1) > panel.limits) & seen[_HALF]
    to_half = np.where(caught.any(0), caught.argmax(0) + 1, np.nan)
    return panel.weekly.trials[:_RECENT_WEEKS].sum(0) / weeks, mildest, to_half
