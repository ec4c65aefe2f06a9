"""Adversarial debiasing (Zhang, Lemoine and Mitchell, 2018), small enough for numpy."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, softmax
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from calfair.remedies.base import Remedy, binary, group_codes, standardised

_BATCH, _RATE, _MOMENTUM, _DECAY = 512, 0.05, 0.9, 1e-3
_ADVERSARY_RATE = 2.0
"""An adversary that lags behind is fooled by swapping the groups' places, not by parity."""


class AdversarialDebiasing(Remedy):
    """A network with one hidden layer, whose output an adversary reads to guess the group.

    The network minimises its own log loss minus `strength` times the adversary's. The adversary
    is a softmax regression. `estimator_` is a plain pipeline that needs no group.
    """

    def __init__(
        self,
        *,
        strength: float = 3.0,
        hidden: int = 16,
        steps: int = 1500,
        cut: float = 0.5,
        random_state: int | None = None,
    ) -> None:
        self.strength = strength
        self.hidden = hidden
        self.steps = steps
        self.cut = cut
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, *, sensitive_features: ArrayLike) -> Self:
        labels, steps = binary(y), standardised()
        codes, names = group_codes(sensitive_features, len(labels))
        columns = make_pipeline(*steps).fit_transform(X)
        network = MLPClassifier((self.hidden,), activation="tanh", random_state=self.random_state)
        network.partial_fit(columns[:1], labels[:1], classes=self.classes_)  # Allocates weights.
        network.intercepts_[1][:] = logit(labels.mean())
        self._train(network, columns, labels, np.eye(len(names))[codes])
        self.estimator_ = make_pipeline(*steps, network)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self.estimator_.predict_proba(X)

    def _train(
        self, network: MLPClassifier, columns: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> None:
        rng = np.random.default_rng(self.random_state)
        weights = [*network.coefs_, *network.intercepts_]
        speeds = [np.zeros_like(layer) for layer in weights]
        adversary = _Adversary(groups.mean(axis=0), labels.mean())
        for step in range(self.steps):
            rows = rng.integers(len(labels), size=_BATCH)
            hidden = np.tanh(columns[rows] @ weights[0] + weights[2])
            p = expit(hidden @ weights[1][:, 0] + weights[3])
            leak = adversary.learn(p, groups[rows]) * p * (1 - p)
            output = (p - labels[rows] - self.strength * leak)[:, None] / _BATCH
            inner = output @ weights[1].T * (1 - hidden**2)
            slopes = [columns[rows].T @ inner, hidden.T @ output, inner.sum(0), output.sum(0)]
            for layer, speed, slope in zip(weights, speeds, slopes, strict=True):
                speed[:] = _MOMENTUM * speed + slope + _DECAY * layer * (layer.ndim == 2)
                layer -= _RATE * (1 - step / self.steps) * speed


class _Adversary:
    def __init__(self, shares: np.ndarray, outcome_rate: float) -> None:
        self.levels, self.slopes = np.log(shares), np.zeros(len(shares))
        self.scale = np.sqrt(outcome_rate * (1 - outcome_rate))

    def learn(self, probability: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Take one step, and give the derivative of its loss by each probability."""
        seen = (probability - probability.mean()) / self.scale
        errors = softmax(self.levels + np.outer(seen, self.slopes), axis=1) - groups
        self.slopes -= _ADVERSARY_RATE * seen @ errors / len(seen)
        return errors @ self.slopes / self.scale
