"""Say of an incident what is wrong, how large and how sure it is, why, and what to do."""

from collections.abc import Sequence
from datetime import datetime

from calfair.report.ranking import open_first
from calfair.results.incidents import Incident
from calfair.results.run import Run
from calfair.words import METRICS, day, listing, metric_name, percent, plural, win

FIRST_STEPS = {
    "drift": "Find what changed for this group or in the model at that time, and undo or fix it.",
    "breach": "Have the model's owner compare remedies, or record why the gap is accepted.",
    "model": "Go back to the earlier model or train one without the attribute, unless intended.",
    "performance": "Have the model's owner find what changed for all, and retrain if it lasts.",
    "data": "Repair the export, then run again. What is missing is not judged until then.",
    "approval": "Read what would change, then approve or reject it.",
}
_DATA_TITLES = {
    "stale": "The source has gone silent",
    "missing": "The source is not there",
    "unreachable": "The source cannot be reached",
    "volume": "Far fewer leads arrive than usual",
    "selection": "Hardly anyone is selected",
    "absent": "Leads have stopped arriving",
    "outcomes": "Wins have stopped arriving",
    "losses": "Losses have stopped arriving",
    "score_gap": "The logged scores are not the model's",
}
_DATA_STEPS = {
    "volume": "Look for a new filter or row limit in the export. If this is normal, accept it.",
    "selection": "Check the scores, the decisions and the model's features in the export.",
    "absent": "Look for a filter or a new spelling in the export. If the group left, accept it.",
    "outcomes": "Ask whoever records the outcomes what changed, such as the name of a stage.",
    "losses": "Ask whoever records the outcomes what changed, such as the name of a stage.",
    "score_gap": "Check that the model file is production's, and that both see the same features.",
}
_UNFAVOURABLE_TITLES = {
    "outcomes": "Positive outcomes have stopped arriving",
    "losses": "Negative outcomes have stopped arriving",
}
_WHEN_SLOWER = (
    "Ask why outcomes take longer. If that is normal, accept it, or raise "
    "`outcomes.matures_after` so that the late ones count."
)
_MOST_CAUSES = 3
_ALMOST_NEVER = 0.1
_FOUR_FIFTHS = 0.8


def by_group(run: Run) -> list[list[Incident]]:
    """Sort the open incidents, the most urgent first, with those about one group together.

    Faults of the data lead when they decide the run's status.
    """
    ordered = [each for each in open_first(run.incidents) if each.state == "open"]
    if run.status in ("no_data", "invalid_data"):
        ordered.sort(key=lambda each: each.kind != "data")
    together: dict[object, list[Incident]] = {}
    for each in ordered:
        together.setdefault((each.view, each.group) if each.group else each.key, []).append(each)
    return list(together.values())


def incident_title(incident: Incident, favourable: bool = True) -> str:
    """Say what is wrong and for whom, without figures or the field's terms."""
    if incident.kind == "data":
        titles = _DATA_TITLES if favourable else _DATA_TITLES | _UNFAVOURABLE_TITLES
        title = titles.get(incident.cause, "The data failed validation")
        return f"{incident.group}: {title.lower()}" if incident.group else title
    if incident.kind == "approval":
        return "A change in who is selected waits for approval"
    if incident.kind == "performance" and incident.qualifier:
        state = "are late or missing" if is_early(incident) else "take longer to come"
        return f"{win(favourable).capitalize()}s {state}, in all groups together"
    if incident.kind == "performance":
        return f"Selected leads {_succeed(favourable)} less often, in all groups together"
    return f"{_everyone(incident)}: {_finding(incident, favourable)}"


def plain_summary(incident: Incident, favourable: bool) -> str:
    """Say how large it is and since when, with one figure and without the field's terms.

    An incident that takes more than a ratio to tell keeps its own summary.
    """
    shares = {
        "ppv": f"selected leads that {_succeed(favourable)}",
        "selection_rate": "leads that are selected",
        "tpr": f"{win(favourable)}s that had been selected",
    }
    share, ratio = shares.get(incident.metric or ""), incident.ratio
    if not (share and incident.group and incident.since) or ratio is None:
        return incident.summary
    if incident.qualifier and not is_early(incident):
        return incident.summary
    than = "than" if gap(ratio).endswith(("lower", "higher")) else "as"
    when = f"It shows in leads since {start(incident, incident.since)}."
    if incident.kind == "drift" and incident.baseline:
        when += f" Before, it was {gap(incident.baseline)}."
    if incident.joined:
        when += f" There are such gaps for {listing(incident.groups[1:])} too."
    size = f"{gap(ratio)} for {who(incident)} {than} for {comparator(incident)}"
    if is_early(incident):
        late = f"{win(favourable).capitalize()}s are late or missing."
        return f"{late} If they do not come, the share of {share} will be {size}. {when}"
    return f"The share of {share} is {size}. {when}"


def start(incident: Incident, since: datetime) -> str:
    """Write its first day. That of a change is estimated, and can be some weeks off."""
    return "about " * (incident.kind in ("drift", "performance")) + day(since)


def severity(incident: Incident) -> str:
    """A page or a ticket, or when the one became the other."""
    if incident.severity == "page" and incident.paged_at:
        return f"ticket, then a page on {day(incident.paged_at)}"
    return incident.severity


def incident_name(incident: Incident) -> str:
    """A few words that stand for the incident in a list."""
    if incident.kind == "data":
        return f"data incident for {incident.group}" if incident.group else "data incident"
    if incident.kind == "approval":
        return "request for approval"
    if incident.kind == "performance":
        return "fall in PPV for everyone"
    what = f"{metric_name(incident.metric or '')} {incident.kind}"
    return f"{'model influence' if incident.kind == 'model' else what} for {_everyone(incident)}"


def who(incident: Incident) -> str:
    return f"{incident.group} ({incident.view})" if incident.view else str(incident.group)


def _everyone(incident: Incident) -> str:
    others = f" and {plural(len(incident.joined), 'other group')}" if incident.joined else ""
    return who(incident) + others


def comparator(incident: Incident) -> str:
    """Whom the incident's ratio is relative to."""
    some_left_out = incident.marks and incident.marks.apart
    rest = "the groups with no incident" if some_left_out else "the other groups"
    return incident.compared_with or rest


def gap(ratio: float) -> str:
    """Write a ratio as a difference, such as "60% lower"."""
    if ratio >= 3:
        return f"{ratio:,.1f} times as high"
    if abs(ratio - 1) < 0.05:
        return "about the same"
    return f"{percent(abs(ratio - 1))} {'lower' if ratio < 1 else 'higher'}"


def is_early(incident: Incident) -> bool:
    """Whether its figures are a forecast from wins so far, since its leads are not mature."""
    return incident.qualifier == "early"


def certainty(incident: Incident) -> str:
    """How sure the incident is; empty for kinds that state a fact."""
    if incident.kind == "model":
        return "Not chance: it is a property of this model"
    if is_early(incident):
        return "Unlikely to be chance, but the outcomes may still come"
    if incident.kind == "breach" and _spans_parity(incident):
        return "Unlikely to be chance when it was raised, but the newest leads leave it unsure"
    is_short_lived = (incident.kind, incident.severity) == ("drift", "ticket")
    if (
        is_short_lived
        and incident.qualifier != "slower"
        and incident.metric in ("ppv", "selection_rate")
    ):
        return "Unlikely to be chance, but it could be a campaign"
    return "Unlikely to be chance" * (incident.kind in ("drift", "breach", "performance"))


def reasons(incident: Incident) -> list[str]:
    """The diagnosis, then the likeliest causes that it does not state itself."""
    if incident.qualifier == "slower":
        return []  # Its summary says why.
    diagnosis = incident.diagnosis.summary if incident.diagnosis else ""
    causes = [cause.summary for cause in incident.causes[:_MOST_CAUSES]]
    return [*filter(None, [diagnosis]), *(each for each in causes if each not in diagnosis)]


def spelled_out(incident: Incident, text: str) -> str:
    """Add what the rate's abbreviation means, if the text uses it."""
    name = metric_name(incident.metric or "")
    if not (incident.metric and name.isupper() and name in text):
        return text
    return f"{text} {name} is {METRICS[incident.metric].meaning}."


def advice(incident: Incident) -> str:
    """What to do: the diagnosis's advice, or else the first step for the incident's kind."""
    own = incident.diagnosis.advice if incident.diagnosis else ""
    if incident.qualifier == "slower":
        own = _WHEN_SLOWER
    if incident.joined:
        own = "Look for one cause of all these gaps, such as the model's use of the attribute."
    step = own or _DATA_STEPS.get(incident.cause) or FIRST_STEPS.get(incident.kind, "")
    if incident.verification and incident.verification.verdict == "too_early":
        return f"If the new model is the fix, wait for its verdict. If not: {step}"
    return step


def shares_diagnosis(incident: Incident, together: Sequence[Incident]) -> bool:
    """Whether the first of its group's incidents, which has been told, has the same diagnosis."""
    first = together[0]
    is_told = incident is not first and not standing(first) and incident.diagnosis is not None
    return is_told and (reasons(incident), advice(incident)) == (reasons(first), advice(first))


def fixed_by(incident: Incident) -> list[str]:
    """Say that a release fixed it, if it has resolved and the new model's leads show that."""
    verification = incident.verification
    return [verification.summary] if verification and verification.verdict == "fixed" else []


def covered(incident: Incident) -> str:
    """Name, from A to Z, every group of a ticket that has several. Its waivers hold for all."""
    names = sorted(incident.groups, key=str.casefold)
    return f"It covers {listing(names, len(names))}." if incident.joined else ""


def standing(incident: Incident) -> str:
    """Who accepted or silenced it, if anyone."""
    waiver = incident.accepted or incident.silenced
    if not waiver:
        return ""
    verb = "Accepted" if incident.accepted else "Silenced"
    until = f", until {day(waiver.until)}" if waiver.until else ""
    return f"{verb} by {waiver.by} on {day(waiver.at)}{until}: {waiver.reason}"


def in_trouble(incidents: Sequence[Incident], metric: str) -> set[str]:
    """The main attribute's groups that have an open incident on this metric."""
    own = (each for each in incidents if each.state == "open" and not each.view)
    return {name for each in own if each.metric == metric for name in each.groups}


def _succeed(favourable: bool) -> str:
    return "convert" if favourable else "turn out positive"


def _spans_parity(incident: Incident) -> bool:
    low, high = incident.ratio_low, incident.ratio_high
    return low is not None and low < 1 and (high is None or high > 1)


def _rival(incident: Incident, lower: bool) -> str:
    """Whom the group is set beside. A drift may narrow a gap or widen one, and not open one."""
    rival = f"those of {incident.compared_with}" if incident.compared_with else "others"
    if incident.kind != "drift" or incident.ratio is None:
        return rival
    if _spans_parity(incident) or lower != (incident.ratio < 1):
        return f"before, next to {incident.compared_with or 'others'}"
    was = incident.baseline or 1
    has_widened = was < _FOUR_FIFTHS if lower else was > 1 / _FOUR_FIFTHS
    return rival + ", by a wider gap than before" * has_widened


def _finding(incident: Incident, favourable: bool) -> str:
    wins = f"{win(favourable)}s"
    if incident.qualifier == "slower":
        return f"{wins} take longer to come than for others"
    if is_early(incident):
        return f"{wins} of selected leads are late or missing"
    if incident.marks:
        lower = incident.marks.side < 0
    elif incident.ratio is not None:
        lower = incident.ratio < (incident.baseline or 1)
    else:
        return f"{metric_name(incident.metric or '')} differs from the others'"
    now, succeed = "now " * (incident.kind == "drift"), _succeed(favourable)
    rival = _rival(incident, lower)
    way, opposite = ("less", "more") if lower else ("more", "less")
    if incident.metric == "influence":
        scores = "lower" if lower else "higher"
        return f"the model {now}gives {scores} scores just for being in this group"
    if incident.metric == "tpr":
        return f"leads that {succeed} are {now}missed {opposite} often than {rival}"
    if incident.metric == "ppv":
        return f"selected leads {now}{succeed} {way} often than {rival}"
    highest = max(each.ratio or 0 for each in (incident, *incident.joined))
    if incident.kind == "breach" and lower and highest < _ALMOST_NEVER:
        return "leads are almost never selected"
    return f"leads are {now}selected {way} often than {rival}"
