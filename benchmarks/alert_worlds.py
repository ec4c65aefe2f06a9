"""Generated businesses whose truth is known, as counts by period × simulated monitor × country."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from calfair.demo.leads import COUNTRIES
from calfair.drift.weeks import WEEKS, YEAR, Weekly

PAPER = tuple(COUNTRIES.values())
UNEQUAL = tuple(1 / np.arange(1, 51) ** 1.2)
AFFECTED = list(COUNTRIES).index("Serbia")
"""It has 13% of the leads. The reference is the first country."""
SELECTED = 0.015
"""The share of the demo's leads that a cut with a PPV of 0.6 selects."""


@dataclass(frozen=True)
class World:
    """Two years. `ppv` and `selection` multiply the affected country's rates in each of them."""

    selected: float
    ppv: tuple[float, float] = (1, 1)
    selection: tuple[float, float] = (1, 1)
    sizes: tuple[float, ...] = PAPER
    runs_a_week: int = 1
    seasons: bool = False
    bunch: float = 1
    shock_weeks: int = 0
    base_rates_differ: bool = False

    def counts(self, monitors: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """For each rate: hits, trials and Σ bunch size², by period."""
        leads, chosen, won = self._truth(monitors, rng)
        means = leads * chosen * won, leads * chosen * (1 - won), leads * (1 - chosen)
        (tp, tp_squares), (fp, fp_squares), (rest, rest_squares) = (
            self._draw(mean, rng) for mean in means
        )
        squares = tp_squares + fp_squares
        return {
            "ppv": np.array([tp, tp + fp, squares], float),
            "selection_rate": np.array([tp + fp, tp + fp + rest, squares + rest_squares], float),
        }

    def _truth(self, monitors, rng):
        shape = (WEEKS * self.runs_a_week, monitors, len(self.sizes))
        week = np.arange(shape[0])[:, None, None] / self.runs_a_week
        weekly = np.array(self.sizes) / sum(self.sizes) * self.selected / SELECTED
        leads = np.broadcast_to(weekly / self.runs_a_week, shape)
        chosen, won = np.full(shape, logit(SELECTED)), np.full(shape, logit(0.6))
        if self.seasons:
            leads = leads * np.exp(_wave(week, rng.random(shape[1:]))) / np.i0(1)
            won += _wave(week, rng.random((monitors, 1)))
            chosen += _wave(week, rng.random((monitors, 1))) / 2
        if self.shock_weeks:
            spell = (week[:, 0, 0] // self.shock_weeks).astype(int)
            won += rng.normal(0, 0.25, shape)[spell]
            chosen += rng.normal(0, 0.25, shape)[spell]
        if self.base_rates_differ:
            chosen[..., 1:] += rng.uniform(-0.7, 0.7, (monitors, shape[2] - 1))
        chosen, won, year = expit(chosen), expit(won), (week[:, :, 0] // YEAR).astype(int)
        won[..., AFFECTED] *= np.array(self.ppv)[year]
        chosen[..., AFFECTED] *= np.array(self.selection)[year]
        return leads, chosen, won

    def _draw(self, mean, rng):
        """A count with this mean, made of bunches of geometric size, and its Σ size²."""
        count = squares = 0
        for size in range(1, 26 if self.bunch > 1 else 2):
            bunches = rng.poisson(mean / self.bunch**2 * (1 - 1 / self.bunch) ** (size - 1))
            count, squares = count + size * bunches, squares + size**2 * bunches
        return count, squares


def _wave(week, phase):
    return np.sin(2 * np.pi * (week / YEAR + phase))


def runs(counts: np.ndarray, runs_a_week: int):
    """What each run sees: weeks counted back from its own last period, newest first."""
    periods = counts.shape[1]
    before = np.zeros_like(counts)
    total = np.concatenate([before, before[:, :1], counts.cumsum(1)], axis=1)
    weeks = total[:, runs_a_week:] - total[:, :-runs_a_week]
    for run in range(periods):
        last = periods + run + 1 - runs_a_week
        yield Weekly(*weeks[:, last::-runs_a_week][:, :WEEKS])
