"""What scoring needs to know: a monitor's settings, what was live when, and its models."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.models.model import Model
from calfair.scoring.timeline import Timeline

Remarks = Counter[str]
"""What is true of some leads, and of how many, so that periods add up."""


@dataclass(frozen=True)
class Scorer:
    monitor: Monitor
    timeline: Timeline
    model: Callable[[str], Model]
    """Gives the model of a version."""


def as_notes(remarks: Remarks) -> list[str]:
    return [f"For {count:,} of the leads read, {what}" for what, count in remarks.items()]


def by_value(values: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each distinct value with its positions."""
    codes, distinct = values.factorize()
    for code, value in enumerate(distinct):
        yield value, np.flatnonzero(codes == code)
