"""Groups made of other groups: regions and intersections."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from calfair.errors import ConfigError, DataError
from calfair.spelling import MAX_GROUPS, Spellings

JOIN = " × "
OTHER = "(other)"


def region_of(regions: Mapping[str, Sequence[str]], spellings: Spellings) -> dict[str, str]:
    """The region of each group that has one. A member that the data lacks is no error."""
    found: dict[str, str] = {}
    for region, members in regions.items():
        for group in filter(None, map(spellings.find, map(str, members))):
            if found.setdefault(group, region) != region:
                raise ConfigError(f"{group} is in two regions, {found[group]} and {region}.")
    return found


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
