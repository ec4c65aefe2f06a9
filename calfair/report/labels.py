"""Place the labels of a scatter chart so that none covers another label or a mark."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from calfair.report.plots import Plot

_LETTER, _LINE, _MARK = 7.5, 14, 10
"""In the chart's pixels: the width of a bold letter, a line's height, and the size of a mark."""
_DIRECTIONS = 16


class Box(NamedTuple):
    """A rectangle, by its centre."""

    x: float
    y: float
    width: float
    height: float

    def overlaps(self, other: "Box") -> bool:
        across = 2 * abs(self.x - other.x) < self.width + other.width
        return across and 2 * abs(self.y - other.y) < self.height + other.height

    def nearest(self, x: float, y: float) -> tuple[int, int]:
        """Its point that is closest to another, where a line from that one should end."""
        across = min(max(x, self.x - self.width / 2), self.x + self.width / 2)
        return round(across), round(min(max(y, self.y - self.height / 2), self.y + self.height / 2))


def place_labels(plot: Plot, marks: Sequence[tuple[int, int, str]]) -> list[Box]:
    """For each mark's text, the nearest free place inside the plot. The longest choose first."""
    taken = [Box(x, y, _MARK, _MARK) for x, y, _ in marks]
    placed: dict[int, Box] = {}
    for index in sorted(range(len(marks)), key=lambda each: -len(marks[each][2])):
        x, y, text = marks[index]
        own = Box(x, y, _LETTER * len(text) + 2, _LINE)
        free = (box for box in _places(plot, own) if not any(map(box.overlaps, taken)))
        placed[index] = next(free, own)
        taken.append(placed[index])
    return [placed[index] for index in range(len(marks))]


def _places(plot: Plot, label: Box) -> Iterator[Box]:
    """The label moved to ever wider rings around its mark."""
    for distance in range(_MARK + 2, plot.width, 6):
        for step in range(_DIRECTIONS):
            angle = 2 * math.pi * step / _DIRECTIONS
            x = round(label.x + (distance + label.width / 2) * math.cos(angle))
            y = round(label.y + (distance + label.height / 2) * math.sin(angle))
            fits = plot.left + label.width / 2 <= x <= plot.width - label.width / 2
            if fits and label.height / 2 <= y <= plot.bottom - label.height / 2:
                yield label._replace(x=x, y=y)
