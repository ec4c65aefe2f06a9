"""The result of `calfair study`."""

from datetime import datetime
from typing import Any, Literal

from calfair.results.assessment import Assessment, Estimate, Quality
from calfair.results.base import Result


class Data(Result):
    """The table that was analysed."""

    source: str
    attribute: str
    outcome: str
    rows: int
    positives: int
    test_rows: int
    test_positives: int
    features: dict[str, str]
    """Each feature's encoding."""
    left_out: dict[str, str]
    """Why each other column is not a feature."""
    trained_through: datetime | None


class Trial(Result):
    family: str
    setting: dict[str, Any]
    cv_f2: float


class Finalist(Result):
    """A family's best setting, with its F2 on each set of rows."""

    family: str
    title: str
    setting: dict[str, Any]
    cut: float
    train: Estimate
    cv: Estimate
    test: Estimate


class RelativeChange(Estimate):
    """Calibrated minus raw, with the bootstrap's percentile interval."""

    p_value: float | None = None
    """The share of draws in which calibration was no better."""


class Calibrated(Result):
    """One calibrator on the test rows. `none` is the raw model."""

    method: str
    title: str
    cut: float
    quality: Quality
    same_rows: Quality | None
    """Fitted on the test rows themselves, as in the paper."""
    f2_at_half: float | None
    zero_for_positives: float
    """The share of positive rows that were given a probability of exactly 0."""
    measures: dict[str, Estimate]
    changes: dict[str, RelativeChange]
    assessment: Assessment


class Level(Result):
    """The model and its isotonic calibrator, on test rows that were disturbed."""

    kind: Literal["clean", "noise", "corruption", "missing"]
    level: float
    measures: dict[str, float | None]
    assessment: Assessment


class Claim(Result):
    claim: str
    verdict: Literal["held", "not held", "unclear"]
    evidence: str


class Study(Result):
    data: Data
    seed: int
    threshold: float | None
    search_rows: int
    trials: list[Trial]
    models: list[Finalist]
    winner: str
    """The family with the highest cross-validated F2, which the rest of the study is about."""
    everyone_f2: float
    """The F2 of selecting every row that was searched."""
    beats_everyone: bool
    """Whether the winner's cross-validated and test intervals both lie above that."""
    draws: int
    calibrators: list[Calibrated]
    robustness: list[Level]
    claims: list[Claim]
    notes: list[str]
    model: str | None = None
    """The folder that the winner was saved in."""
    report: str | None = None
