"""Why having no incident may not be an all-clear. Each function gives a sentence, or ""."""

import math

from calfair.report.ranking import featured, proven_gap, rank, with_verdict
from calfair.results.assessment import Group
from calfair.results.run import Run
from calfair.words import day, decimal, interval, listing, metric_name, plural, upper_first


def unseen_groups(run: Run) -> list[Group]:
    """Those, largest first, whose PPV could halve and go unnoticed for a year."""
    blind = {each.group for each in run.sensitivity if each.weeks_to_detect_half is None}
    return [group for group in sorted(run.groups, key=lambda g: -g.n) if group.group in blind]


def too_small(run: Run) -> str:
    names = [group.group for group in unseen_groups(run)]
    if not names:
        return ""
    who = f"{listing(names)} {'has' if len(names) == 1 else 'have'}"
    who = "Every group has" if len(names) == len(run.groups) else who
    return f"{who} too few leads to notice even a halved hit rate (PPV) within a year."


def lagging(run: Run) -> str:
    """How far outcomes are complete, where they lag: for everyone, or for the most leads."""
    if not run.lags:
        return ""
    lag, *others = sorted(run.lags, key=lambda each: (each.group is not None, -each.leads))
    whose, last = f" for {lag.group}" if lag.group else "", day(lag.complete_through)
    state = f"are complete only through {last}"
    if lag.resumed_by:
        state = f"are missing between {last} and {day(lag.resumed_by)}"
    also = listing(list(dict.fromkeys(each.group or "everyone" for each in others)))
    return (
        f"Outcomes{whose} {state}, which leaves {plural(lag.leads, 'mature lead')} pending."
        + f" They are also incomplete for {also}." * bool(also)
    )


def outside(run: Run) -> str:
    groups = rank(run, most=len(run.groups)).shown
    breached = {m: [g.group for g in with_verdict(groups, "breach", [m])] for m in featured(run)}
    return " ".join(
        f"{upper_first(metric_name(metric))} is outside the band for {listing(names)}."
        for metric, names in breached.items()
        if names
    )


def suspect(run: Run) -> str:
    """The clearest PPV gap that is not a proven breach."""
    unproven = with_verdict(run.groups, "inconclusive", ["ppv"])
    group = max(unproven, key=lambda group: proven_gap(group.metrics["ppv"]), default=None)
    if group is None or not proven_gap(ppv := group.metrics["ppv"]):
        return ""
    ends = interval(ppv.ratio_low, ppv.ratio_high)
    return f"{group.group} is worth watching, with a PPV ratio of {decimal(ppv.ratio)} ({ends})."


def delay(run: Run) -> str:
    weeks = [s.weeks_to_detect_half for s in run.sensitivity if s.weeks_to_detect_half is not None]
    if not weeks:
        return ""
    soonest, latest = math.ceil(min(weeks)), math.ceil(max(weeks))
    span = f"{soonest} to " * (soonest < latest) + plural(latest, "week")
    what = "Elsewhere, that" if unseen_groups(run) else "At this volume, a halved hit rate (PPV)"
    return f"{what} would show after {span} of outcomes."
