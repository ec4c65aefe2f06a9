"""What lies behind an incident's gap."""

from typing import Literal

from calfair.results.base import Result


class Cause(Result):
    kind: Literal["rate", "mix", "feature", "release"]
    column: str | None = None
    value: str | None = None
    share: float | None = None
    """Of the gap."""
    before: float | None = None
    after: float | None = None
    summary: str
    """One plain sentence, with the figures before and after."""


class Diagnosis(Result):
    """What was made of an incident's causes, in sentences for its readers."""

    summary: str
    """Says so if the gap is even, or if too little is known to name a cause."""
    advice: str
    """What to do."""
