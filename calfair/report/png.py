"""Draw charts as PNGs, because Gmail and Outlook drop SVG.

The picture holds only digits and months. Names stay in the mail's text, where any script shows.
"""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from calfair.report.incident_chart import IncidentChart
from calfair.report.plots import Plot
from calfair.report.trends import Trend, Trends

WIDTH, HEIGHT = 576, 190
# Pillow does not smooth lines, so the picture is drawn large and shrunk to twice its shown size.
_SCALE = 4
_SHOWN = {"width": WIDTH, "height": HEIGHT, "left": 46, "foot": 26, "top": 8, "gap": 20}
_SIZE = {name: pixels * _SCALE for name, pixels in _SHOWN.items()}
_INK, _SOFT, _RULE, _BAND = "#1c2430", "#596473", "#e0e4ea", "#d9efe0"
_INCIDENT, _MODEL, _CALIBRATOR = "#b3261e", "#6b3fa0", "#0b5cad"


def trend_png(trends: Trends, group: str, metric: str, band: float) -> bytes:
    plot = trends.plot([group], metric, **_SIZE)
    image, pen = _canvas(plot, band)
    _marks(pen, plot, trends.marks(plot, ["model"]), trends.marks(plot, ["calibrator"]))
    _trend(pen, plot, trends.of(group, metric))
    return _encoded(image)


def incident_png(chart: IncidentChart) -> bytes:
    plot = chart.plot(**_SIZE)
    image, pen = _canvas(plot, chart.band)
    if chart.change is not None:
        _dashes(pen, plot, plot.x(chart.change), _INCIDENT)
    for level, colour in ((chart.before, _SOFT), (chart.now, _INCIDENT)):
        if level:
            y = plot.y(level.ratio)
            pen.line((plot.x(level.start), y, plot.x(level.end), y), colour, 3 * _SCALE)
    for period in chart.periods:
        x = plot.x(period.middle)
        pen.line((x, plot.y(period.low), x, plot.y(period.high)), _INK + "40", _SCALE)
        pen.circle((x, plot.y(period.ratio)), 3 * _SCALE, _INK)
    return _encoded(image)


def _canvas(plot: Plot, band: float) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (plot.width, plot.height), "white")
    pen = ImageDraw.Draw(image, "RGBA")
    pen.rectangle((plot.left, plot.y(1 / band), plot.right, plot.y(band)), _BAND)
    _axes(pen, plot)
    return image, pen


def _encoded(image: Image.Image) -> bytes:
    saved = io.BytesIO()
    image.reduce(_SCALE // 2).quantize(128, Image.Quantize.MAXCOVERAGE).save(saved, "PNG")
    return saved.getvalue()


def _dashes(pen: ImageDraw.ImageDraw, plot: Plot, x: int, colour: str) -> None:
    for y in range(plot.top, plot.bottom, 8 * _SCALE):
        pen.line((x, y, x, y + 4 * _SCALE), colour, _SCALE)


def _axes(pen: ImageDraw.ImageDraw, plot: Plot) -> None:
    font = ImageFont.load_default(17 * _SCALE)
    for value, label in plot.ys.ticks:
        pen.line((plot.left, plot.y(value), plot.right, plot.y(value)), _RULE, _SCALE)
        pen.text((plot.left - 6 * _SCALE, plot.y(value)), label, _SOFT, font, "rm")
    for value, label in plot.xs.ticks:
        pen.text((plot.x(value), plot.bottom + 20 * _SCALE), label, _SOFT, font, "ms")


def _marks(
    pen: ImageDraw.ImageDraw, plot: Plot, models: Sequence[int], calibrators: Sequence[int]
) -> None:
    for x in models:
        _dashes(pen, plot, x, _MODEL)
    for x in calibrators:
        pen.line((x, plot.bottom, x, plot.bottom + 4 * _SCALE), _CALIBRATOR, _SCALE)


def _trend(pen: ImageDraw.ImageDraw, plot: Plot, trend: Trend) -> None:
    for start, end in trend.incidents:
        left, right = plot.x(start), max(plot.x(end), plot.x(start) + 3 * _SCALE)
        pen.rectangle((left, plot.top, right, plot.bottom), _INCIDENT + "24")
        pen.line((left, plot.top, right, plot.top), _INCIDENT, 4 * _SCALE)
    for outline in plot.outlines(trend.times, trend.lows, trend.highs):
        pen.polygon(outline, _INK + "21")
    for stroke in plot.strokes(trend.times, trend.ratios):
        pen.line(stroke, _INK, 2 * _SCALE, "curve")
        pen.circle(stroke[-1], 3 * _SCALE, _INK)
