"""What calfair needs from a fitted model of any library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

_SUREST = 1 - 1e-7


@dataclass(frozen=True)
class Attribution:
    """Exact SHAP values by input column, and the output that they add up to."""

    values: np.ndarray
    output: np.ndarray
    to_probability: Callable[[np.ndarray], np.ndarray] | None = None
    """Maps an output to the model's probability. None if the output is the model's log-odds."""


class Predictor(ABC):
    """Scores a float matrix in which a category is its code, and NaN is blank or unseen."""

    width: int
    names: list[str] | None
    """None for a model fitted on an array."""
    categories: dict[str, list[str]]
    """For each categorical input, its values in code order; empty if the model does not say."""
    closed: frozenset[str] = frozenset()
    """The categorical inputs that have no way to take an unseen value."""
    open: frozenset[str] = frozenset()
    """The categorical inputs that take any text, so that their values need not be listed."""
    needs_background = False
    cut: float | None = None
    """The probability from which the model itself predicts a win, if it was given one."""

    def could_be(self, name: str, categories: list[str]) -> bool | None:
        """Whether an input was fitted on these categories in this order, or None if unknown."""
        return None

    def declare(self, categories: dict[str, list[str]]) -> None:  # noqa: B027
        """Take the values behind each input's codes. The list of an `open` input grows."""

    @abstractmethod
    def margins(self, matrix: np.ndarray) -> np.ndarray:
        """The log-odds of a win, one for each row."""

    @abstractmethod
    def attributions(self, matrix: np.ndarray, background: np.ndarray) -> list[Attribution]:
        """One for each member whose probabilities the model averages; none if it has no exact."""


def log_odds(probability: np.ndarray) -> np.ndarray:
    """The log-odds of probabilities, held just inside 0 and 1, which a forest can give."""
    probability = np.clip(probability, 1 - _SUREST, _SUREST)
    margins = logit(probability)
    # Rounding must not take a probability that is exactly at a cut to just below it.
    return margins + 1e-12 * (expit(margins) < probability)
