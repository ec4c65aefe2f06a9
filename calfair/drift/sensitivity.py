"""What a group's volume lets the test see, so that silence is not taken for a pass."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from calfair.drift.panel import Panel
from calfair.drift.weeks import Floats
from calfair.drift.windows import EVERY, SPACED

_RATIOS = np.arange(20)[:, None] / 20
_RECENT_WEEKS = 26


def detectable(panel: Panel, weeks_seen: float) -> tuple[Floats, Floats, Floats]:
    """Three arrays by group, with NaN where a year of leads would not be enough.

    They are its trials a week, the mildest ratio whose expected z passes its limit within a year,
    and the weeks that takes at a ratio of 0.5.
    """
    weeks = min(max(weeks_seen, 1), _RECENT_WEEKS)
    recent = panel.windows().now[SPACED == _RECENT_WEEKS]
    # What mature leads leave to the early test is not lost.
    rule = replace(panel.rule, beside_early=False)

    def caught(ratio: Floats | float, after: NDArray) -> NDArray[np.bool_]:
        expected = replace(recent, own=ratio * recent.other).discounted(weeks / after[:, None])
        return rule.evidence(expected, 1.0) > rule.limits(panel.parts, after, expected.ratio)

    in_a_year, halved = caught(_RATIOS, EVERY[-1:]), caught(0.5, EVERY)
    return (
        panel.weekly.trials[:_RECENT_WEEKS].sum(0) / weeks,
        np.where(in_a_year.any(0), (in_a_year * _RATIOS).max(0), np.nan),
        np.where(halved.any(0), halved.argmax(0) + 1, np.nan),
    )
