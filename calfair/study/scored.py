"""Decide on test rows with a model and a calibrator, and measure the result and its ΔP."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit

from calfair.calibration.calibrator import Calibrator
from calfair.metrics.assess import assess
from calfair.metrics.intervals import divide
from calfair.metrics.quality import from_sums, quality_sums
from calfair.metrics.tally import tally
from calfair.models.model import Model
from calfair.results.assessment import Assessment
from calfair.scoring.decide import reaches
from calfair.scoring.delta_p import delta_p_columns
from calfair.study.search import f2
from calfair.study.table import Table

K = TypeVar("K")

MEASURES = (
    *("ece", "brier_positive", "brier_negative", "log_loss"),
    *("f2", "ppv_gap", "delta_p_fp", "delta_p_fn"),
)
"""ΔP is the attribute's mean absolute value, over false positives and over false negatives."""
GAP_GROUPS = 6
"""The PPV gap is the highest minus the lowest among this many of the largest groups."""


class Case(NamedTuple):
    leads: pd.DataFrame
    """The test rows as the model sees them, which may be disturbed."""
    calibrator: Calibrator
    cut: float


def score(model: Model, test: Table, cases: dict[K, Case], most: int) -> dict[K, "Scored"]:
    """Score each case, and explain at most `most` of its errors of each kind.

    The model is asked about all cases at once, since each call to a forest has a large fixed cost.
    """
    leads = pd.concat([case.leads for case in cases.values()], keys=range(len(cases)))
    margins = np.split(model.margins(leads), len(cases))
    scored = [Scored(test, *pair) for pair in zip(margins, cases.values(), strict=True)]
    drawn = np.concatenate([_drawn_errors(each.selected, test.labels, most) for each in scored])
    phi = model.contributions(leads[drawn]).reindex(leads.index)
    return {key: replace(scored[at], phi=phi.loc[at]) for at, key in enumerate(cases)}


def _drawn_errors(selected: np.ndarray, labels: np.ndarray, most: int) -> np.ndarray:
    """Mark `most` of each kind. One random order serves all cases, so they share their rows."""
    order, drawn = np.random.default_rng(0).permutation(len(labels)), np.zeros(len(labels), bool)
    wrong = order[(selected != labels)[order]]
    for label in (0, 1):
        drawn[wrong[labels[wrong] == label][:most]] = True
    return drawn


@dataclass(frozen=True)
class Scored:
    test: Table
    """It has the true groups and labels."""
    margins: np.ndarray
    case: Case
    phi: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The SHAP values of the errors that were drawn, and NaN for other rows."""

    @cached_property
    def probability(self) -> np.ndarray:
        return self._served(self.margins)

    @cached_property
    def selected(self) -> np.ndarray:
        return reaches(self.probability, self.case.cut)

    def measures(self, times: np.ndarray | None = None) -> list[float]:
        """`MEASURES` with each row counted so many `times`, by default once. NaN is undefined."""
        labels, selected = self.test.labels, self.selected
        times = np.ones(len(labels)) if times is None else times
        fit, known = from_sums(self._quality_terms @ times), ~np.isnan(self._sizes)
        return [
            *(getattr(fit, name) for name in MEASURES[:4]),
            f2(selected, labels, times),
            _ppv_gap(self._largest[selected], labels[selected], times[selected]),
            *_means(labels[known], self._sizes[known], times[known]),
        ]

    def assessment(self, reference: str | None) -> Assessment:
        test = self.test
        rows = pd.DataFrame({"group": test.groups, "selected": self.selected, "label": test.labels})
        rows = rows.assign(raw=expit(self.margins), probability=self.probability)
        counts = tally(rows.join(self._changes))
        return assess(counts, attribute=test.attribute, reference=reference)

    def _served(self, margins: np.ndarray) -> np.ndarray:
        return self.case.calibrator.apply(expit(margins))

    @cached_property
    def _changes(self) -> pd.DataFrame:
        """The ΔP columns of scored rows."""
        return delta_p_columns(self.margins, self.phi, self._served, [self.test.attribute])

    @cached_property
    def _quality_terms(self) -> csr_array:
        """What each row adds to the sums behind ECE and the like: sums × rows."""
        labels = self.test.labels
        terms = quality_sums(self.probability, labels, np.arange(len(labels)), len(labels))
        return csr_array(terms.T)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self._changes["dp"].abs().to_numpy()

    @cached_property
    def _largest(self) -> np.ndarray:
        groups = self.test.groups
        return groups.value_counts().index[:GAP_GROUPS].get_indexer(groups)


def _ppv_gap(codes: np.ndarray, labels: np.ndarray, times: np.ndarray) -> float:
    """Of selected rows. Code -1 is any smaller group."""
    ppv = _means(codes + 1, labels, times)[1:]
    ppv = ppv[~np.isnan(ppv)]
    return float(np.ptp(ppv)) if len(ppv) > 1 else np.nan


def _means(codes: np.ndarray, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The weighted mean for each code, and for at least 0 and 1."""
    return divide(np.bincount(codes, values * times, 2), np.bincount(codes, times, 2))
