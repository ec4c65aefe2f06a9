"""From the scan's evidence to who is named: one finding for each thing that happened."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calfair.drift.evidence import RatePair
from calfair.drift.panel import FindingKind, Panel
from calfair.drift.scan import LIKELY, Scan, scan
from calfair.drift.slides import slide
from calfair.drift.weeks import YEAR, Floats, Weekly, reach_back
from calfair.drift.windows import SPACED, Windows

_FEWEST_EXPECTED = 5


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    group: int
    against: int | None
    """None for the other groups together, less those in `apart`."""
    apart: list[int]
    weeks: int
    now: RatePair
    baseline: float
    """1 for a breach."""


def next_finding(panel: Panel) -> Finding | None:
    """The strongest finding that has no incident yet. Open it before asking for another."""
    reference, found = panel.reference, panel.scan(panel.windows())
    if found.is_quiet:
        return _slide(panel)
    drift, breach = _margins(panel, found)
    if reference is not None:
        if _reference_moved(panel, found, reference, np.maximum(drift, breach)):
            return _locate(panel, "drift", reference)
        drift[reference] = -np.inf
    if drift.max() > 0:
        return _locate(panel, "drift", _mover(panel, found, drift))
    if slid := _slide(panel):
        return slid
    if breach.max() > 0 and panel.named != reference:
        # A breach is always against the reference, but not one that its drift has caused.
        windows = panel.against(panel.named, panel.pool, every=False)
        named = panel.scan(windows)
        same_side = _is_low(panel.windows(), found) == _is_low(windows, named)
        breach = np.where(same_side, np.minimum(breach, named.margins(panel.named)[1]), -np.inf)
    if breach.max() > 0:
        # Of two groups that have only each other to go by, the lower one is named.
        lower = panel.windows().now.ratio[-1] < 1
        return _locate(panel, "breach", int(np.argmax(breach + 1e-6 * lower)))
    return None


def _is_low(windows: Windows, found: Scan) -> NDArray[np.bool_]:
    """Whether each group's clearest breach is of a ratio under 1."""
    clearest = (found.breach - found.limits).argmax(0)
    return np.take_along_axis(windows.now.ratio, clearest[None], 0)[0] < 1


def _margins(panel: Panel, found: Scan) -> tuple[Floats, Floats]:
    """By how much each group passes its limit for a drift and for a breach not yet open."""
    drift, breach = found.margins(panel.reference)
    # Only a new breach against the reference is a reason to believe in a change on less evidence.
    alone = (found.drift - found.limits).max(0)
    if panel.named != panel.reference:
        drift = alone.copy()
    for _, group in panel.opened:
        drift[group] = -np.inf if ("drift", group) in panel.opened else alone[group]
        breach[group] = -np.inf
    breach[list(panel.told)] = -np.inf
    if isinstance(panel.wanted, int) and panel.wanted in panel.missing:
        # The rest stands in to show change. Standing gaps are the reference's to show, once back.
        drift, breach[:] = np.minimum(drift, alone), -np.inf
        drift[panel.wanted] = -np.inf
    return drift, breach


def _reference_moved(panel: Panel, found: Scan, reference: int, margins: Floats) -> bool:
    """Whether something is found, and the reference's own change explains it best."""
    change = found.change[:, reference]
    if margins.max() <= 0 or change.max() <= LIKELY:
        return False
    moves = _own_moves(panel.weekly, SPACED[change.argmax()])
    rivals = np.where(np.arange(len(moves)) == reference, -np.inf, margins)
    if rivals.max() > 0:
        rival = int(rivals.argmax())
        return bool(found.change[:, rival].max() > LIKELY and moves[reference] > moves[rival])
    # A shift in who makes up the rest changes that ratio too, though nobody has moved.
    others = np.average(moves, weights=panel.parts * np.isfinite(rivals) + 1e-9)
    return bool(moves[reference] > max(others, -np.log(panel.rule.band) / 2))


def _mover(panel: Panel, found: Scan, margins: Floats) -> int:
    """Against the rest, one large group's move shifts every ratio. Name that group first."""
    strongest = int(margins.argmax())
    if panel.reference is not None:
        return strongest
    moves = _own_moves(panel.weekly, SPACED[found.drift[:, strongest].argmax()])
    return int(np.where(margins > 0, moves, -1).argmax())


def _own_moves(weekly: Weekly, weeks: int) -> Floats:
    """How far each group's own log rate has moved, apart from what most groups did."""
    now, before = slice(weeks), slice(weeks, weeks + YEAR)
    usual = (weekly.hits[before].sum(0) + 0.5) / (weekly.trials[before].sum(0) + 1)
    expected = usual * weekly.trials[now].sum(0)
    moves = np.log((weekly.hits[now].sum(0) + 0.5) / (expected + 0.5))
    # With few groups there is no majority, and two votes for standing still decide.
    by_group = np.median([*moves[expected >= _FEWEST_EXPECTED], 0, 0])
    # Many small groups are no majority either, so most of the leads must agree.
    weights = [*expected, expected.sum() / 2 + 1e-9]
    by_lead = np.quantile([*moves, 0], 0.5, weights=weights, method="inverted_cdf")
    return np.abs(moves - min(by_group, by_lead, key=abs))


def _slide(panel: Panel) -> Finding | None:
    """The strongest move since the first year, among the groups that have no drift."""
    # The first year is of ratios to the reference, and says nothing of those to the rest.
    if panel.first_year is None or panel.reference != panel.named:
        return None
    windows, reference = panel.windows(), panel.reference
    z = slide(windows, panel.rule, *panel.first_year)
    margins = z - panel.rule.limits(panel.parts, windows.lengths, windows.now.ratio)
    margins[:, [group for kind, group in panel.opened if kind == "drift"]] = -np.inf
    if margins.max() <= 0:
        return None
    group = int(margins.max(0).argmax())
    if reference is not None and len(panel.parts) > 2 and z[:, reference].max() > LIKELY:
        group = reference
    best, against = int(z[:, group].argmax()), None if group == reference else reference
    apart = np.flatnonzero(~panel.pool).tolist() if against is None else []
    weeks, baseline = int(windows.lengths[best]), float(panel.first_year[0][group])
    return Finding("drift", group, against, apart, weeks, windows.now[best, group], baseline)


def _locate(panel: Panel, kind: FindingKind, group: int) -> Finding:
    """Look again with windows of every length, to date the start to the week."""
    reference = panel.reference if kind == "drift" else panel.named
    windows = panel.against(reference, panel.pool, every=True).only(group)
    unexplained = None if panel.unexplained is None else panel.unexplained[:, group]
    found = scan(windows, panel.rule, panel.parts[group], unexplained)
    against = None if group == reference else reference
    drift = found.change if group == reference else found.drift
    best = int((drift if kind == "drift" else found.breach).argmax())
    return Finding(
        kind,
        group,
        against,
        np.flatnonzero(~panel.pool).tolist() if against is None else [],
        reach_back(windows.pair.weight[: windows.lengths[best]]),
        windows.now[best],
        float(np.divide(*windows.before[best].smoothed())) if kind == "drift" else 1.0,
    )
