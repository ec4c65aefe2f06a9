"""From the scan's evidence to who is named: one finding for each thing that happened."""

from dataclasses import dataclass

import numpy as np

from calfair.drift.evidence import Rates
from calfair.drift.panel import Kind, Panel
from calfair.drift.scan import EVERY_WINDOW, LIKELY, WINDOWS, Scan, scan
from calfair.drift.weeks import Floats, Weekly

_FEWEST_EXPECTED = 5


@dataclass(frozen=True)
class Finding:
    kind: Kind
    group: int
    against: int | None
    """None for the other groups together."""
    weeks: int
    now: Rates
    before: Rates


def next_finding(panel: Panel) -> Finding | None:
    """The strongest finding that has no incident yet. Open it before asking for another."""
    reference = panel.reference
    found = scan(panel.windows(reference), panel.rule)
    drift, breach = _margins(panel, found)
    if reference is not None:
        if _reference_moved(panel, found, reference, np.maximum(drift, breach)):
            return _describe(panel, "drift", reference)
        drift[reference] = -np.inf
    if drift.max() > 0:
        return _describe(panel, "drift", _mover(panel, found, drift))
    if breach.max() > 0:
        # Of two groups that only have each other to go by, the lower one is named.
        lower = panel.windows(reference).now.ratio[-1] < 1
        return _describe(panel, "breach", int(np.argmax(breach + 1e-6 * lower)))
    return None


def _margins(panel: Panel, found: Scan) -> tuple[Floats, Floats]:
    """By how much each group passes its limit for a drift and for a breach not yet open."""
    passing = found.passing(panel.limits, panel.reference, panel.rule.rate)
    drift, breach = passing.drift.max(0), passing.breach.max(0)
    for _, group in panel.opened:
        breach[group] = -np.inf
        # A known breach is no reason to believe in a change on weaker evidence.
        alone = found.drift[:, group].max() - panel.limits[group]
        drift[group] = -np.inf if ("drift", group) in panel.opened else alone
    return drift, np.where(drift > 0, -np.inf, breach)


def _reference_moved(panel: Panel, found: Scan, reference: int, margins: Floats) -> bool:
    if margins.max() <= 0 or found.drift[:, reference].max() <= LIKELY:
        return False
    weeks = WINDOWS[found.drift[:, reference].argmax()]
    moves = _against_the_tide(panel.weekly, weeks)
    others = np.arange(len(moves)) != reference
    rivals = others & (margins > 0)
    if rivals.any():
        return bool(moves[reference] > moves[np.where(rivals, margins, -np.inf).argmax()])
    return bool(moves[reference] > np.average(moves[others], weights=panel.leads[others] + 1))


def _mover(panel: Panel, found: Scan, margins: Floats) -> int:
    """Against the rest, one large group's move shifts every ratio. Name that group first."""
    strongest = int(margins.argmax())
    if panel.reference is not None:
        return strongest
    moves = _against_the_tide(panel.weekly, WINDOWS[found.drift[:, strongest].argmax()])
    return int(np.where(margins > 0, moves, -1).argmax())


def _against_the_tide(weekly: Weekly, weeks: int) -> Floats:
    """How far each group's own log rate has moved, apart from what most groups did."""
    now, before = slice(weeks), slice(weeks, weeks + WINDOWS[-1])
    usual = (weekly.hits[before].sum(0) + 0.5) / (weekly.trials[before].sum(0) + 1)
    expected = usual * weekly.trials[now].sum(0)
    moves = np.log((weekly.hits[now].sum(0) + 0.5) / (expected + 0.5))
    # With few groups there is no majority, and two votes for standing still decide.
    tide = np.median([*moves[expected >= _FEWEST_EXPECTED], 0, 0])
    return np.abs(moves - tide)


def _describe(panel: Panel, kind: Kind, group: int) -> Finding:
    """Look again with windows of every length, to date the start to the week."""
    reference = panel.reference
    windows = panel.windows(reference, every=True)
    best = int(getattr(scan(windows, panel.rule), kind)[:, group].argmax())
    return Finding(
        kind,
        group,
        None if group == reference else reference,
        int(EVERY_WINDOW[best]),
        windows.now[best, group],
        windows.before[best, group],
    )
