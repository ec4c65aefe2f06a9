"""Infer settings from how leads and outcomes have arrived so far."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

_DAY = pd.Timedelta(days=1)
_COVERED = 0.9
_FEW = 0.02
_ENOUGH_WINS = 10
_MOST_GROUPS = 20
_USUAL_MATURITY = 30
_SHORTEST_SILENCE = 14
"""Two runs of the weekly schedule, so that one late export is no incident."""


@dataclass(frozen=True)
class InferredSetting:
    value: Any
    why: str
    doubtful: bool = False


def maturity(leads: pd.DataFrame) -> InferredSetting:
    """In days. From the older half of the wins, since recent leads show only their quick ones."""
    wins = leads[leads["outcome"] == 1]
    # Leads from before the first recorded win show only their slow ones.
    covered = wins[wins["time"] >= wins["outcome_time"].min()]
    wins = covered if covered["outcome_time"].count() >= _ENOUGH_WINS else wins
    delays = ((wins["outcome_time"] - wins["time"]) / _DAY).dropna()
    if len(delays) < _ENOUGH_WINS:
        why = f"a guess, as fewer than {_ENOUGH_WINS} wins have a date; set how long a win can take"
        return InferredSetting(_USUAL_MATURITY, why, doubtful=True)
    older = delays[wins["time"] <= wins["time"].median()]
    delays = older if len(older) >= 3 * _ENOUGH_WINS else delays
    days = 7 * max(math.ceil(delays.quantile(_COVERED, interpolation="higher") / 7), 1)
    share, usual = (delays <= days).mean(), math.ceil(delays.median())
    return InferredSetting(days, f"covers {share:.0%} of past wins; half came within {usual}d")


def staleness(times: pd.Series) -> InferredSetting:
    """In days."""
    recent = times[times > times.max() - 365 * _DAY].sort_values()
    longest = math.ceil(recent.diff().max() / _DAY) if len(recent) > 1 else 0
    why = f"the longest gap between leads in the data's last year is {longest}d"
    return InferredSetting(max(2 * longest, _SHORTEST_SILENCE), why)


def meaning_of_blank(leads: pd.DataFrame, days: int) -> InferredSetting:
    if not (leads["outcome"] == 0).any():
        return InferredSetting(
            "lost", "only wins are recorded, so a mature lead with none was lost"
        )
    late = leads["outcome_time"] > leads["time"] + days * _DAY
    if (share := late[leads["outcome"] == 0].mean()) > _FEW:
        return InferredSetting("lost", f"{share:.0%} of losses are recorded only after maturity")
    mature = leads.loc[leads["time"] <= leads["time"].max() - days * _DAY, "outcome"]
    blanks, losses = int(mature.isna().sum()), int((mature == 0).sum())
    if blanks <= _FEW * len(mature):
        return InferredSetting("unknown", "losses are recorded, so a blank is not one")
    why = f"a guess, as {blanks:,} mature leads are blank beside {losses:,} recorded as lost"
    return InferredSetting("lost" if blanks > losses else "unknown", why, doubtful=True)


def observed_for(leads: pd.DataFrame) -> InferredSetting:
    """`selected` if unselected leads never win, where a tenth of the others' rate would give 3."""
    if "decision" in leads:
        won, selected = leads["outcome"] == 1, leads["decision"] == 1
        expected = 0.1 * won[selected].mean() * (~selected).sum()
        if expected >= 3 and not won[~selected].any():
            return InferredSetting(
                "selected", "no unselected lead has ever been won", doubtful=True
            )
    return InferredSetting("all", "or `selected`, if a lead that nobody works can never be won")


def score_range(scores: pd.Series) -> InferredSetting:
    """The smallest usual scale that holds nearly all scores, so that a typo does not stretch it."""
    low, high = scores.quantile(0.005, "nearest"), scores.quantile(0.995, "nearest")
    seen = f"scores run from {scores.min():g} to {scores.max():g}"
    top = next((top for top in (1, 10, 100, 1000) if low >= 0 and high <= top), None)
    if top is None:
        ends = [math.floor(scores.min()), math.ceil(scores.max())]
        return InferredSetting(
            ends, f"{seen}; set the lowest and highest that are possible", doubtful=True
        )
    return InferredSetting([0, top], seen)


def bands(column: str, numbers: pd.Series | None) -> InferredSetting | None:
    """Quartiles for a numeric attribute, if its values are too many to be groups."""
    if numbers is None or numbers.nunique() <= _MOST_GROUPS:
        return None
    edges = sorted({float(f"{edge:.2g}") for edge in numbers.quantile([0.25, 0.5, 0.75])})
    why = f"a guess from the quartiles, as {column} has {numbers.nunique():,} values"
    return InferredSetting({column: edges}, f"{why}; remove it if they are codes", doubtful=True)
