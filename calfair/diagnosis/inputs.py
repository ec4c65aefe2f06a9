"""Find a model's input that broke for one group: blanks, unseen categories or another unit."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from calfair.diagnosis.gap import Gap, thinned
from calfair.diagnosis.segments import to_segments
from calfair.results.causes import Cause
from calfair.spelling import MISSING
from calfair.words import percent

_MORE_LEADS = 0.15
"""The least share of the leads that must have turned blank or unseen."""
_SHIFTED, _REPLACED, _OTHER_UNIT = 0.25, 0.5, 2
"""Numbers must move by the second distance, or by the first and to this multiple."""
_FEWEST_MISLOGGED = 10
_BEYOND_CHANCE, _SCORES_MOVED = 2.5, 1.5
"""Kolmogorov's statistic passes these once in 100,000 and once in 45 times."""


class _Change(NamedTuple):
    distance: float
    value: str
    what: str
    before: float
    after: float
    write: Callable[[float], str] = percent


def find_broken_inputs(gap: Gap) -> list[Cause]:
    """Logged scores that left the model's, then the features that broke for the group.

    A change that left the group's scores as they were cannot be the cause, and is passed over.
    """
    parts, noise = _samples(gap)
    if _distance(gap.score[parts[0]], gap.score[parts[1]]) < _SCORES_MOVED * noise:
        return []
    return [*_mislogged(gap), *changed_features(gap, partial(_share_of_commoner, gap))]


def changed_features(gap: Gap, share_of: Callable[[str], float]) -> list[Cause]:
    """Features that changed for the group far more than for its comparator, the largest first."""
    parts, noise = _samples(gap)
    changes = [
        (name, change)
        for name in sorted(gap.features)
        if (change := _change([gap.columns[name].iloc[each] for each in parts], gap.is_change))
        if change.distance > _BEYOND_CHANCE * noise
    ]
    changes.sort(key=lambda each: -each[1].distance)
    return [_cause(gap, name, change, share_of(name)) for name, change in changes]


def _samples(gap: Gap) -> tuple[list[np.ndarray], float]:
    """The base, recent and control leads, and the scale of chance between the first two."""
    parts = [thinned(each) for each in (gap.base, gap.now, *gap.controls)]
    return parts, np.sqrt(sum(gap.trials.bunch[each].mean() / len(each) for each in parts[:2]))


def _mislogged(gap: Gap) -> list[Cause]:
    if gap.mislogged is None:
        return []
    marks = [gap.mislogged[each] for each in (gap.base, gap.now, *gap.controls)]
    change = _more([each[~np.isnan(each)] for each in marks], "logged", "")
    if change is None or np.nansum(marks[1]) < _FEWEST_MISLOGGED:
        return []
    summary = (
        f"For {gap.who}, the share of logged scores that are not what the model gives "
        f"{gap.figures(percent(change.before), percent(change.after))}."
    )
    return [Cause(kind="score", before=change.before, after=change.after, summary=summary)]


def _change(parts: list[pd.Series], is_change: bool) -> _Change | None:
    """`parts` are the base, the group's recent leads, and the comparator's earlier and recent."""
    blank = [(each.isna() | (each == MISSING)).to_numpy() for each in parts]
    if found := _more(blank, "blank", "the share of blanks"):
        return found
    if not pd.api.types.is_float_dtype(parts[0]):
        seen = pd.concat([parts[0], parts[2]]).unique()
        unseen = [~each.isin(seen).to_numpy() & ~no for each, no in zip(parts, blank, strict=True)]
        return _more(unseen, "unseen", "the share of unseen values") if is_change else None
    # Groups differ in their values for good reasons, so only a change can show a fault.
    return _rescaled([each.dropna().to_numpy() for each in parts]) if is_change else None


def _more(marks: list[np.ndarray], value: str, what: str) -> _Change | None:
    before, after, was, became = (float(each.mean()) if len(each) else 0.0 for each in marks)
    excess = after - before - max(became - was, 0)
    return _Change(excess, value, what, before, after) if excess >= _MORE_LEADS else None


def _rescaled(parts: list[np.ndarray]) -> _Change | None:
    """Zeros are the same in any unit, so the other values are also compared by themselves."""
    sizes = [np.abs(each[each != 0]) for each in parts]
    if not (len(parts[0]) and len(parts[1])):
        return None
    whole, nonzero = (_distance(*each[:2]) - _distance(*each[2:]) for each in (parts, sizes))
    logs = [np.log(each).mean() if len(each) else 0.0 for each in sizes]
    other_unit = abs(logs[1] - logs[0] - logs[3] + logs[2]) >= np.log(_OTHER_UNIT)
    if whole < _REPLACED and not (other_unit and max(whole, nonzero) >= _SHIFTED):
        return None
    before, after = (float(each.mean()) for each in parts[:2])
    return _Change(whole, "values", "the mean", before, after, _number)


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):z,.12g}"


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    """The largest difference between two samples' distribution functions (Kolmogorov)."""
    samples = [np.sort(each[~np.isnan(each)]) for each in (first, second)]
    if not all(map(len, samples)):
        return 0.0
    points = np.concatenate(samples)
    below = [np.searchsorted(each, points, side="right") / len(each) for each in samples]
    return float(np.abs(below[0] - below[1]).max())


def _share_of_commoner(gap: Gap, name: str) -> float:
    """The share of the gap in the leads whose values of this feature have become commoner."""
    both = np.concatenate([gap.now, gap.base])
    is_base = np.arange(len(both)) >= len(gap.now)
    segment = to_segments(gap.columns[name].iloc[both], typical=is_base)
    now, base = segment[~is_base], segment[is_base]
    grew = now.value_counts() / len(now) > base.value_counts() / len(base)
    return gap.share_in(gap.now[grew.to_numpy()[now.codes]])


def _cause(gap: Gap, name: str, change: _Change, share: float) -> Cause:
    figures = gap.figures(change.write(change.before), change.write(change.after))
    alone = f", unlike for {gap.rival}" if len(gap.controls[1]) else ""
    return Cause(
        kind="feature",
        column=name,
        value=change.value,
        share=share,
        before=change.before,
        after=change.after,
        summary=f"In the feature {name}, {change.what} for {gap.who} {figures}{alone}; "
        f"{percent(share)} of the gap is in the leads affected.",
    )
