"""Find a monitor's regions and reference among the groups in its data."""

from difflib import get_close_matches

from calfair.config import Monitor
from calfair.errors import ConfigError
from calfair.memory.cursor import Cursor
from calfair.metrics.groups import region_of
from calfair.metrics.ratios import RULES
from calfair.spelling import Spellings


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


def refuse_unknown_reference(monitor: Monitor, cursor: Cursor) -> None:
    name, spellings = monitor.fairness.reference, _spellings(monitor, cursor)
    if name is None or name in RULES or name in monitor.fairness.regions or spellings.find(name):
        return
    nearest = get_close_matches(name, set(spellings.known.values()), n=1, cutoff=0.3)
    raise ConfigError(
        f"`fairness.reference` is {name!r}, which is not in the column {monitor.columns.group!r}."
        + (f" Did you mean {nearest[0]!r}?" if nearest else "")
    )
