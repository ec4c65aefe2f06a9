"""A comparison of a candidate with the live model, as a page and in the terminal."""

from calfair import words
from calfair.report.ranking import WATCHED, measured, metric_of
from calfair.report.rendering import render
from calfair.report.terminal import say, show_table
from calfair.report.verdict import Summary
from calfair.results.assessment import Estimate, Metric
from calfair.results.comparison import Comparison, GroupChange

_MOST_GROUPS = 12


def verdict(result: Comparison) -> Summary:
    opens, closes = result.outlooks("opens"), result.outlooks("closes")
    left = result.outlooks("stays", "unsure")
    effects = [f"open {words.plural(len(opens), 'incident')}" if opens else "open no incident"]
    if closes or left:
        closed = f"close {len(closes)} of {words.plural(len(closes + left), 'incident')}"
        unsure = len(result.outlooks("unsure"))
        effects.insert(0, f"surely {closed}, perhaps {unsure} more" if unsure else closed)
    sentence = f"The candidate would {', and '.join(effects)}."
    if opens:
        return Summary("bad", "Worse", sentence, _wins(result))
    wins = words.win(result.live.favourable) + "s"
    doubts = {
        "No fix": left and not (closes or result.outlooks("unsure")),
        "Not a sure fix": left,
        f"Costs {wins}": result.loses_wins,
        "Outcomes not known yet": result.awaits_outcomes,
    }
    if label := next((label for label, holds in doubts.items() if holds), None):
        return Summary("warn", label, sentence, _wins(result))
    return Summary("good", "A fix" if closes else "No harm seen", sentence, _wins(result))


def _wins(result: Comparison) -> str:
    share, change = words.percent(result.share_selected), result.wins_change
    if change.value is None:
        return f"Both select {share} of the leads."
    wins = words.plural(result.wins, words.win(result.live.favourable))
    return (
        f"Selecting the same {share} of leads, it catches {result.candidate.wins_caught:,} of "
        f"{wins}, and the live model {result.live.wins_caught:,}: a change of {signed(change)}."
    )


def signed(estimate: Estimate, scale: float = 1, places: int = 0) -> str:
    """A difference and its interval, such as +4 (−2 to +10)."""
    if estimate.value is None:
        return words.ABSENT
    numbers = [round(scale * (each or 0), places) for each in dict(estimate).values()]
    return "{} ({} to {})".format(*("+" * (n > 0) + words.decimal(n, places) for n in numbers))


def by_group(result: Comparison) -> list[tuple[GroupChange, dict[str, tuple[Metric, Metric]]]]:
    """Each group's change and both models' metrics: those with an outlook, then the largest."""
    metrics = measured(result.candidate, WATCHED)
    live, candidate = (
        {g.group: g for g in side.groups} for side in (result.live, result.candidate)
    )
    named = {each.group for each in result.incidents}
    order = sorted(result.changes, key=lambda each: (each.group not in named, -live[each.group].n))
    return [
        (
            each,
            {
                m: (metric_of(live[each.group], m), metric_of(candidate[each.group], m))
                for m in metrics
            },
        )
        for each in order
    ]


def render_comparison(result: Comparison) -> str:
    return render(
        "compare.html",
        result=result,
        summary=verdict(result),
        rows=by_group(result),
        signed=signed,
    )


def show_comparison(result: Comparison) -> None:
    summary, rows = verdict(result), by_group(result)
    say(
        f"{result.monitor}: model {result.candidate.model} against the live one, on "
        f"{words.plural(result.leads, 'lead')} since {words.day(result.start)}",
        "dim",
    )
    say(f"{summary.label}. {summary.sentence}", "bold")
    for line in (summary.detail, *(each.summary for each in result.incidents)):
        say(line)
    names = [f"{words.upper_first(words.metric_name(name))} ratio" for name in rows[0][1]]
    cells = (
        [
            change.group,
            *(" → ".join(words.decimal(m.ratio) for m in pair) for pair in pairs.values()),
            *map(words.count, (change.gained, change.lost)),
        ]
        for change, pairs in rows[:_MOST_GROUPS]
    )
    show_table([result.live.attribute, *names, "Gain", "Lose"], cells)
    say(
        f"Ratios are live → candidate, against {words.reference_name(result.live.reference)}.",
        "dim",
    )
    say("Gain and lose count the leads whose selection changes.", "dim")
    if more := rows[_MOST_GROUPS:]:
        say(f"{words.plural(len(more), 'more group')}: see --html or --json.", "dim")
    for note in result.notes:
        say(f"Note: {note}")
