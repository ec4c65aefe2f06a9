"""What a run saw in its source and left unused, besides the rows that it set aside."""

from calfair.results.run import Run
from calfair.words import plural, win


def unused_lines(run: Run) -> list[str]:
    lines = [
        f"Ignored: a change of {what} for {plural(number, 'stored lead')}."
        for what, number in run.ignored.items()
        if number
    ]
    if run.unmatched_wins:
        what = f"new {win(run.favourable)}"
        lines.append(f"{plural(run.unmatched_wins, what)} matched no lead.")
    return lines
