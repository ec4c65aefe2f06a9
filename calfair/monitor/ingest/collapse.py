"""Recognise new leads whose scores, features or outcomes have broken for everyone at once.

Scores and features stand as first seen, so a mended export could not put these right. What
changes for one group only is left to the fairness tests, since it is served as it is.
"""

from collections.abc import Iterator

import pandas as pd

from calfair.monitor.ingest.rewrites import Doubt
from calfair.schema import FEATURE

FEWEST = 30
_NEARLY_ALL = 0.95


def doubt_new_leads(new: pd.DataFrame, recent: pd.DataFrame) -> Iterator[Doubt]:
    """Compare the new leads with those that were stored just before them."""
    if min(len(new), len(recent)) < FEWEST:
        return
    of_new = f"of the {len(new):,} new leads"
    for name in FEATURE.columns(new.columns.intersection(recent.columns)):
        now, before = new[name].isna().mean(), recent[name].isna().mean()
        if now >= _NEARLY_ALL and before < 0.5:
            blank = f"{FEATURE.name(name)} is blank for {now:.0%} {of_new}"
            yield Doubt(f"{blank}, and was for {before:.0%} of the last ones.")
    now, before = ((rows["outcome"] == 1).mean() for rows in (new, recent))
    if now >= _NEARLY_ALL and before < 0.5:
        yield Doubt(f"{now:.0%} {of_new} are won, against {before:.0%} of the last ones.")
    if "score" in new and "score" in recent:
        same_model = new["model"].isin(recent["model"].unique()) if "model" in new else slice(None)
        yield from _doubt_scores(new["score"][same_model], recent["score"].dropna())


def _doubt_scores(now: pd.Series, before: pd.Series) -> Iterator[Doubt]:
    if min(len(now), len(before)) < FEWEST:
        return
    (low, high), (usual_low, usual_high) = now.quantile([0.05, 0.95]), before.quantile([0.25, 0.75])
    is_flat = low == high and usual_low < usual_high
    if is_flat or high < usual_low or low > usual_high:
        yield Doubt(
            f"Nine in ten of the {len(now):,} new scores are from {low:.3g} to {high:.3g}, where "
            f"half of the last ones were from {usual_low:.3g} to {usual_high:.3g}.",
            "Check the score column and its scale.",
        )
