"""The result of auditing one table."""

from typing import Literal

from calfair.results.assessment import Assessment, Estimate, Verdict
from calfair.results.base import Result
from calfair.results.run import Rows

AuditStatus = Literal["ok", "alert", "inconclusive", "no_data", "invalid_data"]
AuditGate = Literal["breach", "outside", "inconclusive"]


class Criterion(Result):
    """A named fairness criterion, judged over every group but the reference."""

    name: str
    """Such as "Equalized odds"."""
    metrics: list[str]
    within_band: bool | None = None
    """Whether every defined ratio is in the band; null if none is defined."""
    verdict: Verdict = "undefined"
    """`breach` if any group is in `breached`; `pass` only if every group passes."""
    outside: list[str] = []
    """The groups with a ratio outside the band, worst first."""
    breached: list[str] = []
    """Those whose breach is too strong to be the luck of one group among this many."""


class Density(Result):
    """A group's share of scores in each bin of `Scores.edges`, and the same by outcome."""

    group: str
    share: list[float]
    positive: list[float] | None = None
    negative: list[float] | None = None


class CutSweep(Result):
    """What each cut in `cuts` would give, if it were used for all groups."""

    cuts: list[float]
    groups: list[str] = []
    """The losses cover these: the largest groups and the reference."""
    parity_loss: dict[str, list[float | None]]
    """For accuracy, PPV, TPR, FPR and selection rate."""
    total_loss: list[float | None]
    accuracy: list[float | None]
    selection_rate: list[float | None]


class Scores(Result):
    """At most 41 edges, the 8 largest groups' densities and 49 cuts, whatever the row count."""

    edges: list[float]
    densities: list[Density]
    sweep: CutSweep


class AuditTable(Assessment):
    """One model's table of groups for one attribute or intersection."""

    model: str = ""
    """The score or decision column."""
    threshold: float | None = None
    criteria: list[Criterion] = []
    base_rates: dict[str, Estimate] = {}
    """Each group's share of positive outcomes."""


class Proxy(Result):
    """How well the group can be told from a feature, on rows that the guess was not fitted on."""

    feature: str
    auc: float
    """Each group against the rest, weighted by size: 0.5 is chance and 1 gives the group away."""
    group: str
    """The group that it gives away best."""
    group_auc: float


class Proxies(Result):
    rows: int
    features: list[Proxy]
    """Strongest first."""
    together: Proxy


class GroupConsistency(Result):
    group: str
    n: int
    selection_rate: float
    neighbours_rate: float | None
    """The selection rate of the most similar leads of other groups."""
    gap: Estimate
    """`selection_rate` less `neighbours_rate`."""


class GroupSwap(Result):
    """The same leads, scored again as members of the reference group."""

    group: str
    n: int
    as_group: str
    gained: int
    """Selected only as `as_group`."""
    lost: int
    """Selected only as themselves."""
    mean_change: float
    """Of the score, on becoming `as_group`."""


class Individual(Result):
    rows: int
    features: list[str] = []
    consistency: float | None = None
    """The share of a lead's most similar leads that get its decision, averaged over leads."""
    groups: list[GroupConsistency] = []
    swaps: list[GroupSwap] = []


class SegmentPart(Result):
    """One value of a column, on both sides of a gap."""

    value: str
    own_n: int
    other_n: int
    own_rate: float | None
    other_rate: float | None
    mix: float
    rate: float


class GapSplit(Result):
    """A group's gap to the reference in one rate: `own` − `other` = `mix` + `rate`."""

    column: str
    group: str
    metric: str
    verdict: Verdict
    """That of the gap's ratio. The split itself is arithmetic, and no test."""
    own: float
    other: float
    mix: float
    """Owed to the two sides holding the column's values in different shares."""
    rate: float
    """Owed to different rates among leads with the same value."""
    segments: list[SegmentPart]
    """The largest part first."""


class Audit(AuditTable):
    """The table of the first model and attribute, with all the others beside it."""

    format: int = 1
    source: str = ""
    status: AuditStatus = "no_data"
    judged: list[str] = []
    """The criteria that `status` and `fails` look at."""
    rows: Rows = Rows()
    set_aside: dict[str, int] = {}
    """Rows by reason."""
    breakdowns: list[AuditTable] = []
    """The first model by further attributes, and by their intersection."""
    models: list[AuditTable] = []
    """With several models: each one's table by the first attribute, the first model included."""
    scores: Scores | None = None
    proxies: Proxies | None = None
    individual: Individual | None = None
    splits: list[GapSplit] = []
    """For each column of `segments`: breaches first, then the wider gaps."""

    def fails(self, on: AuditGate = "breach") -> bool:
        """Whether a gate should stop. It always stops on no data or invalid data.

        `breach` needs evidence, `outside` is the plain arithmetic, and `inconclusive` stops
        on anything short of a pass. Every model and attribute counts.
        """
        if self.status in ("alert", "no_data", "invalid_data"):
            return True
        if on == "outside":
            tables = (self, *self.breakdowns, *self.models)
            criteria = (criterion for table in tables for criterion in table.criteria)
            return any(each.outside for each in criteria if each.name in self.judged)
        return on == "inconclusive" and self.status != "ok"
