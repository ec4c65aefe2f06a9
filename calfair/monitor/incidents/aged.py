"""Read the main view's wins by age from the count table, as far as they have arrived."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from calfair.config import Monitor
from calfair.drift.ages import AgedWins, curve, due, slower_than_others
from calfair.drift.scan import WARM_UP_WEEKS
from calfair.drift.weeks import WEEKS, YEAR, Floats, share
from calfair.metrics.counting import age_ends
from calfair.monitor.incidents.views import View
from calfair.results.run import WinsByAge
from calfair.schema import MISSED_WITHIN, WON_WITHIN, Family

_UNDATED_SHARE = 0.1
_FEWEST_WINS = 20
_MOST_GROUPS = 12


@dataclass
class Arrivals:
    """The main view's leads up to `last_day`, with their wins by age."""

    view: View
    last_day: int
    ends: NDArray
    days_seen: NDArray
    """For each row, the days of life for which its wins have arrived."""
    wins: Floats
    """Of the selected leads, as rows × ages."""

    @classmethod
    def of(cls, monitor: Monitor, view: View, last_day: int, through: NDArray) -> Self | None:
        """`through` is each row's last day of complete outcomes.

        None if wins carry no time, or if a blank may hide one.
        """
        if not monitor.has_outcomes or monitor.outcomes.blank_means == "unknown":
            return None
        ends = age_ends(monitor)
        by_age = _by_age(view, WON_WITHIN, ends)
        wins = by_age.sum(1)
        dated = _is_dated(view, wins, young=view.days > last_day - ends[-1])[view.codes]
        if not wins[dated].any():
            return None
        # To stop at the newest win would count one win too many, so one usual wait is added.
        wait = share(view.sums(view["n"] > 0), view.sums(view["dated_wins"])).round()[view.codes]
        through = np.maximum(through, np.minimum(through + wait, last_day))
        return cls(view, last_day, ends, (through + 1 - view.days) * dated, by_age)

    @cached_property
    def selected(self) -> AgedWins:
        return self._aged(self.wins, self.view["selected"], self.view["bunch_chosen"])

    @cached_property
    def unselected(self) -> AgedWins:
        """Counts that lack these wins lack them for every group, and so say nothing."""
        view = self.view
        bunched = view["bunch_decided"] - view["bunch_chosen"]
        wins = _by_age(view, MISSED_WITHIN, self.ends)
        return self._aged(wins, view["decided"] - view["selected"], bunched)

    def _aged(self, wins: Floats, leads: Floats, bunched: Floats) -> AgedWins:
        view = self.view
        return AgedWins.from_days(
            days_old=self.last_day - view.days,
            days_seen=self.days_seen,
            group=view.codes,
            leads=leads,
            wins=wins,
            ends=self.ends,
            bunching=np.maximum(share(view.sums(bunched), view.sums(leads)), 1),
        )


def _by_age(view: View, family: Family, ends: NDArray) -> Floats:
    """Rows × ages."""
    return np.maximum([view[family(str(end))] for end in ends.tolist()], 0).T


def _is_dated(view: View, by_age: NDArray, young: NDArray) -> NDArray[np.bool_]:
    """Whether nearly all of each group's wins, old and new, have a time."""
    undated = view.sums(view["undated_wins"] * young)
    old = view.sums(by_age * ~young) >= (1 - _UNDATED_SHARE) * view.sums(view["tp"] * ~young)
    return old & (undated <= _UNDATED_SHARE * view.sums(by_age * young))


def wins_by_age(
    aged: AgedWins, groups: list[str], began: dict[int, int], standing: list[int]
) -> list[WinsByAge]:
    """The largest groups' recent leads beside their baseline or, without one, the others.

    `began` has the weeks since each open drift in PPV did, which must not become its baseline. The
    `standing` groups have a breach of PPV, which their own past would hide.
    """
    weeks = min(max(int(np.ceil(aged.ends[-1] / 7)), WARM_UP_WEEKS), YEAR)
    wins, at_risk = aged.wins[:weeks].sum(0), aged.at_risk[:weeks].sum(0)
    past = np.array([each[weeks : weeks + YEAR].sum(0) for each in (aged.wins, aged.at_risk)])
    for group, since in began.items():
        before = slice(max(weeks, since), max(weeks, since) + YEAR)
        past[..., group] = [each[before, :, group].sum(0) for each in (aged.wins, aged.at_risk)]
    others = [each.sum(1, keepdims=True) - each for each in (wins, at_risk)]
    has_baseline = aged.at_risk[weeks + WARM_UP_WEEKS - 1 :, 0].any(0)
    has_baseline &= past[0].sum(0) >= _FEWEST_WINS
    has_baseline[standing] = False
    usual_wins, usual_at_risk = np.where(has_baseline, past, others)
    recent, usual = curve(wins, at_risk), curve(usual_wins, usual_at_risk)
    reached = (at_risk > 0) & (usual_at_risk > 0)
    expected = (due(wins, at_risk, usual) * reached).sum(0)
    largest = np.argsort(-at_risk[0], kind="stable")[:_MOST_GROUPS]
    slower = slower_than_others(aged, largest, WEEKS).factor
    for place in np.flatnonzero(np.isin(largest, list(began))):
        slower[[place]] = slower_than_others(aged, largest[[place]], began[largest[place]]).factor
    seen = np.flatnonzero(aged.at_risk[:weeks].any((1, 2)))
    return [
        WinsByAge(
            group=groups[group],
            weeks=int(seen.max()) + 1,
            selected=round(at_risk[0, group]),
            wins=round(wins[ages, group].sum()),
            expected=expected[group],
            against="baseline" if has_baseline[group] else "others",
            days=aged.ends[ages].tolist(),
            recent=recent[ages, group].round(4).tolist(),
            usual=usual[ages, group].round(4).tolist(),
            slower=factor,
        )
        for group, factor in zip(largest.tolist(), slower.tolist(), strict=True)
        if (ages := reached[:, group]).any()
    ]
