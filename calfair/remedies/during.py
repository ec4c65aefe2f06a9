"""Remedies that add a price for disparity to the training loss.

The penalty is `strength` / 2 times the mean over rows of (the mean probability of the row's group
minus that of everyone)², divided by π(1 − π) for an outcome rate π. That is close to what it costs
in log loss to close the gap, so one `strength` suits rare and common outcomes: 1 would halve a gap
if the model could see the group, and a model that cannot needs more. Neither remedy needs the
group once it is trained.
"""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from calfair.errors import ConfigError
from calfair.remedies.base import Remedy, binary, both_classes, group_codes, standardised

Constraint = Literal["demographic_parity", "equalized_odds"]
_LEARNING_RATE = 0.1


class PenalisedLoss:
    """Log loss plus the penalty, summed over rows, as a function of their margins."""

    def __init__(
        self, y: ArrayLike, sensitive_features: ArrayLike, strength: float, constraint: Constraint
    ) -> None:
        if constraint not in ("demographic_parity", "equalized_odds"):
            raise ConfigError("`constraint` must be 'demographic_parity' or 'equalized_odds'.")
        self.labels = binary(y)
        codes, _ = group_codes(sensitive_features, len(self.labels))
        self.strata = self.labels * (constraint == "equalized_odds")
        self.cells = 2 * codes + self.strata
        self.price = strength / self.labels.var()

    def __call__(self, margins: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and its derivative by each margin."""
        p = expit(margins)
        gaps = _mean_within(self.cells, p) - _mean_within(self.strata, p)
        log_loss = np.logaddexp(0, margins).sum() - self.labels @ margins
        slope = p - self.labels + self.price * gaps * p * (1 - p)
        return log_loss + self.price * (gaps @ gaps) / 2, slope


def _mean_within(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(cells, values)[cells] / np.bincount(cells)[cells]


class FairLogisticRegression(Remedy):
    """Logistic regression on standardised columns. `estimator_` is a plain pipeline."""

    def __init__(
        self,
        *,
        strength: float = 10.0,
        constraint: Constraint = "demographic_parity",
        C: float = 1.0,
        cut: float = 0.5,
    ) -> None:
        self.strength = strength
        self.constraint = constraint
        self.C = C
        self.cut = cut

    def fit(self, X: ArrayLike, y: ArrayLike, *, sensitive_features: ArrayLike) -> Self:
        loss = PenalisedLoss(y, sensitive_features, self.strength, self.constraint)
        steps = standardised()
        columns = make_pipeline(*steps).fit_transform(X)
        start = np.append(np.zeros(columns.shape[1]), logit(loss.labels.mean()))
        best = minimize(self._objective, start, (columns, loss), "L-BFGS-B", jac=True).x
        linear = LogisticRegression(C=self.C)
        linear.coef_, linear.intercept_ = best[None, :-1], best[-1:]
        linear.classes_, linear.n_features_in_ = self.classes_, columns.shape[1]
        self.estimator_ = make_pipeline(*steps, linear)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self.estimator_.predict_proba(X)

    def _objective(
        self, parameters: np.ndarray, columns: np.ndarray, loss: PenalisedLoss
    ) -> tuple[float, np.ndarray]:
        weights, intercept = parameters[:-1], parameters[-1]
        value, slope = loss(columns @ weights + intercept)
        gradient = np.append(slope @ columns + weights / self.C, slope.sum())
        return value + weights @ weights / (2 * self.C), gradient


class FairBoostedTrees(Remedy):
    """XGBoost with the penalty in every gradient, so a split that widens the gap gains less."""

    def __init__(
        self,
        *,
        strength: float = 10.0,
        constraint: Constraint = "demographic_parity",
        n_estimators: int = 100,
        max_depth: int = 4,
        cut: float = 0.5,
    ) -> None:
        self.strength = strength
        self.constraint = constraint
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.cut = cut

    def fit(self, X: ArrayLike, y: ArrayLike, *, sensitive_features: ArrayLike) -> Self:
        import xgboost

        loss = PenalisedLoss(y, sensitive_features, self.strength, self.constraint)

        def derivatives(margins: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            spread = expit(margins) * expit(-margins)
            # Just enough of the penalty's curvature that one tree cannot overshoot parity.
            return loss(margins)[1], spread * (1 + _LEARNING_RATE * self.strength)

        settings = {
            "objective": "binary:logistic",
            "base_score": loss.labels.mean(),
            "eta": _LEARNING_RATE,
            "max_depth": self.max_depth,
        }
        rows = xgboost.DMatrix(X)
        self.estimator_ = xgboost.train(settings, rows, self.n_estimators, obj=derivatives)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return both_classes(self.estimator_.inplace_predict(X).astype(float))
