"""The map from a model's raw probability to the one that is served."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Calibrator:
    """Straight lines between `(knots, values)`, then the odds times the group's factor, if any."""

    method: str
    knots: tuple[float, ...]
    values: tuple[float, ...]
    group_odds: dict[str, float] = field(default_factory=dict)

    @classmethod
    def identity(cls) -> Self:
        return cls("none", (0.0, 1.0), (0.0, 1.0))

    def apply(self, raw_probability: ArrayLike, groups: ArrayLike | None = None) -> np.ndarray:
        """Without `groups`, and for a group that has no factor, the common map alone applies."""
        common = np.interp(np.asarray(raw_probability, dtype=float), self.knots, self.values)
        if groups is None or not self.group_odds:
            return common
        codes, names = pd.factorize(pd.Series(groups), use_na_sentinel=False)
        factors = np.array([self.group_odds.get(name, 1.0) for name in names])
        return scale_odds(common, factors[codes])

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "knots": list(self.knots),
            "values": list(self.values),
            "group_odds": dict(self.group_odds),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        knots, values = tuple(saved["knots"]), tuple(saved["values"])
        return cls(saved["method"], knots, values, dict(saved["group_odds"]))


def scale_odds(probability: np.ndarray, factor: np.ndarray | float) -> np.ndarray:
    return probability * factor / (1 + probability * (factor - 1))
