"""Read the main view's wins by age from the count table, as far as they have arrived."""

import numpy as np
from numpy.typing import NDArray

from calfair.config import Monitor
from calfair.drift.ages import AgedWins, curve, due, slowdown
from calfair.drift.scan import WARM_UP_WEEKS
from calfair.drift.weeks import WEEKS, YEAR, share
from calfair.metrics.counting import age_ends
from calfair.monitor.incidents.views import View
from calfair.results.run import WinsByAge
from calfair.schema import WON_WITHIN

_UNDATED_SHARE = 0.1
_FEWEST_WINS = 20
_MOST_GROUPS = 12


def aged_wins(monitor: Monitor, view: View, last_day: int, through: NDArray) -> AgedWins | None:
    """The leads up to `last_day`. `through` is each row's last day of complete outcomes.

    None if wins carry no time, or if a blank may hide one.
    """
    if not monitor.has_outcomes or monitor.outcomes.blank_means == "unknown":
        return None
    ends = age_ends(monitor)
    names = [WON_WITHIN(str(end)) for end in ends]
    wins = view.counts.reindex(columns=names, fill_value=0).to_numpy(float).clip(0)
    dated = _is_dated(view, wins.sum(1), young=view.days > last_day - ends[-1])
    if not wins[dated[view.codes]].any():
        return None
    return AgedWins.from_days(
        days_old=last_day - view.days,
        days_seen=(through + 1 - view.days) * dated[view.codes],
        group=view.codes,
        selected=view["selected"],
        wins=wins,
        ends=ends,
        bunching=np.maximum(share(view.sums(view["bunch_chosen"]), view.sums(view["selected"])), 1),
    )


def _is_dated(view: View, by_age: NDArray, young: NDArray) -> NDArray[np.bool_]:
    """Whether nearly all of each group's wins, old and new, have a time."""
    undated = view.sums(view["undated_wins"] * young)
    old = view.sums(by_age * ~young) >= (1 - _UNDATED_SHARE) * view.sums(view["tp"] * ~young)
    return old & (undated <= _UNDATED_SHARE * view.sums(by_age * young))


def wins_by_age(aged: AgedWins, groups: list[str]) -> list[WinsByAge]:
    """The largest groups' recent leads beside their baseline or, without one, the others."""
    weeks = min(max(int(np.ceil(aged.ends[-1] / 7)), WARM_UP_WEEKS), YEAR)
    wins, at_risk = aged.wins[:weeks].sum(0), aged.at_risk[:weeks].sum(0)
    past = [each[weeks : weeks + YEAR].sum(0) for each in (aged.wins, aged.at_risk)]
    others = [each.sum(1, keepdims=True) - each for each in (wins, at_risk)]
    has_baseline = past[0].sum(0) >= _FEWEST_WINS
    usual_wins, usual_at_risk = np.where(has_baseline, past, others)
    recent, usual = curve(wins, at_risk), curve(usual_wins, usual_at_risk)
    reached = (at_risk > 0) & (usual_at_risk > 0)
    expected = (due(wins, at_risk, usual) * reached).sum(0)
    return [
        WinsByAge(
            group=groups[group],
            weeks=int(np.flatnonzero(aged.at_risk[:weeks].any((1, 2))).max()) + 1,
            selected=round(at_risk[0, group]),
            wins=round(wins[ages, group].sum()),
            expected=expected[group],
            against="baseline" if has_baseline[group] else "others",
            days=aged.ends[ages].tolist(),
            recent=recent[ages, group].round(4).tolist(),
            usual=usual[ages, group].round(4).tolist(),
            slower=slowdown(aged, group, WEEKS)[0],
        )
        for group in np.argsort(-at_risk[0], kind="stable")[:_MOST_GROUPS].tolist()
        if (ages := reached[:, group]).any()
    ]
