"""Fit a new calibrator on the hold-out, and promote it unless unseen rows show harm."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from calfair.calibration.calibrator import Calibrator, scale_odds
from calfair.calibration.fitting import Leads
from calfair.calibration.floor import hidden_floor
from calfair.calibration.guard import is_worse, new_breach
from calfair.config.model import Calibration
from calfair.metrics.quality import log_loss
from calfair.results.calibration import Refit

_FOLDS = 3
_NEWEST_SHARE = 1 / 3
_HALF_LIFE_LEADS, _HALF_LIFE_WINS, _MOST_HALVINGS = 2_000, 100, 3
_LEAST_WINS = 5


class _Unseen(NamedTuple):
    """Each lead's probability from a fit that left out its block."""

    common: np.ndarray
    group_aware: np.ndarray


def refit(
    holdout: pd.DataFrame,
    *,
    live: Calibrator,
    settings: Calibration,
    cut: float | None = None,
    floor: float | None = None,
    band: float = 0.8,
    reference: str | None = None,
) -> tuple[Refit, Calibrator | None]:
    """The decision with its evidence and, if it is `promoted`, the new calibrator.

    `holdout` has one model's mature leads in time order: `raw`, `probability` as served, `label`
    and `group`. `cut` is given if decisions depend on the calibrator. `floor` is the raw
    probability below which outcomes are not seen: 0 if all are, and None to look for one.
    """
    raw = holdout["raw"].to_numpy(float)
    floor = hidden_floor(raw, holdout["label"].to_numpy(float)) if floor is None else floor
    usable = raw >= (floor or 0.0)
    holdout = holdout if usable.all() else holdout[usable]
    size, wins = len(holdout), int(holdout["label"].sum())
    if why := _why_skip(size, wins, settings, floor):
        return Refit(decision="skipped", reason=why, leads=size, wins=wins), None
    leads = Leads.of(holdout["raw"], holdout["label"], holdout["group"], floor=floor)
    weights = _by_recency(size, min(wins, size - wins))
    unseen = _cross_fit(leads, settings.method, weights)
    by_group = settings.by_group and not floor
    candidate = unseen.group_aware if by_group else unseen.common
    served = holdout["probability"].to_numpy(float)
    newest = slice(int(size * (1 - _NEWEST_SHARE)), None)
    needed, current = newest if cut is None else slice(None), np.full(size, np.nan)
    current[needed] = live.apply(leads.raw[needed], holdout["group"].array[needed])
    labels, blocks = leads.labels[newest], leads.block[newest]
    harm = None
    # The served probabilities were made before these outcomes, so they are the fair rival. The
    # live calibrator is asked as well, since refusing is of use only if it is the better one.
    if all(is_worse(candidate[newest], p[newest], labels, blocks) for p in (served, current)):
        harm = "log loss would be higher"
    elif cut is not None:
        harm = new_breach(leads, current >= cut, candidate >= cut, band=band, reference=reference)
    losses = [log_loss(p[newest], labels) for p in (candidate, current, served)]
    gain = 1 - log_loss(unseen.group_aware, leads.labels) / log_loss(unseen.common, leads.labels)
    result = Refit(
        decision="refused" if harm else "promoted",
        reason=_reason(harm, losses, len(labels), floor),
        leads=size,
        wins=wins,
        log_loss_candidate=losses[0],
        log_loss_live=losses[1],
        log_loss_served=losses[2],
        group_aware_gain=None if floor or len(leads.names) < 2 else gain,
    )
    return result, None if harm else leads.calibrator(settings.method, weights, by_group=by_group)


def _why_skip(size: int, wins: int, settings: Calibration, floor: float | None) -> str | None:
    needed = min(_LEAST_WINS, settings.min_wins)
    if settings.method == "none":
        return "Recalibration is off."
    if min(wins, size - wins) < needed:
        return (
            f"Too few outcomes: a refit needs {needed} wins and {needed} losses, and the hold-out "
            f"has {wins:,} and {size - wins:,}."
        )
    if floor and floor > 1 - 1e-6:
        return "Outcomes are seen only for leads with the highest possible score."
    return None


def _by_recency(size: int, rarer: int) -> np.ndarray:
    """Newer leads count for more, as far as the hold-out has evidence to spare."""
    halvings = min(size / _HALF_LIFE_LEADS, rarer / _HALF_LIFE_WINS, _MOST_HALVINGS)
    return 0.5 ** np.linspace(halvings, 0, size)


def _cross_fit(leads: Leads, method: str, weights: np.ndarray) -> _Unseen:
    """Folds take turns through time, so each fit is as recent as the one that is published."""
    unseen = _Unseen(np.empty(len(weights)), np.empty(len(weights)))
    for fold in range(_FOLDS):
        left_out = leads.block % _FOLDS == fold
        kept = np.where(left_out, 0.0, weights)
        curve = leads.curve(method, kept)
        common = leads.along(curve).apply(leads.raw[left_out])
        unseen.common[left_out] = common
        odds = leads.group_odds(curve, kept)[leads.group[left_out]]
        unseen.group_aware[left_out] = scale_odds(common, odds)
    return unseen


def _reason(harm: str | None, losses: list[float], judged: int, floor: float | None) -> str:
    kept = (
        f" No wins are seen below a raw {floor:.3g}, so that part is not refitted." if floor else ""
    )
    return (
        f"On leads that the refit had not seen, {harm or 'there is no evidence of harm'}. Log loss "
        f"on the newest {judged:,} is {losses[0]:.4f}, against {losses[1]:.4f} with the live "
        f"calibrator and {losses[2]:.4f} as served.{kept}"
    )
