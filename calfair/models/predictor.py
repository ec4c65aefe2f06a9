"""What calfair needs from a fitted model of any library."""

from abc import ABC, abstractmethod

import numpy as np

SUREST = 1 - 1e-7
"""A forest can give a probability of exactly 0 or 1, which has no log-odds."""


class Predictor(ABC):
    """Works on a float matrix in which a category is its code, and NaN is blank or unseen."""

    width: int
    names: list[str] | None
    """None for a model fitted on an array."""
    categories: dict[str, list[str]]
    """For each categorical input, its values in code order; empty if the model does not say."""
    closed: frozenset[str] = frozenset()
    """The categorical inputs that have no way to take an unseen value."""
    needs_background = False
    explains_probability = False
    """SHAP values of a forest add up to its probability, not to its log-odds."""

    def could_be(self, name: str, categories: list[str]) -> bool | None:
        """Whether an input was fitted on these categories in this order, or None if unknown."""
        return None

    def declare(self, categories: dict[str, list[str]]) -> None:  # noqa: B027
        """Take note of the categories that the monitor file lists."""

    @abstractmethod
    def margins(self, matrix: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def shap(self, matrix: np.ndarray, background: np.ndarray) -> np.ndarray | None:
        """Exact SHAP values by input column, or None if this kind of model has none."""
