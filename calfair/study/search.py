"""Stratified 5-fold search on F2, with no rebalancing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.model_selection import StratifiedKFold

from calfair.calibration.cut import best_cut
from calfair.cores import in_processes
from calfair.errors import ConfigError
from calfair.metrics.rates import RATES, confusion, rates
from calfair.results.assessment import Estimate
from calfair.study.bootstrap import percentiles, recounts
from calfair.study.grid import Family, Setting
from calfair.study.train_leaks import Folds

FOLDS = 5


def stratified_folds(labels: np.ndarray, seed: int, count: int = FOLDS) -> Folds:
    return list(StratifiedKFold(count, shuffle=True, random_state=seed).split(labels, labels))


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 < threshold < 1:
        raise ConfigError("--threshold is a probability, above 0 and below 1.")


def f2(selected: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    return float(_f2_of(np.bincount(2 * selected + labels, weights, 4)))


def f2_estimate(selected: np.ndarray, labels: np.ndarray, seed: int) -> Estimate:
    draws = recounts(2 * selected + labels, labels, 4, seed)
    return percentiles(f2(selected, labels), _f2_of(draws))


def _f2_of(counts: np.ndarray) -> np.ndarray:
    tn, fn, fp, tp = counts.T
    return rates(confusion(tp, fp, fn, tn)).value[..., RATES.index("f2")]


@dataclass(frozen=True)
class Searched:
    family: Family
    probabilities: np.ndarray
    """Out of fold: settings × rows."""
    scores: np.ndarray
    """F2: settings × folds."""

    @property
    def means(self) -> np.ndarray:
        return self.scores.mean(axis=1)

    @property
    def best(self) -> int:
        """Of equals the first, as in `GridSearchCV`."""
        return int(self.means.argmax())

    @property
    def setting(self) -> Setting:
        return self.family.settings[self.best]

    @property
    def cv(self) -> Estimate:
        """The mean over folds, with Student's interval."""
        mean, scores = self.means[self.best], self.scores[self.best]
        half = stdtrit(FOLDS - 1, 0.975) * scores.std(ddof=1) / np.sqrt(FOLDS)
        return Estimate(value=mean, low=max(mean - half, 0), high=min(mean + half, 1))


def search(
    families: list[Family],
    X: np.ndarray,
    labels: np.ndarray,
    folds: Folds,
    threshold: float | None,
    progress: Callable[[str, int, int], Any] = lambda *_: None,
) -> list[Searched]:
    """Score each setting of each family on each fold."""
    # Polynomials wait on memory and trees do not, so they are mixed; the quickest job comes last.
    pairs = [(family, fold) for fold in folds for family in reversed(families)]
    jobs = (
        partial(family.predict_all, X[rows], labels[rows], X[held])
        for family, (rows, held) in pairs
    )
    lines = {family.name: np.empty((len(family.settings), len(labels))) for family in families}
    for done, predicted in enumerate(in_processes(jobs)):
        family, (_, held) = pairs[done]
        lines[family.name][:, held] = predicted
        progress("Searching", done + 1, len(pairs))
    return [
        Searched(family, lines[family.name], _scores(lines[family.name], labels, folds, threshold))
        for family in families
    ]


def _scores(
    probabilities: np.ndarray, labels: np.ndarray, folds: Folds, threshold: float | None
) -> np.ndarray:
    """Without a `threshold`, a fold is cut where F2 is best on the other folds.

    With rare positives a cut of 0.5 selects almost nobody, and a fold's own best cut flatters it.
    """
    scores = [
        [
            f2(line[held] >= (threshold or best_cut(line[rows], labels[rows])), labels[held])
            for rows, held in folds
        ]
        for line in probabilities
    ]
    return np.array(scores)
