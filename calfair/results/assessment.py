"""One table of groups, as a run, an audit and a study all give it."""

from typing import Literal

from calfair.results.base import Result

Verdict = Literal["pass", "breach", "inconclusive", "undefined"]


class Estimate(Result):
    value: float | None = None
    low: float | None = None
    high: float | None = None


class Metric(Estimate):
    """A group's rate and its ratio to the reference's, each with a 95% interval."""

    count: float | None = None
    denominator: float | None = None
    ratio: float | None = None
    ratio_low: float | None = None
    ratio_high: float | None = None
    within_band: bool | None = None
    verdict: Verdict = "undefined"
    reason: str | None = None
    p_value: float | None = None
    """For a breach: the chance of such a gap, were the true ratio on the band's edge."""
    disadvantaged: bool | None = None
    """Outside the band: whether it is this group, not the reference, that comes off worse."""


class Bin(Result):
    """One point of a reliability diagram."""

    n: int
    probability: float
    rate: float


class Quality(Result):
    n: int
    ece: float
    brier: float
    brier_positive: float | None
    brier_negative: float | None
    log_loss: float
    bins: list[Bin]


class BeforeAfter(Result):
    raw: Quality
    calibrated: Quality | None = None


class MeanDeltaP(Result):
    """Mean ΔP over `n` false positives or false negatives."""

    n: int
    raw: Estimate
    calibrated: Estimate


class DeltaP(Result):
    false_positives: MeanDeltaP
    false_negatives: MeanDeltaP


class Group(Result):
    """`n` = `tp` + `fp` + `fn` + `tn` + `pending` + `unresolved`."""

    group: str
    n: int
    tp: int
    fp: int
    fn: int
    tn: int
    pending: int = 0
    """Too young to judge."""
    unresolved: int = 0
    """Mature, but with no known outcome or no decision."""
    blank: int = 0
    """Mature with a blank outcome, whatever a blank is taken to mean."""
    late_wins: int = 0
    selected: int = 0
    pending_selected: int = 0
    expected_ppv: float | None = None
    """The mean probability of the selected leads still pending: an estimate, not a count."""
    metrics: dict[str, Metric]
    calibration: BeforeAfter | None = None
    delta_p: DeltaP | None = None
    """Of the sensitive attribute, over this group's errors."""
    decisions_changed: float | None = None
    """The share of the group's decisions that differ without the attribute's SHAP value."""


class Assessment(Result):
    attribute: str = ""
    reference: str | None = None
    band: float = 0.8
    favourable: bool = True
    groups: list[Group] = []
    overall: dict[str, Estimate] = {}
    """Each rate over all groups together."""
    total_loss: float | None = None
    parity_loss: dict[str, float | None] = {}
    calibration: BeforeAfter | None = None
    delta_p: dict[str, DeltaP] = {}
    """By feature, over all groups."""
    notes: list[str] = []
