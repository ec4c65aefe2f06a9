"""How much more a ratio wobbles than sampling explains, learned from the group's own past.

Neighbouring stretches of time are compared, so a lasting step counts once, not in every week after
it, and the step under test is left out altogether. Single weeks show short shocks and blocks of
four weeks show campaigns. A group with little history borrows from the others.
"""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from calfair.drift.evidence import Contrast
from calfair.drift.weeks import WEEKS, Floats, between, over, share

_PRIOR_DEGREES = 20
_SMOOTHING = 10
_CAUTION = 2.5
_SHRINKAGE = 1.0
_LINGERING = 2.0
_LARGEST_SQUARE = 12
_MEAN_ROOT = 0.822
"""The mean of √|Z| for a standard normal Z."""


def dispersion(pair: Contrast, windows: NDArray) -> Floats:
    """The factor on the variance of each window of the last so many weeks, for each group."""
    terms, exposure = _residuals(pair)
    weekly, degrees = _at_scale(1, terms, exposure, windows)
    monthly, fewer_degrees = _at_scale(4, terms, exposure, windows)
    # Blocks are few, so their figure is often high by chance. If it still tops the weekly one,
    # shocks linger, and differences between neighbours have cancelled part of them.
    monthly *= 1 - _SHRINKAGE * np.sqrt(2 / (fewer_degrees + _PRIOR_DEGREES))
    lingering = np.maximum(monthly - np.maximum(weekly, 1), 0)
    excess = (weekly - 1) * (1 + _CAUTION / np.sqrt(degrees + 1))
    excess = np.maximum(excess, 0) + _LINGERING * lingering * (
        1 + _CAUTION / np.sqrt(fewer_degrees + 1)
    )
    return 1 + excess * _surge(pair.weight, windows)


def _residuals(pair: Contrast) -> tuple[tuple[Floats, Floats, Floats], Floats]:
    """Each week's weight, departure from the long-run ratio, and that departure's variance.

    Also each group's exposure: the excess variance that a unit shock to its log ratio would cause.
    """
    weight = pair.weight.sum(0) + 1
    usual = (pair.other.sum(0) + 0.5) / weight
    ratio = (pair.own.sum(0) + 0.5) / weight / usual
    level = (pair.own + pair.other + _SMOOTHING * usual * (1 + ratio)) / (
        (pair.weight + _SMOOTHING) * (1 + ratio)
    )
    own, other = np.minimum(ratio * level, 0.999), np.minimum(level, 0.999)
    variance = pair.own_spread * own * (1 - own)
    variance += pair.other_spread * other * (1 - other) * ratio**2
    exposure = share(((pair.weight * own) ** 2).sum(0), variance.sum(0))
    return (pair.weight, pair.own - ratio * pair.other, variance), exposure


def _at_scale(
    weeks: int, terms: tuple[Floats, Floats, Floats], exposure: Floats, windows: NDArray
) -> tuple[Floats, Floats]:
    """Pearson's dispersion between neighbouring blocks of `weeks`, and its degrees of freedom.

    Blocks meet at every week, as in the overlapping Allan variance. Were they laid end to end,
    each run would cut the same past at other weeks, and the figure would jump from run to run.
    """
    weight, departure, variance = (
        reduce(np.add, (term[shift : WEEKS + 1 - weeks + shift] for shift in range(weeks)))
        for term in terms
    )
    newer, older = weight[:-weeks], weight[weeks:]
    squares = share(
        (departure[:-weeks] * older - departure[weeks:] * newer) ** 2,
        variance[:-weeks] * older**2 + variance[weeks:] * newer**2,
    )
    compared = np.sign(newer * older)
    # One huge step is an event, not a habit, and must not blind the test for two years.
    typical = (share(np.sqrt(np.sqrt(squares)).sum(0), compared.sum(0)) / _MEAN_ROOT) ** 4
    squares = np.minimum(squares, _LARGEST_SQUARE * np.maximum(typical, 1))
    border = np.arange(weeks, WEEKS + 1 - weeks)
    apart = np.abs(border - windows[:, None]) >= weeks
    # Neighbouring differences share a block, so three of them tell as much as two separate ones.
    total = over(apart, squares) * (2 / 3 / weeks)
    degrees = over(apart, compared) * (2 / 3 / weeks)
    shock = share(
        ((total - degrees) * exposure).sum(-1, keepdims=True),
        (degrees * exposure**2).sum(-1, keepdims=True),
    )
    prior = 1 + np.maximum(shock, 0) * exposure
    return (total + _PRIOR_DEGREES * prior) / (degrees + _PRIOR_DEGREES), degrees


def _surge(weight: Floats, windows: NDArray) -> Floats:
    """Shocks do not average out within a week, so they count for more when weeks grow."""
    spans, squares = between(0, windows), weight**2
    recent = share(over(spans, squares), over(spans, weight))
    return np.maximum(share(recent, share(squares.sum(0), weight.sum(0))), 1)
