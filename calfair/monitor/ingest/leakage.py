"""Recognise scores that were overwritten once the outcome was known."""

import numpy as np

from calfair.monitor.ingest.rewrites import Doubt

_FEWEST = 10
_PURE = 0.99
_BY_CHANCE = 1e-4


def doubt_scores(score: np.ndarray, won: np.ndarray) -> Doubt | None:
    """A doubt if the highest scores are all wins, in a way that no forecast achieves.

    Either they hold nearly every win, or many wins share the very highest score and the leads
    just below it win far less often.
    """
    wins = int(won.sum())
    if min(wins, len(won) - wins) < _FEWEST:
        return None
    order = np.argsort(-score, kind="stable")
    score, won = score[order], won[order]
    ends = np.flatnonzero(np.diff(score, append=-np.inf))
    above, sizes = np.cumsum(won)[ends], ends + 1
    pure = np.flatnonzero(above >= _PURE * sizes)
    if not len(pure):
        return None
    piled = pure[0] == 0 and above[0] >= max(_FEWEST, 0.2 * wins)
    # An honest top score may win more often than the next, but hardly halfway to always.
    if piled and ((1 + won[sizes[0] : 2 * sizes[0]].mean()) / 2) ** sizes[0] < _BY_CHANCE:
        at = 0
    elif above[pure[-1]] >= max(2 * _FEWEST, 0.85 * wins):
        at = pure[-1]
    else:
        return None
    return Doubt(
        f"The scores give the outcome away: {above[at] / wins:.0%} of the wins score "
        f"{score[ends[at]]:g} or more, and hardly any other lead does. A CRM that scores a lead "
        "again when it closes leaves such scores.",
        "Export the score that each lead had at its own time, or start with the leads from today.",
    )
