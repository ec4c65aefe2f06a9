"""Find the segment in which a rate moved, or whose share of the leads did.

Ranking segments would name one even when the gap is even. So "one segment moved" is weighed
against "all moved alike", with half of the prior each, split by column and then by value. Several
values of one column can also be the segment.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy

from calfair.diagnosis.gap import Gap, as_share, thinned
from calfair.diagnosis.segments import BLANK, to_segments
from calfair.results.causes import Cause
from calfair.words import day, percent, upper_first

_SURE = 0.8
_RIVAL = 0.15
_EVEN_FACTORS = np.linspace(0.01, 1, 100)
_SEGMENT_FACTORS = np.linspace(0.01, 0.7, 70)
_ALONE = {0.0: 0.85, 0.25: 0.15}
_NEARLY_EVEN = {1.0: 0.95, 0.65: 0.05}
"""The part of a segment's move that the other leads share, and its prior, in each hypothesis."""
_LEAST_OUTSIDE = 0.2
"""A segment stands out only if this share of the expected hits lies outside it."""
_WANDER = 0.1
"""How far a segment's log-odds stray for no reason. It bounds what many leads can prove."""
_PRIOR_CASES = 2
_LEAST_SHARE = 0.4
_MIX_Z = 3.5
_MOST = 3
_SEVERAL = 0.25
"""The prior that several of a column's values moved, over the prior that one did."""
_COMMON_Z = 3.3


class Slices(NamedTuple):
    causes: list[Cause]
    log_even: float
    """The log of the posterior probability that the gap is even."""
    suspects: Sequence[Cause] = ()
    """Where the gap is most concentrated, one segment a column, which may be chance."""


class _Counts(NamedTuple):
    """By segment."""

    trials: np.ndarray
    hits: np.ndarray
    bunched: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return self.trials / max(self.trials.sum(), 1e-9)

    @property
    def size(self) -> np.ndarray:
        return self.trials**2 / np.maximum(self.bunched, 1e-9)

    @property
    def rates(self) -> np.ndarray:
        """With half a hit added, so that each has a log."""
        return (self.hits + 0.5) / (self.trials + 1)

    def rest(self) -> "_Counts":
        return _Counts(*(np.maximum(each.sum() - each, 0) for each in self))


@dataclass(frozen=True)
class _Column:
    name: str
    values: pd.Index
    codes: np.ndarray
    """The segment of each of the group's recent trials."""
    now: _Counts
    base: _Counts
    usual: np.ndarray
    """Each segment's rate in the base, shrunk towards the overall one."""
    common_mix: float
    """The factor by which the comparator's own change of mix would move the rate."""
    expected: np.ndarray
    """Each segment's recent hits, had there been no gap."""
    is_merged: bool = False

    def merged(self, members: np.ndarray) -> "_Column":
        """Two segments: these together, and the rest."""
        outside = np.isin(np.arange(len(self.values)), members, invert=True) * 1
        names = sorted(self.values[members])
        if len(names) > _MOST + 1:
            names = [*names[:_MOST], f"one of {len(names) - _MOST} others"]
        now, base = (_Counts(*(np.bincount(outside, x) for x in c)) for c in (self.now, self.base))
        return replace(
            self,
            values=pd.Index([" or ".join(names), ""]),
            codes=outside[self.codes],
            now=now,
            base=base,
            usual=base.rates,
            expected=np.bincount(outside, self.expected),
            is_merged=True,
        )


def find_slices(gap: Gap) -> Slices:
    """Search the gap's own leads and, if nothing stands out there, those from earlier starts.

    A mild gap is often dated by its worst weeks, and the weeks before those then blur the base.
    The start that explains the most, whether evenly or by one segment, is believed.
    """
    found = [(gap, _slices(gap))]
    if gap.is_change and gap.columns and not found[0][1].causes:
        found += [(each, _slices(each)) for each in gap.earlier_starts() if each.z * gap.z > 0]
    best, slices = max(found, key=lambda each: each[0].z ** 2 / 2 - each[1].log_even)
    if best is gap:
        return slices
    since = f" These are the leads since about {day(pd.Timestamp(best.time[best.now].min()))}."
    dated = [each.model_copy(update={"summary": each.summary + since}) for each in slices.causes]
    return Slices(dated, slices.log_even, found[0][1].suspects)


def _slices(gap: Gap) -> Slices:
    controls = [thinned(gap.tried(each)) for each in gap.controls]
    parts = [gap.tried(gap.now), gap.tried(gap.base), *controls]
    columns = [column for name in gap.columns if (column := _column(gap, name, parts))]
    if not columns:
        return Slices([], 0.0)
    rates, even = _rate_causes(gap, columns)
    mixes = [cause for column in columns if (cause := _mix_cause(gap, column))]
    mixes.sort(key=lambda cause: -(cause.share or 0))
    mix_first = mixes and rates and (mixes[0].share or 0) > (rates[0].share or 0)
    densest: dict[str, tuple[_Column, int]] = {}
    for column, at in _concentrations(gap, columns):
        densest.setdefault(column.name, (column, at))
    suspects = [_rate_cause(gap, *each) for each in list(densest.values())[:_MOST]]
    return Slices((mixes + rates if mix_first else rates + mixes)[:_MOST], even, suspects)


def _column(gap: Gap, name: str, parts: list[np.ndarray]) -> _Column | None:
    """Count one column's segments. None if it has one value, or was not stored throughout.

    `parts` are the group's recent trials, the base's, and the comparator's earlier and recent.
    """
    part = np.repeat(np.arange(4), list(map(len, parts)))
    segment = to_segments(gap.columns[name].iloc[np.concatenate(parts)], typical=part < 2)
    values, trials = segment.categories, gap.trials

    def count(at: int) -> _Counts:
        codes, weight = segment.codes[part == at], trials.weight[parts[at]]
        sums = weight, trials.hit[parts[at]], weight * trials.bunch[parts[at]]
        return _Counts(*(np.bincount(codes, each, len(values)) for each in sums))

    now, base, before, after = map(count, range(4))
    blank = values == BLANK
    in_part = abs(base.shares[blank].sum() - now.shares[blank].sum()) > 0.5 and gap.is_change
    if np.count_nonzero(now.trials + base.trials) < 2 or in_part:
        return None
    overall = (base.hits.sum() + 0.5) / (base.trials.sum() + 1)
    prior = _PRIOR_CASES / min(overall, 1 - overall)
    worth = base.size / np.maximum(base.trials, 1e-9)
    usual = (base.hits * worth + prior * overall) / (base.size + prior)
    has_controls = before.trials.any() and after.trials.any()
    common = after.shares @ usual / (before.shares @ usual) if has_controls else 1.0
    expected = now.trials * usual * gap.trend / common
    if has_controls:
        moved = expected * _common_moves(before, after)
        # If the group has more of a segment that moved for everyone, that is the cause.
        if (moved - expected).sum() / (gap.size * now.trials.sum()) < _LEAST_SHARE:
            expected = moved
    codes = segment.codes[part == 0]
    return _Column(name, values, codes, now, base, usual, float(common), expected)


def _common_moves(before: _Counts, after: _Counts) -> np.ndarray:
    """By segment, the factor by which the comparator's rate moved, over that of all its leads.

    Segments that are not told apart from the rest share one factor.
    """
    sides = before, after, before.rest(), after.rest()
    logs = [np.log(np.minimum(each.rates, 1)) for each in sides]
    noise = sum(np.maximum(1 / each.rates - 1, 0) / (each.size + 0.5) for each in sides)
    apart = (logs[1] - logs[0] - logs[3] + logs[2]) ** 2 > _COMMON_Z**2 * (noise + _WANDER**2)
    pool = np.where(apart, np.arange(len(apart)), len(apart))
    due = after.trials * before.rates
    hits, dues = (np.bincount(pool, each) + 0.5 for each in (after.hits, due))
    return (hits / dues)[pool] / (hits[np.unique(pool)].sum() / dues[np.unique(pool)].sum())


def _several(gap: Gap, column: _Column) -> tuple[float, _Column, int] | None:
    """The best set of two or more values that moved, with its log odds against an even move."""
    present = np.flatnonzero(column.now.trials)
    if len(present) < 3:
        return None
    hits, due = column.now.hits[present], np.maximum(column.expected[present], 1e-9)
    order = np.argsort(-np.sign(gap.size) * hits / due, kind="stable")
    found, share = hits[order].cumsum()[1:-1], (due[order].cumsum() / due.sum())[1:-1]
    chi_square = (found - hits.sum() * share) ** 2 / np.maximum(share * (1 - share), 1e-9)
    size = int(chi_square.argmax()) + 2
    merged = column.merged(present[order[:size]])
    prior = _SEVERAL / (len(present) - 2) / comb(len(present), size)
    return _log_bayes_factors(gap, merged)[0] + np.log(prior), merged, 0


def _rate_causes(gap: Gap, columns: list[_Column]) -> tuple[list[Cause], float]:
    """Name the likeliest segment if it is sure, counting those that hold much the same leads."""
    candidates = [
        (odds - np.log(len(columns) * np.count_nonzero(column.now.trials)), column, at)
        for column in columns
        for at, odds in enumerate(_log_bayes_factors(gap, column))
        if column.now.trials[at]
    ]
    sets = filter(None, (_several(gap, column) for column in columns))
    candidates += [(odds - np.log(len(columns)), column, at) for odds, column, at in sets]
    candidates.sort(key=lambda each: -each[0])
    total = np.logaddexp.reduce([0.0, *(odds for odds, _, _ in candidates)])
    best = candidates[0][1].codes == candidates[0][2]
    alike = [
        (np.exp(odds - total), column, at)
        for odds, column, at in candidates[: 4 * _MOST]
        if (best & (column.codes == at)).sum() > (best | (column.codes == at)).sum() / 2
    ]
    even = -float(total)
    if sum(chance for chance, _, _ in alike) < _SURE:
        return [], even
    named: dict[str, tuple[_Column, int]] = {}
    for name in dict.fromkeys(column.name for _, column, _ in alike):
        own = [each for each in alike if each[1].name == name]
        # A value is named with others only if it is sure that they moved too.
        _, column, at = min(own, key=lambda each: each[1].is_merged and each[0] < _SURE)
        if sum(each[0] for each in own) > _RIVAL and _share(gap, column, at) >= _LEAST_SHARE:
            named[name] = column, at
    found = [_rate_cause(gap, *each) for each in named.values()]
    used = {cause.column for cause in found}
    within = [
        _rate_cause(gap, column, at)
        for column, at in _concentrations(gap, columns)
        if found and column.name not in used
        if best[column.codes == at].mean() > (1 + best.mean()) / 2
    ]
    return found + within, even


def _concentrations(gap: Gap, columns: list[_Column]) -> list[tuple[_Column, int]]:
    """The segments that hold much of the gap and twice their part of it, by chance or not."""
    found = [
        (share / column.now.shares[at], column, at)
        for column in columns
        for at in map(int, np.flatnonzero(column.now.trials))
        if (share := _share(gap, column, at)) >= max(_LEAST_SHARE, 2 * column.now.shares[at])
    ]
    return [(column, at) for _, column, at in sorted(found, key=lambda each: -each[0])]


def _share(gap: Gap, column: _Column, at: int) -> float:
    """The share of the gap that is owed to one segment's rate."""
    now = column.now
    return as_share((now.hits[at] - column.expected[at]) / (gap.size * now.trials.sum()))


def _log_bayes_factors(gap: Gap, column: _Column) -> np.ndarray:
    """For each segment, how much likelier the hits are if it moved than if all did."""
    expected = column.expected
    inside = column.now, column.base, expected
    outside = column.now.rest(), column.base.rest(), expected.sum() - expected

    def evidence(factors: np.ndarray, spills: dict[float, float]) -> np.ndarray:
        own = _log_likelihood(gap, *inside, factors)
        both = [
            own + _log_likelihood(gap, *outside, 1 - spill * (1 - factors)) + np.log(prior)
            for spill, prior in spills.items()
        ]
        return np.logaddexp.reduce(np.concatenate(both)) - np.log(len(factors))

    odds = evidence(_SEGMENT_FACTORS, _ALONE) - evidence(_EVEN_FACTORS, _NEARLY_EVEN)
    return np.where(expected <= (1 - _LEAST_OUTSIDE) * expected.sum(), odds, -np.inf)


def _log_likelihood(
    gap: Gap, now: _Counts, base: _Counts, expected: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Factors × segments. A fall multiplies the rate, and a rise divides the odds against."""
    trials = np.maximum(now.trials, 1e-9)
    usual, seen = np.clip(expected / trials, 1e-6, 0.99), np.minimum(now.hits / trials, 1)
    factors = factors[:, None]
    rate = usual * factors if gap.size < 0 else usual / (usual + factors * (1 - usual))
    # What is not known of the usual log rate counts as more noise, at the rate of an even move.
    even = np.clip(usual * (1 + gap.size / max(gap.expected, 1e-6)), 1e-6, 0.95)
    doubt = (1 - usual) / (usual * base.size + _PRIOR_CASES) + ((1 - usual) * _WANDER) ** 2
    size = now.size / (1 + doubt * now.size * even / (1 - even))
    return size * (xlogy(seen, rate) + xlogy(1 - seen, 1 - rate))


def _rate_cause(gap: Gap, column: _Column, at: int) -> Cause:
    now, base, share = column.now, column.base, _share(gap, column, at)
    before, after = _rate(base, at), _rate(now, at)
    others = percent(_rate(base.rest(), at)), percent(_rate(now.rest(), at))
    own = f"is {percent(after)}" if before is None else gap.figures(percent(before), percent(after))
    summary = (
        f"Where {column.name} is {column.values[at]}, {gap.rate_name} for {gap.who} {own}, which "
        f"makes {percent(share)} of the gap; in the other leads it {gap.figures(*others)}."
    )
    figures = {"share": share, "before": before, "after": after, "summary": summary}
    return Cause(kind="rate", column=column.name, value=column.values[at], **figures)


def _mix_cause(gap: Gap, column: _Column) -> Cause | None:
    """The change of mix, if at the usual rates it makes much of the gap, beyond chance."""
    now, base, usual = column.now, column.base, column.usual
    shift, overall = now.shares - base.shares, base.shares @ usual
    effect = (now.shares @ usual / column.common_mix - overall) * gap.trend
    spread = (now.bunched / now.trials.sum() ** 2 + base.bunched / base.trials.sum() ** 2) @ (
        usual - overall
    ) ** 2
    doubt = shift**2 @ (usual * (1 - usual) / (base.size + _PRIOR_CASES / usual))
    share = as_share(effect / gap.size)
    if share < _LEAST_SHARE or abs(effect) < _MIX_Z * np.sqrt(spread + doubt) * gap.trend:
        return None
    at = int(np.argmax(shift * (usual - overall) * gap.size))
    before, after = float(base.shares[at]), float(now.shares[at])
    among = {"ppv": "selected leads", "tpr": "positive outcomes"}.get(gap.metric, "leads")
    summary = (
        f"Among {among} for {gap.who}, the share in which {column.name} is {column.values[at]} "
        f"{gap.figures(percent(before), percent(after))}. {upper_first(gap.rate_name)} is usually "
        f"{percent(_rate(base, at))} in those and {percent(_rate(base.rest(), at))} in the rest, "
        f"so the mix makes {percent(share)} of the gap."
    )
    figures = {"share": share, "before": before, "after": after, "summary": summary}
    return Cause(kind="mix", column=column.name, value=column.values[at], **figures)


def _rate(counts: _Counts, at: int) -> float | None:
    return float(min(counts.hits[at] / counts.trials[at], 1)) if counts.trials[at] > 1e-6 else None
