"""Show an audit's gaps, split into mix and rate, in the terminal."""

from calfair import words
from calfair.report.terminal import say, show_table
from calfair.results.audit import Audit, GapSplit

_MOST_SPLITS = 8


def show_splits(audit: Audit) -> None:
    if not audit.splits:
        return
    headings = ["Group", "Gap in", "By", "Gap", "Mix", "Rate", "Largest part"]
    show_table(headings, map(_row, audit.splits[:_MOST_SPLITS]))
    say(f"Gaps to {words.reference_name(audit.reference)}, in points.", "dim")
    say("Mix: other shares of the column's values. Rate: other rates at the same value.", "dim")
    if more := audit.splits[_MOST_SPLITS:]:
        say(f"And {words.plural(len(more), 'more split')}; --json gives them all.", "dim")


def _row(split: GapSplit) -> list[str]:
    figures = map(words.points, (split.own - split.other, split.mix, split.rate))
    name = words.metric_name(split.metric)
    return [split.group, name, split.column, *figures, split.segments[0].value]
