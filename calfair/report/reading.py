"""What a report says of how its rows were read: who checked them, and what was left unused."""

from collections.abc import Callable
from datetime import datetime

from calfair.results.run import History, Run
from calfair.words import plural, win

_LOOK_BACK = 60
"""Runs that are searched for the validation of rows that waited."""


def validated_by(run: Run, history: History, run_at: Callable[[datetime], Run | None]) -> Run:
    """The run that read and checked this run's rows: an earlier one, if they were not due then."""
    if run.checks or not (run.rows.used and run.report):
        return run
    earlier = (run_at(point.as_of) for point in history.points[-_LOOK_BACK:-1][::-1])
    return next((each for each in earlier if each and each.checks), run)


def unused_lines(run: Run) -> list[str]:
    """What the run saw and left unused, besides the rows that it set aside."""
    lines = [
        f"Ignored: a change of {what} for {plural(number, 'stored lead')}."
        for what, number in run.ignored.items()
        if number
    ]
    if run.unmatched_wins:
        what = f"new {win(run.favourable)}"
        lines.append(f"{plural(run.unmatched_wins, what)} matched no lead.")
    return lines
