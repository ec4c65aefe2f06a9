"""Turn values into positions. The templates draw SVG with these, and the mail draws PNG."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise
from typing import NamedTuple

from calfair.report.ranking import metric_of
from calfair.results.assessment import Bin, Group
from calfair.words import percent

Values = Sequence[float | None]
_FURTHEST = 100


class Tick(NamedTuple):
    value: float
    label: str


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[Tick]
    warp: Callable[[float], float] = float

    def share(self, value: float) -> float:
        """0 at the low end and 1 at the high one; what lies beyond is drawn at the edge."""
        start, end = self.warp(self.low), self.warp(self.high)
        return (self.warp(min(max(value, self.low), self.high)) - start) / (end - start)


def linear_axis(values: Iterable[float | None], *, zero: bool = True, shares: bool = False) -> Axis:
    """Round ends that hold all of `values`; `shares` labels the ticks in percent."""
    known = [v for v in values if v is not None and math.isfinite(v)] + [0.0] * zero
    low, high = min(known, default=0.0), max(known, default=1.0)
    rough = (high - low or abs(high) or 1.0) / 5
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.999)
    first = math.floor(round(low / step, 9))
    marks = [i * step for i in range(first, max(math.ceil(round(high / step, 9)), first + 1) + 1)]
    ticks = [Tick(v, f"{100 * v:g}%" if shares else f"{v:g}") for v in marks]
    return Axis(marks[0], marks[-1], ticks)


def ratio_axis(
    band: float = 0.8, groups: Sequence[Group] = (), metrics: Sequence[str] = ()
) -> Axis:
    """A logarithmic axis, so that half and double are equally far from parity.

    It runs from 1/5 to 5, or from 1/3 to 3 if that holds the given groups' ratios.
    """
    ratios = [
        ratio for g in groups for m in metrics if (ratio := metric_of(g, m).ratio) is not None
    ]
    near = ratios and all(1 / 3 < ratio < 3 for ratio in ratios)
    reach = max(3 if near else 5, 1.5 / band)
    ticks = [Tick(v, f"{v:g}") for v in (0.25, 0.5, 1, 2, 4) if 1 / reach < v < reach]
    return Axis(1 / reach, reach, ticks, math.log)


def history_axis(band: float, ratios: Iterable[float | None]) -> Axis:
    """A ratio axis that is stretched to hold `ratios`, or their chart would be a flat line."""
    usual = ratio_axis(band)
    known = [min(max(ratio, 1 / _FURTHEST), _FURTHEST) for ratio in ratios if ratio]
    low, high = (
        min([usual.low, *(r / 1.5 for r in known)]),
        max([usual.high, *(r * 1.5 for r in known)]),
    )
    fine, coarse = (0.1, 0.25, 0.5, 1, 2, 4, 10), (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
    marks = fine if high / low <= _FURTHEST else coarse
    return Axis(low, high, [Tick(v, f"{v:g}") for v in marks if low < v < high], math.log)


def probability_axis(values: Iterable[float]) -> Axis:
    """A square-root axis, because with rare positives nearly every bin lies close to 0."""
    most = max(values, default=1.0)
    top = next((top for top in (0.04, 0.16, 0.4) if most <= top), 1.0)
    marks = (0, top / 20 if top > 0.16 else top / 16, top / 4, top / 2, top)
    return Axis(0, top, [Tick(v, percent(v).replace(".0%", "%")) for v in marks], math.sqrt)


def time_axis(start: datetime, end: datetime) -> Axis:
    """An axis in Unix time, with ticks at months or years, or at its ends if it is short."""
    months = range(start.year * 12 + start.month, end.year * 12 + end.month)
    step = next(step for step in (1, 2, 3, 6, 12, 24, 60, 240, 1200) if len(months) <= 5 * step)
    firsts = [datetime(m // 12, m % 12 + 1, 1, tzinfo=end.tzinfo) for m in months if m % step == 0]
    ticks = [Tick(d.timestamp(), f"{d:%Y}" if d.month == 1 else f"{d:%b}") for d in firsts]
    if len(ticks) < 2:
        ticks = [Tick(d.timestamp(), f"{d.day} {d:%b}") for d in dict.fromkeys((start, end))]
    return Axis(start.timestamp(), max(end.timestamp(), start.timestamp() + 1), ticks)


@dataclass(frozen=True)
class Plot:
    """A drawing area inside margins. Positions are whole pixels, which keeps pages small."""

    xs: Axis
    ys: Axis
    width: int = 340
    height: int = 220
    left: int = 44
    foot: int = 38
    top: int = 10
    gap: int = 16

    @property
    def right(self) -> int:
        return self.width - self.gap

    @property
    def bottom(self) -> int:
        return self.height - self.foot

    def x(self, value: float) -> int:
        return round(self.left + self.xs.share(value) * (self.right - self.left))

    def y(self, value: float) -> int:
        return round(self.bottom - self.ys.share(value) * (self.bottom - self.top))

    def strokes(self, xs: Sequence[float], ys: Values) -> list[list[tuple[int, int]]]:
        """The pieces of a line, which breaks where a value is undefined."""
        spots = [y is not None and (self.x(x), self.y(y)) for x, y in zip(xs, ys, strict=True)]
        return [[s for s in run if s] for known, run in groupby(spots, bool) if known]

    def outlines(
        self, xs: Sequence[float], lows: Values, highs: Values
    ) -> list[list[tuple[int, int]]]:
        """The shapes between two lines; an upper end of None is unbounded."""
        ends = zip(lows, highs, strict=True)
        tops = [None if low is None else math.inf if high is None else high for low, high in ends]
        pairs = zip(self.strokes(xs, lows), self.strokes(xs, tops), strict=True)
        return [under + over[::-1] for under, over in pairs]

    def line(self, xs: Sequence[float], ys: Values) -> str:
        return "".join(map(path, self.strokes(xs, ys)))

    def area(self, xs: Sequence[float], lows: Values, highs: Values) -> str:
        return "".join(path(outline) + "z" for outline in self.outlines(xs, lows, highs))


def path(spots: Sequence[tuple[int, int]]) -> str:
    """SVG path data. A lone point is a line of no length, which a round cap shows as a dot."""
    steps = [f"{b[0] - a[0]} {b[1] - a[1]}" for a, b in pairwise(spots) if a != b] or ["0 0"]
    return f"M{spots[0][0]} {spots[0][1]}l{' '.join(steps)}".replace(" -", "-")


def merged_bins(bins: Sequence[Bin], least: int = 30) -> list[Bin]:
    """Neighbours joined until each holds `least` leads: a bin of two is 0%, 50% or 100%."""
    merged = list(bins)
    while len(merged) > 1 and min(sizes := [each.n for each in merged]) < least:
        thinnest = sizes.index(min(sizes))
        pairs = [first for first in (thinnest - 1, thinnest) if 0 <= first < len(merged) - 1]
        first = min(pairs, key=lambda first: sizes[first] + sizes[first + 1])
        merged[first : first + 2] = [_joined(*merged[first : first + 2])]
    return merged


def _joined(a: Bin, b: Bin) -> Bin:
    n = a.n + b.n
    probability = (a.n * a.probability + b.n * b.probability) / n
    return Bin(n=n, probability=probability, rate=(a.n * a.rate + b.n * b.rate) / n)


def spokes(lengths: Sequence[float]) -> list[tuple[int, int]]:
    """The ends of evenly spread spokes around (0, 0), clockwise from the top."""
    turn = 2 * math.pi / len(lengths)
    return [
        (round(length * math.sin(i * turn)), round(-length * math.cos(i * turn)))
        for i, length in enumerate(lengths)
    ]
