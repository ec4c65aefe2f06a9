"""A group's ratio over a monitor's history, thinned so that years weigh no more than months."""

from collections.abc import Sequence
from typing import NamedTuple

from calfair.report.plots import Plot, history_axis, time_axis
from calfair.report.ranking import measured
from calfair.results.run import History, Run

_MOST_POINTS = 70


class Trend(NamedTuple):
    times: list[float]
    ratios: list[float | None]
    lows: list[float | None]
    highs: list[float | None]
    incidents: list[tuple[float, float]]
    """From when to when an incident was open."""


class Trends:
    def __init__(self, run: Run, history: History) -> None:
        self._run = run
        self._history = history
        self._now = run.point()
        self._earlier = [p for p in history.points if p.as_of < run.as_of and p.ratios]
        self._incidents = [
            *(i for i in history.incidents if i.resolved_at and i.resolved_at < run.as_of),
            *run.incidents,
        ]

    def __bool__(self) -> bool:
        return bool(self._earlier and self._run.groups)

    @property
    def metrics(self) -> list[str]:
        """Those whose ratios each run keeps, and that are defined now."""
        return measured(self._run, list(self._now.ratios))

    def plot(self, groups: Sequence[str] = (), metric: str = "", **size: int) -> Plot:
        """A plot whose axis holds these groups' present ratios."""
        when = time_axis(self._earlier[0].as_of, self._run.as_of)
        now = (self.of(group, metric, most=2).ratios[-1] for group in groups)
        return Plot(when, history_axis(self._run.band, now), **size)

    def of(self, group: str, metric: str, most: int = _MOST_POINTS) -> Trend:
        points = self._earlier
        if len(points) >= most:
            points = [points[i * len(points) // (most - 1)] for i in range(most - 1)]
        points = [*points, self._now]
        rows = [p.ratios.get(metric, {}).get(group, (None, None, None)) for p in points]
        ratios, lows, highs = map(list, zip(*rows, strict=True))
        times = [point.as_of.timestamp() for point in points]
        return Trend(times, ratios, lows, highs, self._open_spans(group, metric))

    def marks(self, plot: Plot, kinds: Sequence[str]) -> list[int]:
        """Where on the plot such things changed, once for each pixel."""
        start, end = self._earlier[0].as_of, self._run.as_of
        events = [e for e in self._history.events if e.kind in kinds and start < e.at <= end]
        return sorted({plot.x(event.at.timestamp()) for event in events})

    def _open_spans(self, group: str, metric: str) -> list[tuple[float, float]]:
        return [
            (i.opened_at.timestamp(), (ticket.resolved_at or self._run.as_of).timestamp())
            for ticket in self._incidents
            for i in (ticket, *ticket.joined)
            if (i.view, i.group, i.metric) == (None, group, metric)
        ]
