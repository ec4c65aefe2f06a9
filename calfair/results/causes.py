"""What lies behind an incident's gap."""

from datetime import datetime
from typing import Literal

from calfair.results.base import Result


class Cause(Result):
    kind: Literal["rate", "mix", "feature", "release", "score"]
    column: str | None = None
    value: str | None = None
    """A segment; for a feature `blank`, `unseen` or `values`; for a release its version or cut."""
    share: float | None = None
    """Of the gap, from 0 to 1. Causes can be about the same leads, so shares need not add up."""
    before: float | None = None
    after: float | None = None
    """The figures of `summary`. For a breach, `before` is the comparator's."""
    summary: str
    """One plain sentence, with the figures before and after."""


class Diagnosis(Result):
    """What was made of an incident's causes, in sentences for its readers."""

    summary: str
    """Says so if the gap is even, or if too little is known to name a cause."""
    advice: str
    """What to do."""
    at: datetime | None = None
    settled: bool = True
    """False while more leads could change it, in which case it is made again."""
