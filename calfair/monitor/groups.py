"""Find a monitor's regions and reference among the groups in its data."""

from difflib import get_close_matches

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.errors import ConfigError
from calfair.memory.cursor import Cursor
from calfair.metrics.count_table import coded
from calfair.metrics.groups import is_specific, region_of
from calfair.metrics.ratios import RULES, default_reference
from calfair.spelling import Spellings

_FEWEST_LEADS, _PLENTY = 100, 1_000


def _spellings(monitor: Monitor, cursor: Cursor) -> Spellings:
    return Spellings(cursor.spellings.get(monitor.columns.group))


def regions(monitor: Monitor, cursor: Cursor) -> dict[str, str]:
    """The region of each group that has one."""
    return region_of(monitor.fairness.regions, _spellings(monitor, cursor))


def stated_reference(monitor: Monitor, cursor: Cursor) -> str | None:
    """`fairness.reference` as the data spells it, or the region it was merged into."""
    name = monitor.fairness.reference
    if name is None or name in RULES or name in monitor.fairness.regions:
        return name
    name = _spellings(monitor, cursor).find(name) or name
    return regions(monitor, cursor).get(name, name)


def default_of(counts: pd.DataFrame, fixed: str | None) -> tuple[str | None, bool]:
    """The reference where none is stated, and whether it should stay so from now on.

    It stays once its lead over the next group is beyond chance, or it is so large that any group
    of its size would do. One that was `fixed` gives way only if it is unfit to be a reference.
    """
    codes, names = coded(counts["group"])
    leads, selected = (np.bincount(codes, counts[name]) for name in ("n", "selected"))
    fit = np.array([is_specific(name) for name in names], bool)
    if selected[fit].any():
        fit &= selected > 0
    if fixed in names[fit].tolist():
        return fixed, True
    if not fit.any():
        return None, False
    first, second = np.append(np.sort(leads[fit])[::-1], 0)[:2]
    is_clear = first >= _FEWEST_LEADS and first - second > 3 * np.sqrt(first + second)
    return default_reference(names[fit].tolist(), leads[fit]), bool(is_clear or first >= _PLENTY)


def refuse_unknown_reference(monitor: Monitor, cursor: Cursor) -> None:
    name, spellings = monitor.fairness.reference, _spellings(monitor, cursor)
    if name is None or name in RULES or name in monitor.fairness.regions or spellings.find(name):
        return
    nearest = get_close_matches(name, set(spellings.known.values()), n=1, cutoff=0.3)
    raise ConfigError(
        f"`fairness.reference` is {name!r}, which is not in the column {monitor.columns.group!r}."
        + (f" Did you mean {nearest[0]!r}?" if nearest else "")
    )
