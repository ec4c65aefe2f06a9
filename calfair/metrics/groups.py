"""Make groups of other groups: regions and intersections."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from calfair.errors import ConfigError, DataError
from calfair.spelling import MAX_GROUPS, MISSING, Spellings

JOIN = " × "
OTHER = "(other)"
_UNSPECIFIC = re.compile(
    rf"(?i){re.escape(MISSING)}|\(?(others?|unknown|unspecified|undisclosed|undefined|\?)\)?"
    r"|\(?not[ _](set|given|known|stated|specified|provided|disclosed|available)\)?"
    r"|prefer not to (say|answer)|declined?( to \w+)?|rest of (the )?world|unbekannt|sonstige"
    r"|[-?._*/]+|[-(\[<]+ ?(none|blank|empty|null|missing|select\w*) ?[-)\]>]+|n\.a\.?|k\. ?a\.?"
    r"|xx|zz|unassigned|unavailable|not[ _](applicable|assigned)|no (answer|data)|keine angabe"
    r"|inconnu|desconocido"
)


def is_specific(group: str) -> bool:
    """False for a blank, unknown or pooled group, which nobody can be treated the same as."""
    return not any(_UNSPECIFIC.fullmatch(part) for part in group.split(JOIN))


def region_of(regions: Mapping[str, Sequence[str]], spellings: Spellings) -> dict[str, str]:
    """The region of each group that has one. A member that the data lacks is no error."""
    found: dict[str, str] = {}
    for region, members in regions.items():
        for group in filter(None, map(spellings.find, map(str, members))):
            if found.setdefault(group, region) != region:
                raise ConfigError(f"{group} is in two regions, {found[group]} and {region}.")
    return found


def absent_members(
    regions: Mapping[str, Sequence[str]], spellings: Spellings, column: str
) -> list[str]:
    """A note for each region with members that the data has not shown."""
    absent = {
        region: ", ".join(repr(name) for name in members if not spellings.find(str(name)))
        for region, members in regions.items()
    }
    return [
        f"Region {region} lists {names}, which no row has in {column}."
        for region, names in absent.items()
        if names
    ]


def merge(groups: pd.Categorical, into: Mapping[str, str]) -> pd.Categorical:
    if not into:
        return groups
    codes, names = pd.factorize(pd.Index([into.get(name, name) for name in groups.categories]))
    return pd.Categorical.from_codes(codes[groups.codes], names)


def smaller_than(size: int, groups: pd.Categorical) -> list[str]:
    sizes = np.bincount(groups.codes, minlength=len(groups.categories))
    return groups.categories[sizes < size].tolist()


def intersect(first: pd.Categorical, second: pd.Categorical) -> pd.Categorical:
    """The combinations that occur, with names such as `Serbia × mobile`."""
    width = len(second.categories)
    codes, pairs = pd.factorize(first.codes.astype(np.intp) * width + second.codes)
    if len(pairs) > MAX_GROUPS:
        raise DataError(
            f"The attributes intersect in {len(pairs):,} groups, and the limit is {MAX_GROUPS:,}. "
            "Audit them one at a time, or merge small groups with --region or --min-size."
        )
    names = first.categories[pairs // width] + JOIN + second.categories[pairs % width]
    distinct_codes, distinct = pd.factorize(names)
    return pd.Categorical.from_codes(distinct_codes[codes], distinct)
