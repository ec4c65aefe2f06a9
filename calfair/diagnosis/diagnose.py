"""Weigh the possible causes of a gap against each other, and say what to do about the first."""

import math
from collections.abc import Sequence

from calfair.diagnosis.gap import Gap
from calfair.diagnosis.inputs import find_broken_inputs
from calfair.diagnosis.releases import Release, find_release
from calfair.diagnosis.slices import Slices, find_slices
from calfair.results.causes import Cause, Diagnosis
from calfair.words import listing, percent

SHOWS = 2.0
"""With a smaller z the leads do not show the gap, and nothing is named."""
_EVEN, _SURELY_EVEN = 0.8, 0.98
_TRY = "Compare a candidate with the live model before you ship it."


def diagnose(gap: Gap, releases: Sequence[Release] = ()) -> tuple[list[Cause], Diagnosis]:
    """The causes, likeliest first, and what to make of them.

    A broken input or a release also moves segments, so it comes before them.
    """
    if abs(gap.z) < SHOWS:
        return [], _too_few(gap)
    causes = [*find_broken_inputs(gap), *find_release(gap, releases)]
    if causes:
        return causes, _of(causes[0], gap)
    slices = find_slices(gap)
    if slices.causes:
        return slices.causes, _of(slices.causes[0], gap)
    return [], _unexplained(gap, slices)


def _of(cause: Cause, gap: Gap) -> Diagnosis:
    segment = f"where {cause.column} is {cause.value}"
    if cause.kind == "feature":
        summary = f"The model's input {cause.column} is not what it should be for {gap.who}."
        advice = (
            f"Check how {cause.column} is recorded for {gap.who}, and mend it at the source. If it "
            f"has to stay this way, train a model on it as it is now, or without it. {_TRY}"
        )
    elif cause.kind == "release":
        summary = f"The gap opened with {cause.column} {cause.value}."
        advice = f"Go back to the {cause.column} before it, unless the change was meant. {_TRY}"
    elif cause.kind == "mix":
        summary = f"The gap comes from the mix of leads for {gap.who}, by {cause.column}."
        advice = (
            f"Find out why {gap.who} has this share of leads {segment}. If that is meant, accept "
            f"the incident, or train a model that allows for {cause.column}. {_TRY}"
        )
    else:
        summary = f"The gap lies in the leads for {gap.who} {segment}."
        advice = (
            f"Ask whoever handles the leads for {gap.who} {segment} what is different about them. "
            f"If it will last, train a model on recent leads, with {cause.column}. {_TRY}"
        )
    return Diagnosis(summary=summary, advice=advice)


def _too_few(gap: Gap, suspect: Cause | None = None) -> Diagnosis:
    summary = "The leads so far do not single out a cause. It is looked for again as more come."
    return Diagnosis(
        summary=f"{summary} This may be chance: {suspect.summary}" if suspect else summary,
        advice=f"Meanwhile, ask whoever handles the leads for {gap.who} what is different.",
        settled=False,
    )


def _unexplained(gap: Gap, slices: Slices) -> Diagnosis:
    before, after = gap.trials.rate(gap.base), gap.trials.rate(gap.now)
    if gap.is_change and (after - before) / gap.size < 0.5:
        theirs = (percent(gap.trials.rate(each)) for each in gap.controls)
        return Diagnosis(
            summary=f"Most of the move is elsewhere: {gap.rate_name} for {gap.rival} "
            f"{gap.figures(*theirs)}, and for {gap.who} it "
            f"{gap.figures(percent(before), percent(after))}.",
            advice=f"Find out what changed for {gap.rival} and not for {gap.who}.",
        )
    if not gap.columns:
        return Diagnosis(
            summary="The monitor stores no segments or features, so no cause can be named.",
            advice=f"Ask whoever handles the leads for {gap.who} what is different. List columns "
            "such as the channel or the owner as segments, so that the next gap is explained.",
        )
    if (even := math.exp(slices.log_even)) < _EVEN:
        return _too_few(gap, slices.suspect)
    move = "gap" if not gap.is_change else "fall" if gap.size < 0 else "rise"
    return Diagnosis(
        summary=f"The {move} is even: nothing stands out by {listing(list(gap.columns), 5)}.",
        advice=f"Look for what all leads for {gap.who} share, such as prices, the team that works "
        "them, or how their outcomes are recorded.",
        settled=even >= _SURELY_EVEN,
    )
