"""Which groups are compared, and how."""

from collections import Counter
from datetime import timedelta
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, Field, FiniteFloat

from calfair.config.base import Duration, Section


def _rising(edges: list[float]) -> list[float]:
    if not edges or any(low >= high for low, high in pairwise(edges)):
        raise ValueError("should be rising numbers at which a new band starts, such as [25, 60].")
    return edges


def _named_once(regions: dict[str, list[str]]) -> dict[str, list[str]]:
    names = Counter(name.strip().casefold() for name in regions)
    for name, members in regions.items():
        if names[name.strip().casefold()] > 1:
            raise ValueError(f"{name!r} is given twice, in different spellings.")
        if not members:
            raise ValueError(f"{name!r} lists no group.")
    return regions


NamedOnce = AfterValidator(_named_once)
Edges = Annotated[list[FiniteFloat], AfterValidator(_rising)]


class Fairness(Section):
    reference: str | None = None
    band: float = Field(0.8, gt=0, lt=1)
    window: Duration = timedelta(days=90)
    also: list[str | list[str]] = []
    """More columns to compare by. A list of columns is their intersection."""
    regions: Annotated[dict[str, list[str]], NamedOnce] = {}
    """Groups to merge under one name."""
    bands: dict[str, Edges] = {}
    """For a numeric attribute such as age, the values at which a new group starts."""
