"""The result of `calfair mitigate`."""

from typing import Literal

from calfair.results.assessment import Assessment, Estimate
from calfair.results.base import Result
from calfair.results.study import Data

Stage = Literal["none", "before training", "in training", "after training"]
Performance = Literal["tpr", "accuracy", "f2"]
"""Every remedy selects the same share of rows, so TPR is the share of wins caught at equal work."""


class Choice(Result):
    """Out-of-fold figures on the training rows. They alone choose settings and the best remedy."""

    total_loss: float
    cost: float
    affordable: bool
    better: bool
    """Whether total loss fell by more than chance explains."""


class Candidate(Result):
    """One remedy on the held-out rows. Intervals are 95% percentiles of a paired bootstrap."""

    method: str
    title: str
    stage: Stage
    uses_attribute: bool
    """Whether each decision needs the row's group."""
    setting: dict[str, float]
    cut: float
    cutoffs: dict[str, float]
    """After training: each group's cut on the baseline's probability, or on a monitor's score."""
    total_loss: float | None
    total_loss_low: float | None
    total_loss_high: float | None
    undefined_ratios: int
    """Ratios that total loss could not include."""
    loss_change: Estimate
    performance: Estimate
    cost: Estimate
    """The baseline's performance minus this one's."""
    accuracy: float
    f2: float
    selection_rate: float
    choice: Choice


class Sweep(Result):
    """One group's cutoff, moved while the number selected in all stays the same."""

    group: str
    chosen: float
    cutoff: list[float]
    total_loss: list[float]
    accuracy: list[float]


class Mitigation(Result):
    data: Data
    seed: int
    baseline: str
    score: str | None
    """The monitor's score column, if it has no model."""
    learner: str
    performance: Performance
    max_cost: float
    candidates: list[Candidate]
    """Lowest held-out total loss first."""
    recommended: str | None
    best: str | None
    """The best of all, even if it uses the attribute."""
    headline: str
    tables: dict[str, Assessment]
    """The held-out groups under `none`, `recommended` and `best`, by method."""
    sweeps: list[Sweep]
    notes: list[str]
    saved: str | None = None
    """The method that was saved in `model`."""
    model: str | None = None
    report: str | None = None

    def candidate(self, method: str) -> Candidate:
        return next(each for each in self.candidates if each.method == method)
