"""Find the release at which a gap opened."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import xlogy

from calfair.diagnosis.gap import Gap
from calfair.metrics.labels import instant
from calfair.results.causes import Cause
from calfair.words import day, percent

_EVIDENCE = 9.0
"""The deviance that a break at the release must reach: a z of 3."""
_NEARLY_BEST, _PART_OF_BEST = 6.0, 0.1
"""How far it may fall short of the best break on any day: this much, and this part of the best."""
_WINS_Z, _PART_OF_MOVE = 2.0, 0.5


class Release(NamedTuple):
    at: datetime
    what: Literal["model", "cut"]
    version: str


def find_release(gap: Gap, releases: Sequence[Release]) -> list[Cause]:
    """The release that dates the gap about as well as any day does, if there is one."""
    if not (gap.is_change and releases):
        return []
    days = np.arange(gap.time.min(), gap.time.max(), np.timedelta64(1, "D"))
    moments = np.array([instant(each.at) for each in releases])
    deviance = _deviances(gap, np.concatenate([moments, days]))
    at = int(deviance[: len(releases)].argmax())
    if deviance[at] < max(_EVIDENCE, deviance.max() * (1 - _PART_OF_BEST) - _NEARLY_BEST):
        return []
    release, later = releases[at], gap.time > moments[at]
    if _wins_moved_too(gap):
        return []
    before, after = gap.trials.rate(gap.own & ~later), gap.trials.rate(gap.own & later)
    share = gap.share_in(np.flatnonzero(gap.own & gap.recent & later))
    event = "went live" if release.what == "model" else "was set"
    summary = (
        f"When {release.what} {release.version} {event} on {day(release.at)}, {gap.rate_name} for "
        f"{gap.who} {gap.figures(percent(before), percent(after))}; {percent(share)} of the gap is "
        "in the leads since."
    )
    figures = {"share": share, "before": before, "after": after, "summary": summary}
    return [Cause(kind="release", column=release.what, value=release.version, **figures)]


def _wins_moved_too(gap: Gap) -> bool:
    """Whether PPV moved with the wins among all the group's leads, which no release can change."""
    if gap.metric != "ppv" or gap.wins is None:
        return False
    wins = replace(gap, trials=gap.wins)
    if wins.z * np.sign(gap.size) < _WINS_Z:
        return False
    return wins.size / wins.expected / (gap.size / gap.expected) > _PART_OF_MOVE


def _deviances(gap: Gap, moments: np.ndarray) -> np.ndarray:
    """The evidence of a break at each moment, in the gap's direction.

    Given all the group's hits, those after the moment are binomial, at a chance that follows from
    its trials and the comparator's rate on either side.
    """
    own, other = (_around(gap, side, moments) for side in (gap.own, gap.other))
    hits, expected = own[0], own[1] * (other[0] + 0.5) / (other[1] + 1)
    expected = np.maximum(expected * hits.sum(axis=0) / expected.sum(axis=0), 1e-9)
    deviance = 2 * xlogy(hits, hits / expected).sum(axis=0)
    trials, rate = gap.trials, gap.trials.rate(gap.own)
    dispersion = max(1 - rate, 0.1) * trials.weight[gap.own].sum() / trials.size(gap.own)
    return deviance / dispersion * ((hits[1] - expected[1]) * gap.size > 0)


def _around(gap: Gap, side: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Hits and trials × up to and after × moments."""
    leads = gap.tried(np.flatnonzero(side))
    leads = leads[np.argsort(gap.time[leads], kind="stable")]
    ends = np.searchsorted(gap.time[leads], moments, side="right")
    sums = [np.r_[0, each[leads].cumsum()] for each in (gap.trials.hit, gap.trials.weight)]
    return np.array([[each[ends], each[-1] - each[ends]] for each in sums])
