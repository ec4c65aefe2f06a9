"""Find the feature whose values moved a group's influence within one model.

The model is a fixed function, so its influence moves only when the leads do: the attribute counts
for more at some values of a feature, and the group now has more of those.
"""

from typing import NamedTuple

import numpy as np

from calfair.diagnosis.diagnose import explained_by
from calfair.diagnosis.gap import Gap, as_share
from calfair.diagnosis.inputs import changed_features
from calfair.diagnosis.segments import to_segments
from calfair.results.causes import Cause, Diagnosis
from calfair.words import decimal, listing, percent

TRAIN_WITHOUT = "Train a model without the attribute, and compare it with the live one."
_LEAST_SHARE = 0.4
_FEWEST = 20
"""With fewer earlier leads, a segment's influence is taken from its recent ones too."""
_SHIFT_Z = 3.5


class _Mix(NamedTuple):
    share: float
    """Of the move in influence, what the change of this feature's mix makes."""
    cause: Cause | None


def diagnose_influence(gap: Gap) -> tuple[list[Cause], Diagnosis]:
    """`gap.trials` holds the explained leads' probabilities: `hit` with the attribute's ΔP, and
    `weight` without it."""
    mixes = {name: _mix(gap, name) for name in sorted(gap.features)}
    broken = changed_features(gap, lambda name: mixes[name].share)
    shifts = [mix.cause for mix in sorted(mixes.values(), key=lambda m: -m.share) if mix.cause]
    causes = [each for each in broken if (each.share or 0) >= _LEAST_SHARE] or shifts[:1]
    if causes:
        return causes, explained_by(causes[0], gap)
    searched = f" Nothing stands out by {listing(list(mixes), 5)}." if mixes else ""
    return [], Diagnosis(
        summary=f"The model is the same, and no one feature accounts for the move.{searched}",
        advice=TRAIN_WITHOUT,
        settled=False,
    )


def _mix(gap: Gap, name: str) -> _Mix:
    both = np.concatenate([gap.base, gap.now])
    is_now = np.arange(len(both)) >= len(gap.base)
    segment = to_segments(gap.columns[name].iloc[both], typical=~is_now)
    size, trials = len(segment.categories), gap.trials
    cells = segment.codes + size * is_now
    leads, explained, served, without = (
        np.bincount(cells, each, 2 * size).reshape(2, size)
        for each in (None, (trials.weight[both] > 0) * 1.0, trials.hit[both], trials.weight[both])
    )
    used = np.array([np.ones(size), explained[0] < _FEWEST])
    usual = (used * served).sum(0) / np.maximum((used * without).sum(0), 1e-12)
    before, after = served.sum(1) / without.sum(1)
    parts = (without[1] / without[1].sum() - without[0] / without[0].sum()) * (usual - before)
    share = as_share(parts.sum() / (after - before)) if after != before else 0.0
    at = int(np.argmax(parts * (after - before)))
    was, became = leads[:, at] / leads.sum(1)
    pooled, bunch = leads[:, at].sum() / leads.sum(), trials.bunch[both].mean()
    error = np.sqrt(pooled * (1 - pooled) * bunch * (1 / leads.sum(1)).sum())
    if share < _LEAST_SHARE or abs(became - was) <= _SHIFT_Z * error:
        return _Mix(share, None)
    value = segment.categories[at]
    summary = (
        f"Among leads for {gap.who}, the share in which {name} is {value} "
        f"{gap.figures(percent(was), percent(became))}. Influence is {decimal(usual[at])} in those "
        f"and was {decimal(before)} in all, so the mix makes {percent(share)} of the move."
    )
    figures = {"share": share, "before": was, "after": became, "summary": summary}
    return _Mix(share, Cause(kind="mix", column=name, value=value, **figures))
