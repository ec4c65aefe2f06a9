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
_FOR_EVEN, _FOR_SURELY_EVEN = 30, 60
"""The trials needed. An incident on fewer was opened by a run of bad luck too, which looks even."""
_NEARLY_ALL = 0.8
_EARLY = "Leads that are not mature yet count at equal age, so these figures can still change."
_TRY = "Compare a candidate with the live model before you ship it."


def diagnose(gap: Gap, releases: Sequence[Release] = ()) -> tuple[list[Cause], Diagnosis]:
    """The causes, likeliest first, and what to make of them.

    A broken input or a release also moves segments, so it comes before them.
    """
    if abs(gap.z) < SHOWS:
        return [], _too_few(gap)
    causes, release = find_broken_inputs(gap), find_release(gap, releases)
    if causes:
        return [*causes, *release], explained_by(causes[0], gap)
    slices = find_slices(gap)
    causes = _with_release(gap, release, slices.causes) if release else slices.causes
    diagnosis = explained_by(causes[0], gap) if causes else _unexplained(gap, slices)
    if gap.is_early:
        summary = f"{diagnosis.summary} {_EARLY}" if causes else diagnosis.summary
        diagnosis = diagnosis.model_copy(update={"summary": summary, "settled": False})
    return causes, diagnosis


def _with_release(gap: Gap, release: list[Cause], segments: list[Cause]) -> list[Cause]:
    """A release cannot change the mix of all leads or of wins, only that of the selected."""
    if gap.metric == "ppv":
        return [*release, *segments]
    return [*(each for each in segments if each.kind == "mix"), *release]


def explained_by(cause: Cause, gap: Gap) -> Diagnosis:
    """Sum up the likeliest cause, and say what to do about it."""
    segment = f"where {cause.column} is {cause.value}"
    gap_words = "The gap" if (cause.share or 0) >= _NEARLY_ALL else "Much of the gap"
    if cause.kind == "score":
        summary = f"Production does not score the {gap.leads} as the model does."
        advice = (
            f"Check which model serves {gap.who}, and which features it is given. A new model "
            "would not mend this."
        )
    elif cause.kind == "feature":
        summary = f"The model's input {cause.column} is not what it should be for {gap.who}."
        advice = (
            f"Check how {cause.column} is recorded for {gap.who}, and mend it at the source. If it "
            f"has to stay this way, train a model on it as it is now, or without it. {_TRY}"
        )
    elif cause.kind == "release":
        summary = f"The gap opened with {cause.column} {cause.value}."
        advice = f"Go back to the {cause.column} before it, unless the change was meant. {_TRY}"
    elif cause.kind == "mix":
        summary = f"{gap_words} comes from the mix of {gap.leads}, by {cause.column}."
        advice = (
            f"Find out why there are this many {gap.leads} {segment}. If that is meant, accept "
            f"the incident, or train a model that allows for {cause.column}. {_TRY}"
        )
    else:
        summary = f"{gap_words} lies in the {gap.leads} {segment}."
        advice = (
            f"Ask the people who handle the {gap.leads} {segment}: what is different? "
            f"If it will last, train a model on recent leads, with {cause.column}. {_TRY}"
        )
    return Diagnosis(summary=summary, advice=advice)


def _too_few(gap: Gap, suspects: Sequence[Cause] = ()) -> Diagnosis:
    summary = "The leads so far do not single out a cause. It is looked for again as more come."
    if suspects:
        places = [f"where {c.column} is {c.value} ({percent(c.share)})" for c in suspects]
        summary += f" Much of the gap lies {listing(places)}, but that may be chance."
    return Diagnosis(
        summary=summary,
        advice=f"Ask whoever handles the {gap.leads} what is different.",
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
            advice=f"Ask whoever handles the {gap.leads} what is different. List columns "
            "such as the channel or the owner as segments, so that the next gap is explained.",
        )
    even, size = math.exp(slices.log_even), gap.trials.size(gap.now)
    if even < _EVEN or size < _FOR_EVEN:
        return _too_few(gap, slices.suspects)
    move = "gap" if not gap.is_change else "fall" if gap.size < 0 else "rise"
    shared = (
        "prices, the team that works them, or how their outcomes are recorded"
        if gap.metric == "ppv"
        else "how the model scores their group, or a campaign that reaches other people"
    )
    settled = even >= _SURELY_EVEN and size >= _FOR_SURELY_EVEN and not gap.is_early
    return Diagnosis(
        summary=f"{'The' if settled else 'So far the'} {move} is even: nothing stands out by "
        f"{listing(list(gap.columns), 5)}.",
        advice=f"Look for what all {gap.leads} share, such as {shared}.",
        settled=settled,
    )
