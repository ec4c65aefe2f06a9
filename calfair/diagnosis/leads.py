"""Read an incident in a monitor's leads: who is on each side, and which leads count in its rate."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.drift.scan import SELDOM
from calfair.metrics.groups import intersect, merge, region_of
from calfair.results.incidents import Incident
from calfair.schema import ATTRIBUTE
from calfair.spelling import Spellings

RATES = ("ppv", "selection_rate", "tpr")
"""The metrics whose hits and trials are single leads."""


def regions_among(monitor: Monitor, groups: pd.Series) -> dict[str, str]:
    """The region of each of these groups that has one."""
    if not monitor.fairness.regions:
        return {}
    names = {name.casefold(): name for name in groups.unique()}
    return region_of(monitor.fairness.regions, Spellings(names))


def groups_in(
    monitor: Monitor, leads: pd.DataFrame, view: str | None, regions: Mapping[str, str]
) -> pd.Categorical:
    """Each lead's group in a view of `fairness.also`, or in the main one."""
    if view is None:
        return merge(pd.Categorical(leads["group"]), regions)
    names = [
        "group" if each == monitor.columns.group else ATTRIBUTE(each)
        for each in monitor.views[view]
    ]
    return reduce(intersect, (pd.Categorical(leads[name]) for name in names))


def sides(incident: Incident, groups: pd.Categorical | pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Mark the incident's group and its comparator. An incident of everyone has no comparator."""
    if incident.group is None:
        return np.ones(len(groups), bool), np.zeros(len(groups), bool)
    own = np.asarray(groups == incident.group)
    if incident.compared_with is not None:
        return own, np.asarray(groups == incident.compared_with)
    return own, ~own & ~np.asarray(groups.isin(incident.marks.apart if incident.marks else []))


def hits_and_trials(
    metric: str, selected: np.ndarray, label: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the numerator and the denominator of one of `RATES`."""
    if metric == "selection_rate":
        return selected == 1, selected >= 0
    trials = (selected == 1) & (label >= 0) if metric == "ppv" else (selected >= 0) & (label == 1)
    return trials & (selected == 1) & (label == 1), trials


def recovery_edge(incident: Incident, band: float) -> tuple[int, float]:
    """Whether the ratio is too low (-1) or too high (1), and the ratio that it must come inside."""
    if incident.marks:
        side, target = incident.marks.side, incident.marks.target
    else:
        target = incident.baseline or 1.0
        side = -1 if (incident.ratio or 0) < target else 1
    if (incident.kind, incident.metric) == ("breach", "selection_rate"):
        return side, SELDOM
    return side, target * band**-side
