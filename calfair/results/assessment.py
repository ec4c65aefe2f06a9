"""One table of groups, as a run, an audit and a study all give it."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal

from calfair.results.base import Result

if TYPE_CHECKING:
    import pandas as pd

Verdict = Literal["pass", "breach", "inconclusive", "undefined"]

FRAME_COLUMNS = {
    **dict.fromkeys(("attribute", "group", "reference", "metric"), "string"),
    **dict.fromkeys(("value", "low", "high", "count", "denominator"), "float64"),
    **dict.fromkeys(("ratio", "ratio_low", "ratio_high"), "float64"),
    "within_band": "boolean",
    "verdict": "string",
}
"""The columns of `Assessment.to_frame`, with their types."""
COUNTS = ("n", "selected", "tp", "fp", "fn", "tn", "pending", "unresolved", "late_wins")
"""The counts of a `Group` that tables show."""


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

    def figures(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each rate, count, calibration error and mean ΔP by name, in the fields of a `Metric`."""
        yield from ((name, dict(metric)) for name, metric in self.metrics.items())
        for name in (*COUNTS, "expected_ppv", "decisions_changed"):
            if (value := getattr(self, name)) is not None:
                yield name, {"value": value}
        for stage in ("raw", "calibrated"):
            if quality := self.calibration and getattr(self.calibration, stage):
                for name in ("ece", "brier"):
                    figure = {"value": getattr(quality, name), "denominator": quality.n}
                    yield f"{name}_{stage}", figure
            if errors := self.delta_p:
                for kind, mean in (("fp", errors.false_positives), ("fn", errors.false_negatives)):
                    figure = dict(getattr(mean, stage), denominator=mean.n)
                    yield f"delta_p_{kind}_{stage}", figure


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

    def group(self, name: str) -> Group:
        """The group of that name, as the report spells it."""
        groups = {group.group: group for group in self.groups}
        if name not in groups:
            nearest = get_close_matches(name, groups, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"There are: {list(groups)}."
            raise KeyError(f"There is no group {name!r}. {hint}")
        return groups[name]

    def to_rows(self) -> Iterator[dict[str, Any]]:
        """The rows of `to_frame`, each with only the fields that apply to it."""
        for table in (self, *getattr(self, "breakdowns", ())):
            about = {"attribute": table.attribute, "reference": table.reference}
            for group in table.groups:
                for name, figure in group.figures():
                    yield about | {"group": group.group, "metric": name} | figure

    def to_frame(self) -> "pd.DataFrame":
        """A tidy table, with one row for each attribute, group and metric."""
        import pandas as pd

        return pd.DataFrame(self.to_rows(), columns=list(FRAME_COLUMNS)).astype(FRAME_COLUMNS)
