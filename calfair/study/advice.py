"""Which remedy to recommend, if any, and the sentence that says so."""

from collections.abc import Sequence
from math import inf

from calfair.report.ranking import CHECKED, with_verdict
from calfair.results.remedies import Candidate, Mitigation
from calfair.words import decimal, listing, metric_name


def rank(candidate: Candidate) -> tuple[int, float]:
    """A loss that is missing some of its terms does not beat one that has them all."""
    return candidate.undefined_ratios, inf if candidate.total_loss is None else candidate.total_loss


def best(candidates: Sequence[Candidate], max_cost: float, *, allow_attribute: bool) -> str | None:
    """The held-out rows can veto the choice but never make it."""
    eligible = [
        each
        for each in candidates
        if each.choice.better and each.choice.affordable
        if allow_attribute or not each.uses_attribute
    ]
    chosen = min(eligible, key=lambda each: each.choice.total_loss, default=None)
    baseline = next(each for each in candidates if each.method == "none")
    confirmed = chosen and rank(chosen) < rank(baseline) and (chosen.cost.value or 0) <= max_cost
    return chosen.method if chosen and confirmed else None


def with_headline(result: Mitigation) -> Mitigation:
    attribute, notes = result.data.attribute, []
    if result.recommended:
        headline = _effect(result, result.recommended)
        notes += _doubts(result, result.candidate(result.recommended))
    else:
        limit = f"{decimal(100 * result.max_cost, 1)} points of {metric_name(result.performance)}"
        which = (
            f"No remedy that leaves {attribute} out of decisions" if result.best else "No remedy"
        )
        headline = f"{which} is clearly better than doing nothing, at a cost of at most {limit}."
    if result.best and result.candidate(result.best).uses_attribute:
        allowed = result.best == result.recommended
        notes.append(
            f"{'The recommended remedy' if allowed else _effect(result, result.best) + ' It'} uses "
            f"{attribute} in every decision, which may be unlawful"
            f"{'.' if allowed else ', so only --allow-attribute lets it be recommended.'}"
        )
    return result.model_copy(update={"headline": headline, "notes": [*notes, *result.notes]})


def _effect(result: Mitigation, method: str) -> str:
    before, after = result.candidate("none"), result.candidate(method)
    cost = round(100 * (after.cost.value or 0.0), 1)
    change = f"{'falls' if cost > 0 else 'rises'} by {decimal(abs(cost), 1)} points"
    return (
        f"{after.title}: total loss falls from {decimal(before.total_loss)} to "
        f"{decimal(after.total_loss)}, and {metric_name(result.performance)} "
        f"{change if cost else 'stays the same'}."
    )


def _doubts(result: Mitigation, chosen: Candidate) -> list[str]:
    doubts, groups = [], result.tables[chosen.method].groups
    if breached := [name for name in CHECKED if with_verdict(groups, "breach", [name])]:
        rates = listing([metric_name(name) for name in breached], 5)
        names = [each.group for each in with_verdict(groups, "breach", CHECKED)]
        who = f"{listing(names)} {'is' if len(names) == 1 else 'are'}"
        doubts.append(
            f"It does not close the gap: {who} still in breach. The breaches are in {rates}."
        )
    if (chosen.loss_change.high or 0) >= 0:
        doubts.append("The held-out rows are too few to confirm the fall in total loss.")
    return doubts
