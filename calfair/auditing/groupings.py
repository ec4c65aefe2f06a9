"""Split an audit's rows: by each attribute and, with several, by their intersection."""

from difflib import get_close_matches
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from calfair.auditing.options import Options
from calfair.errors import ConfigError
from calfair.metrics.groups import (
    JOIN,
    OTHER,
    absent_members,
    intersect,
    merge,
    region_of,
    smaller_than,
)
from calfair.metrics.ratios import RULES, default_reference
from calfair.sources.table import TableReader
from calfair.spelling import Spellings
from calfair.words import listing


class Grouping(NamedTuple):
    columns: list[str]
    groups: pd.Categorical
    reference: str | None

    @property
    def name(self) -> str:
        return JOIN.join(self.columns)


def views(
    groups: dict[str, pd.Categorical], reader: TableReader, options: Options, selected: np.ndarray
) -> list[Grouping]:
    """Each reference goes to the first attribute that has such a group and no reference yet."""
    waiting, known = list(options.reference), reader.converter.cursor.spellings
    found = [
        _attribute(own, name, Spellings(known[name]), options, waiting)
        for name, own in groups.items()
    ]
    first = options.group[0]
    reader.notes += absent_members(options.regions, Spellings(known[first]), first)
    rule = next((name for name in waiting if name in RULES), None)
    if len(selected) and (unmatched := [name for name in waiting if name != rule]):
        raise ConfigError(_no_such_group(unmatched[0], found))
    if len(found) > 1:
        found.append(_intersection(found, options.min_size, selected))
    return [view._replace(reference=view.reference or rule) for view in found]


def _default(groups: pd.Categorical, selected: np.ndarray) -> str:
    names = groups.categories.tolist()
    sums = (np.bincount(groups.codes, weight, len(names)) for weight in (None, selected == 1))
    return default_reference(names, *sums) or ""


def _attribute(
    groups: pd.Categorical, name: str, spellings: Spellings, options: Options, waiting: list[str]
) -> Grouping:
    regions = region_of(options.regions, spellings) if name == options.group[0] else {}
    groups = merge(groups, regions)
    for wanted in waiting:
        group = wanted if wanted in groups.categories else spellings.find(wanted) or ""
        if (reference := regions.get(group, group)) in groups.categories:
            waiting.remove(wanted)
            return _folded(Grouping([name], groups, reference), options.min_size)
    return _folded(Grouping([name], groups, None), options.min_size)


def _intersection(parts: list[Grouping], min_size: int, selected: np.ndarray) -> Grouping:
    groups = reduce(intersect, [part.groups for part in parts])
    # Once any reference is named, the others' defaults complete it: `Germany × Male`.
    named = any(part.reference for part in parts) and JOIN.join(
        part.reference or _default(part.groups, selected) for part in parts
    )
    columns = [part.name for part in parts]
    view = Grouping(columns, groups, named if named and named in groups.categories else None)
    return _folded(view, min_size)


def _folded(view: Grouping, min_size: int) -> Grouping:
    small = set(smaller_than(min_size, view.groups) if min_size else ()) - {view.reference}
    return view._replace(groups=merge(view.groups, dict.fromkeys(filter(None, small), OTHER)))


def _no_such_group(wanted: str, found: list[Grouping]) -> str:
    free = [view for view in found if view.reference is None]
    if not free:
        return f"--reference {wanted!r} is one too many: each attribute takes one reference."
    names = [name for view in free for name in view.groups.value_counts().nlargest(200).index]
    hint = "".join(f"Did you mean {name!r}? " for name in get_close_matches(wanted, names, n=1))
    return (
        f"The reference {wanted!r} is not a group of {listing([view.name for view in free])}. "
        f"{hint}Choose from {listing([*map(repr, names)], 10)}, or `highest` or `rest`."
    )
