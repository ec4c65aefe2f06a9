"""What a reader must know before believing a table of groups."""

from collections.abc import Collection, Iterator
from functools import cache

import numpy as np

from calfair.metrics.ratios import LOSS_RATES, RULES
from calfair.metrics.totals import Totals
from calfair.results.assessment import Assessment, Group
from calfair.results.incidents import Incident
from calfair.words import listing

_ENOUGH_LEADS = 30
_NOTABLE_SHARE = 0.1
_NOTABLE_BUNCHING = 1.5


def notes(table: Assessment, totals: Totals, blank_means: str) -> Iterator[str]:
    yield from _about_reference(table)
    yield from _about_total_loss(table)
    yield from _about_base_rates(table)
    yield from _about_late_wins(table.groups)
    if blank_means == "unknown" and totals.observed_for == "all":
        yield from _about_unknown_outcomes(table.groups)
    yield from _about_bunches(totals)
    yield from _about_influence(table, totals)
    if not table.favourable:
        yield "Being selected is unfavourable here, so a higher selection rate or FPR is worse."


def base_rates_explain(group: Group, table: Assessment) -> bool:
    """Whether the group has as many leads selected for each win as the reference, within the band.

    In mature leads, that number is TPR over PPV. The gap in selection also holds pending leads, and
    a move in those alone is nothing that outcomes have explained.
    """
    return any(_explained([group], table))


def beside_incidents(table: Assessment, incidents: list[Incident], view: str | None) -> Assessment:
    """The table without the claim that base rates explain a gap which has an open incident.

    The incident rests on more leads than the table, or on a change that the table does not show.
    """
    own = (e for e in incidents if (e.state, e.metric, e.view) == ("open", "selection_rate", view))
    disputed = {group for each in own for group in each.groups}
    if not disputed:
        return table
    claims = list(_about_base_rates(table))
    kept = [note for note in table.notes if note not in claims]
    return table.model_copy(update={"notes": [*_about_base_rates(table, disputed), *kept]})


def _explained(groups: list[Group], table: Assessment) -> Iterator[Group]:
    reference = next((each for each in table.groups if each.group == table.reference), None)
    everyone = cache(lambda: np.sum([_selections(each) for each in table.groups], axis=0))
    for group in groups:
        tpr, ppv = group.metrics["tpr"].ratio, group.metrics["ppv"].ratio
        if tpr and ppv:
            own = _selections(group)
            if reference is None or reference is group:
                rivals = tuple(everyone() - own)
            else:
                rivals = _selections(reference)
            per_win = tpr / ppv * _selection_over_mature(*own) / _selection_over_mature(*rivals)
            if table.band <= per_win <= 1 / table.band:
                yield group


def _selections(group: Group) -> tuple[float, float, int, int]:
    """The selected and the decided leads, and the same among the mature ones."""
    rate, chosen = group.metrics["selection_rate"], group.tp + group.fp
    return rate.count or 0, rate.denominator or 0, chosen, chosen + group.fn + group.tn


def _selection_over_mature(selected: float, decided: float, chosen: float, mature: float) -> float:
    """The selection rate of all decided leads, over that of the mature ones."""
    return selected / decided * mature / chosen


def _about_base_rates(table: Assessment, disputed: Collection[str] = ()) -> Iterator[str]:
    gaps = [group for group in table.groups if group.metrics["selection_rate"].verdict == "breach"]
    if names := [group.group for group in _explained(gaps, table) if group.group not in disputed]:
        yield (
            f"Base rates explain the gap in selection rate for {listing(names)}: about as many "
            "are selected for each positive outcome as in the reference."
        )


def _about_reference(table: Assessment) -> Iterator[str]:
    if table.reference not in (*RULES, *(group.group for group in table.groups)):
        yield f"The reference, {table.reference}, has no leads here, so no ratio is defined."
    elif len(table.groups) == 1:
        yield f"{table.groups[0].group} is the only group, so there is nothing to compare."


def _about_total_loss(table: Assessment) -> Iterator[str]:
    others = [group for group in table.groups if group.group != table.reference]
    undefined = sum(group.metrics[name].ratio is None for group in others for name in LOSS_RATES)
    if undefined and table.total_loss is not None:
        yield (
            f"Total loss leaves out {undefined} of its {len(others) * len(LOSS_RATES)} ratios "
            "as undefined, so it is a lower bound."
        )


def _about_late_wins(groups: list[Group]) -> Iterator[str]:
    slow = [
        f"{group.group} ({group.late_wins:,} late, {group.tp + group.fn:,} in time)"
        for group in groups
        if group.late_wins >= max(3, _NOTABLE_SHARE * (group.tp + group.fn))
    ]
    if slow:
        yield (
            f"Positive outcomes that came after maturity are not counted: {listing(slow)}. "
            "A slow group can look like a bad one; consider a longer `outcomes.matures_after`."
        )


def _about_unknown_outcomes(groups: list[Group]) -> Iterator[str]:
    shares = {
        group.group: group.blank / (group.blank + group.tp + group.fp + group.fn + group.tn)
        for group in groups
        if group.blank and group.n >= _ENOUGH_LEADS
    }
    worst = sorted(shares, key=lambda name: -shares[name])
    named = [f"{name} ({shares[name]:.0%})" for name in worst if shares[name] >= _NOTABLE_SHARE]
    if named:
        yield (
            f"Leads with a blank outcome are left out of outcome rates: {listing(named)}. "
            "If blanks are mostly losses, these rates flatter those groups."
        )


def _about_bunches(totals: Totals) -> Iterator[str]:
    size = totals.total("bunch_decided") / max(totals.total("decided"), 1)
    if size >= _NOTABLE_BUNCHING:
        yield (
            f"Leads come in bunches (the average lead is one of {size:.1f} alike), "
            "so intervals are wider than the counts alone would give."
        )


def _about_influence(table: Assessment, totals: Totals) -> Iterator[str]:
    explained = totals.total("influence:leads")
    if explained and np.allclose(totals["influence:with"], totals["influence:without"], 1e-9, 0):
        yield (
            f"The model makes no use of {table.attribute or 'the attribute'}, so its influence is "
            "1. It can still be unfair through proxies; `calfair audit --proxies` names them."
        )
    elif totals["influence:with_with"].sum() > 1e-9:
        yield (
            f"Influence is estimated from a sample of {explained:,} leads; "
            "its interval shows that sample's error."
        )
