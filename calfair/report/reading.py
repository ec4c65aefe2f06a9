"""What a run saw in its source and left unused, besides the rows that it set aside."""

from calfair.results.run import Run
from calfair.words import plural


def unused_lines(run: Run) -> list[str]:
    lines = [
        f"Ignored: a change of {what} for {plural(number, 'stored lead')}."
        for what, number in run.ignored.items()
        if number
    ]
    if run.unmatched_wins:
        what = "new win" if run.favourable else "new positive outcome"
        lines.append(f"{plural(run.unmatched_wins, what)} matched no lead.")
    return lines
