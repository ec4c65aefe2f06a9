"""Tables as CSV that a spreadsheet opens without running anything."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from calfair.report.ranking import metric_of
from calfair.results.assessment import COUNTS, Group

_FIGURES = ("value", "low", "high", "ratio", "ratio_low", "ratio_high", "within_band", "verdict")
_EXTRAS = {
    "expected_ppv": "expected_ppv",
    "ece_raw": "calibration.raw.ece",
    "ece_calibrated": "calibration.calibrated.ece",
}
_DELTA_P = {
    "delta_p_fp_raw_points": "delta_p.false_positives.raw.value",
    "delta_p_fp_calibrated_points": "delta_p.false_positives.calibrated.value",
    "delta_p_fn_raw_points": "delta_p.false_negatives.raw.value",
    "delta_p_fn_calibrated_points": "delta_p.false_negatives.calibrated.value",
}
# Where the list separator is a semicolon or a tab, a new cell starts after one, quoted or not.
CELL_START, FORMULA_START = r"^|[;\t\r\n]", r"[\s\"]*[=+\-@＝＋－＠]"
_FORMULA = re.compile(f"({CELL_START})(?={FORMULA_START})")


def csv_link(rows: Iterable[Sequence[object]]) -> str:
    """A `data:` URL, which downloads offline and with scripts off. The BOM is for Excel."""
    text = io.StringIO()
    csv.writer(text).writerows([map(_cell, row) for row in rows])
    return "data:text/csv;charset=utf-8," + quote(text.getvalue().encode("utf-8-sig"), safe=",:/")


def group_sheet(groups: Sequence[Group], metrics: Sequence[str]) -> list[list[object]]:
    figures = [(metric, figure) for metric in metrics for figure in _FIGURES]
    header = ["group", *COUNTS, *(f"{m}_{f}".removesuffix("_value") for m, f in figures)]
    header += [*_EXTRAS, *_DELTA_P]
    rows = [
        [
            group.group,
            *(getattr(group, name) for name in COUNTS),
            *(getattr(metric_of(group, metric), figure) for metric, figure in figures),
            *(_follow(group, path) for path in _EXTRAS.values()),
            *(in_points(_follow(group, path)) for path in _DELTA_P.values()),
        ]
        for group in groups
    ]
    return [list(header), *rows]


def in_points(change: object) -> float | None:
    """A change of probability in percentage points, the unit that the pages show it in."""
    return 100 * change if isinstance(change, float | int) else None


def as_text(cell: str) -> str:
    return _FORMULA.sub(r"\1'", cell)


def _follow(value: object, path: str) -> object:
    for name in path.split("."):
        value = value and getattr(value, name)
    return value


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(value)
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else value
