"""Decide on test rows with one model and one calibrator, and measure the result and its ΔP."""

from dataclasses import dataclass
from functools import cached_property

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

MEASURES = (
    *("ece", "brier_positive", "brier_negative", "log_loss"),
    *("f2", "ppv_gap", "delta_p_fp", "delta_p_fn"),
)
"""ΔP is the attribute's mean absolute value, over false positives and over false negatives."""
GAP_GROUPS = 6
"""The PPV gap is the highest minus the lowest among this many of the largest groups."""


class Explained:
    """A model's margins on test rows, with SHAP values for at most `most` errors of each kind.

    `leads` are what the model sees, which may be disturbed; groups and labels are the true ones.
    """

    def __init__(self, model: Model, test: Table, leads: pd.DataFrame, most: int) -> None:
        self.model, self.test, self.leads, self.most = model, test, leads, most
        self.margins = model.margins(leads)
        self._phi = pd.DataFrame(np.nan, leads.index, list(model.features))
        self._order = np.random.default_rng(0).permutation(len(leads))

    def phi_of_errors(self, selected: np.ndarray) -> pd.DataFrame:
        """NaN elsewhere. One random order serves all calibrators, so they share their rows."""
        labels, order = self.test.labels, self._order
        wrong = order[(selected != labels)[order]]
        rows = np.concatenate([wrong[labels[wrong] == label][: self.most] for label in (0, 1)])
        new = rows[self._phi.iloc[rows, 0].isna()]
        self._phi.iloc[new] = self.model.contributions(self.leads.iloc[new]).to_numpy()
        return self._phi.iloc[rows].reindex(self.leads.index)


@dataclass(frozen=True)
class Scored:
    explained: Explained
    calibrator: Calibrator
    cut: float

    @cached_property
    def probability(self) -> np.ndarray:
        return self._served(self.explained.margins)

    @cached_property
    def selected(self) -> np.ndarray:
        return reaches(self.probability, self.cut)

    def measures(self, times: np.ndarray | None = None) -> list[float]:
        """`MEASURES` with each row counted so many `times`, by default once. NaN is undefined."""
        labels, selected = self.explained.test.labels, self.selected
        times = np.ones(len(labels)) if times is None else times
        fit, known = from_sums(self._quality_terms @ times), ~np.isnan(self._sizes)
        return [
            *(getattr(fit, name) for name in MEASURES[:4]),
            f2(selected, labels, times),
            _ppv_gap(self._largest[selected], labels[selected], times[selected]),
            *_means(labels[known], self._sizes[known], times[known]),
        ]

    def assessment(self, reference: str | None) -> Assessment:
        test = self.explained.test
        rows = pd.DataFrame({"group": test.groups, "selected": self.selected, "label": test.labels})
        rows = rows.assign(raw=expit(self.explained.margins), probability=self.probability)
        counts = tally(rows.join(self._changes))
        return assess(counts, attribute=test.attribute, reference=reference)

    def _served(self, margins: np.ndarray) -> np.ndarray:
        return self.calibrator.apply(expit(margins))

    @cached_property
    def _changes(self) -> pd.DataFrame:
        """The ΔP columns of scored rows."""
        explained = self.explained
        phi = explained.phi_of_errors(self.selected)
        return delta_p_columns(explained.margins, phi, self._served, [explained.test.attribute])

    @cached_property
    def _quality_terms(self) -> csr_array:
        """What each row adds to the sums behind ECE and the like: sums × rows."""
        labels = self.explained.test.labels
        terms = quality_sums(self.probability, labels, np.arange(len(labels)), len(labels))
        return csr_array(terms.T)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self._changes["dp"].abs().to_numpy()

    @cached_property
    def _largest(self) -> np.ndarray:
        groups = self.explained.test.groups
        return groups.value_counts().index[:GAP_GROUPS].get_indexer(groups)


def _ppv_gap(codes: np.ndarray, labels: np.ndarray, times: np.ndarray) -> float:
    """Of selected rows. Code -1 is any smaller group."""
    ppv = _means(codes + 1, labels, times)[1:]
    ppv = ppv[~np.isnan(ppv)]
    return float(np.ptp(ppv)) if len(ppv) > 1 else np.nan


def _means(codes: np.ndarray, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The weighted mean for each code, and for at least 0 and 1."""
    return divide(np.bincount(codes, values * times, 2), np.bincount(codes, times, 2))
