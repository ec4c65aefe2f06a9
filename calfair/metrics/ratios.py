"""Divide each group's rates by the reference's, and judge the ratios against the band."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calfair.metrics.groups import is_specific
from calfair.metrics.intervals import divide, ratio_deviance, ratio_interval, wilson
from calfair.metrics.rates import RATES, Rates, rates


class Highest(str):
    """The rule `highest`, with the groups that it may pick."""

    among: np.ndarray


Reference = int | Highest | Literal["highest", "rest"] | None
"""A group's position, a rule, or None when the reference is absent."""

RULES = ("highest", "rest")
LOSS_RATES = ("accuracy", "ppv", "tpr", "fpr", "selection_rate")
_VERDICTS = np.array(["inconclusive", "pass", "undefined", "breach"], object)


class Comparison(NamedTuple):
    """Arrays of groups × metrics. NaN is undefined."""

    hits: np.ndarray
    denominator: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    base: np.ndarray
    """The reference's value."""
    ratio: np.ndarray
    ratio_low: np.ndarray
    ratio_high: np.ndarray
    is_reference: np.ndarray
    deviance: np.ndarray
    """The evidence against a true ratio on the band's nearer edge."""

    @property
    def others(self) -> np.ndarray:
        """The ratios, less the reference's own."""
        return np.where(self.is_reference, np.nan, self.ratio)


def default_reference(
    groups: Sequence[str], sizes: ArrayLike, selected: ArrayLike | None = None
) -> str | None:
    """The largest specific group with a selected lead; failing that, the nearest to it."""
    if not len(groups):
        return None
    has_selected = np.ones(len(groups), bool) if selected is None else np.asarray(selected) > 0
    ranked = np.lexsort((-np.asarray(sizes), ~has_selected)).tolist()
    return groups[next((row for row in ranked if is_specific(groups[row])), ranked[0])]


def choose_reference(
    groups: Sequence[str], sizes: ArrayLike, wanted: str | None
) -> tuple[str | None, Reference]:
    """The reference's name and position. By default it is the largest specific group."""
    if wanted is None:
        wanted = default_reference(groups, sizes)
    if wanted in groups:
        return wanted, groups.index(wanted)
    if wanted == "highest":
        rule = Highest(wanted)
        rule.among = np.array([is_specific(group) for group in groups], bool)
        return wanted, rule
    return wanted, "rest" if wanted == "rest" else None


def reference_rows(value: np.ndarray, size: np.ndarray, reference: Reference) -> np.ndarray:
    """Mark the reference in each column. Among equally high groups, it is the largest."""
    chosen: np.ndarray | int = reference if isinstance(reference, int) else -1
    if reference == "highest":
        height = np.nan_to_num(value, nan=-1.0)
        if isinstance(reference, Highest):
            height = np.where(reference.among[:, None], height, -2.0)
        chosen = np.lexsort((size, height), axis=-2)[..., -1:, :]
    return np.broadcast_to(np.arange(value.shape[-2])[:, None] == chosen, value.shape)


def compare(
    cells: np.ndarray, reference: Reference, bunches: np.ndarray | None = None, band: float = 0.8
) -> Comparison:
    """Compare every rate of `cells`, which is groups × `CELLS`."""
    own = rates(cells, bunches)
    base, is_reference = _base(own, cells, reference, bunches)
    value, base_value = own.value, base.value
    count = value * own.effective
    sides = (count, own.effective, base_value * base.effective, base.effective)
    ends = ratio_interval(*sides)
    deviance = ratio_deviance(np.where(value < base_value, band, 1 / band), *sides)
    ratio = _ratio(own, base)
    ratio_low, ratio_high = (np.where(is_reference, ratio, end) for end in ends)
    low, high = wilson(count, own.effective)
    return Comparison(
        own.hits, own.total, value, low, high,
        base_value, ratio, ratio_low, ratio_high, is_reference, deviance,
    )  # fmt: skip


def point_ratios(cells: np.ndarray, reference: Reference) -> np.ndarray:
    """`compare(...).others` without the cost of intervals, for any stack of tables."""
    own = rates(cells)
    base, is_reference = _base(own, cells, reference, None)
    return np.where(is_reference, np.nan, _ratio(own, base))


def within_band(ratio: ArrayLike, band: float) -> np.ndarray:
    """Whether `band` ≤ ratio ≤ 1 / `band`. NaN is not within it."""
    # Rounding 1 / band twice could lose a ratio that is exactly on the upper bound.
    top, bottom = Decimal(str(band)).as_integer_ratio()
    return (np.asarray(ratio) >= band) & (np.asarray(ratio) <= bottom / top)


def verdicts(ratio: ArrayLike, low: ArrayLike, high: ArrayLike, band: float) -> np.ndarray:
    """`pass`, `breach`, `inconclusive` or `undefined`, from each ratio's interval.

    Against a reference at 0 there is no ratio, but its lower end can still show a breach.
    """
    low, high = np.asarray(low, float), np.asarray(high, float)
    low_inside, high_inside = within_band(low, band), within_band(high, band)
    outside = ((high < 1) & ~high_inside) | ((low > 1) & ~low_inside)
    short_of_breach = np.where(np.isnan(ratio), 2, low_inside & high_inside)
    return _VERDICTS[np.where(outside, 3, short_of_breach)]


def total_losses(ratios: np.ndarray) -> np.ndarray:
    """Σ |ratio − 1| over groups and `LOSS_RATES`, for each table in a stack; NaN with no ratio."""
    terms = np.abs(ratios[..., [RATES.index(name) for name in LOSS_RATES]] - 1)
    return _sum_of_defined(terms, axis=(-2, -1))


def parity_losses(ratios: np.ndarray) -> np.ndarray:
    """Σ |ln ratio| over the groups where it is defined, for each rate of each table in a stack.

    NaN where no ratio is defined, and infinite where one is 0.
    """
    with np.errstate(divide="ignore"):
        return _sum_of_defined(np.abs(np.log(ratios)), axis=-2)


def _sum_of_defined(terms: np.ndarray, axis: int | tuple[int, int]) -> np.ndarray:
    defined = ~np.isnan(terms)
    return np.where(defined.any(axis), terms.sum(axis, where=defined), np.nan)


def _ratio(own: Rates, base: Rates) -> np.ndarray:
    # One division of two exact products is correctly rounded, so 60/100 over 75/100 is 0.8.
    return divide(own.hits * base.total, own.total * base.hits)


def _base(
    own: Rates, cells: np.ndarray, reference: Reference, bunches: np.ndarray | None
) -> tuple[Rates, np.ndarray]:
    is_reference = reference_rows(own.value, own.total, reference)
    if reference == "rest":
        rest = None if bunches is None else _over_groups(bunches) - bunches
        return rates(_over_groups(cells) - cells, rest), is_reference
    return Rates(*(_over_groups(part * is_reference) for part in own)), is_reference


def _over_groups(array: np.ndarray) -> np.ndarray:
    return array.sum(axis=-2, keepdims=True).repeat(array.shape[-2], axis=-2)
