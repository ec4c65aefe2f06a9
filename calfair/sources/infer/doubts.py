"""Say what is odd about a source's rows, and whether a proposed monitor could read them."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from calfair.config import Monitor
from calfair.errors import CalfairError
from calfair.sources.reader import LeadReader, OutcomeReader
from calfair.words import plural

_FEW = 0.05
_FEWEST_TO_TRAIN = 10
_LONG = pd.Timedelta(days=60)


def about_ids(ids: pd.Series, column: str) -> Iterator[str]:
    if repeated := int(ids.dropna().duplicated().sum()):
        yield (
            f"{column} repeats an earlier id in {plural(repeated, 'row')}. Each id counts once, "
            "with its first score. If those rows are other leads, name another column with --id."
        )


def about_wins(leads: pd.DataFrame, outcomes: pd.DataFrame) -> Iterator[str]:
    """Both have `id`; `leads` has `time`, and `outcomes` may have `outcome_time`."""
    unmatched = int((~outcomes["id"].isin(leads["id"])).sum())
    if unmatched > _FEW * len(outcomes):
        yield f"{unmatched:,} of the {len(outcomes):,} outcomes match no lead. Compare the ids."
    first = outcomes["outcome_time"].min() if "outcome_time" in outcomes else pd.NaT
    if early := int((leads["time"] < first - _LONG).sum()):
        yield (
            f"The outcomes begin on {first:%Y-%m-%d}, over {_LONG.days} days after "
            f"{plural(early, 'lead')}. Those that were won before then would count as lost, so "
            "export both from the same day."
        )


def about_training(leads: pd.DataFrame, days: int) -> Iterator[str]:
    mature = leads[leads["time"] <= leads["time"].max() - pd.Timedelta(days=days)]
    wins = int((mature["outcome"] == 1).sum())
    if min(wins, len(mature) - wins) < _FEWEST_TO_TRAIN:
        yield (
            f"`calfair train` needs {_FEWEST_TO_TRAIN} wins and as many losses among mature "
            f"leads, and {wins:,} of {len(mature):,} are won. Export a longer time."
        )


def trial(monitor: Monitor) -> tuple[list[str], bool]:
    """Read the sources' start as a run would: what is set aside, and whether the run goes on."""
    features = monitor.model.features if monitor.model else {}
    readers: list[LeadReader | OutcomeReader] = [LeadReader(monitor, features=features)]
    readers += [OutcomeReader(monitor)] if monitor.outcomes.source else []
    try:
        chunks = [chunk for reader in readers if (chunk := next(iter(reader), None))]
    except CalfairError as error:
        return [f"A run would stop: {error}"], False
    rows = sum(len(chunk.rows) for chunk in chunks)
    reasons = Counter(reason for chunk in chunks for reason in chunk.problems["reason"])
    goes_on = reasons.total() <= monitor.validation.max_bad_share * rows
    if not reasons:
        return [], True
    listed = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common(3))
    effect = "set aside" if goes_on else "stop, as it cannot use"
    return [f"A run would {effect} {reasons.total():,} of {rows:,} rows: {listed}."], goes_on
