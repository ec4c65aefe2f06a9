"""Generated businesses whose truth is known, as counts by period × simulated monitor × country."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from calfair.demo.leads import COUNTRIES
from calfair.drift.ages import AgedWins
from calfair.drift.weeks import WEEKS, YEAR, Weekly
from calfair.metrics.counting import age_ends
from tests.monitor.incidents.world import CYCLES, monitor, won_by

PAPER = tuple(COUNTRIES.values())
UNEQUAL = tuple(1 / np.arange(1, 51) ** 1.2)
AFFECTED = list(COUNTRIES).index("Serbia")
"""It has 13% of the leads. The reference is the first country."""
SELECTED = 0.015
"""The share of the demo's leads that a cut with a PPV of 0.6 selects."""
MISSED = 0.005
"""The share of the other leads that win."""


@dataclass(frozen=True)
class World:
    """Two years. A pair multiplies a rate or delay of the affected country in each of them."""

    selected: float
    ppv: tuple[float, float] = (1, 1)
    selection: tuple[float, float] = (1, 1)
    missed: tuple[float, float] = (1, 1)
    delay: tuple[float, float] = (1, 1)
    cycle: str | None = None
    """With none, wins carry no time and leads are mature at once."""
    flood: bool = False
    """Whether its leads double for 8 weeks of the second year, with ones a seventh as good."""
    sizes: tuple[float, ...] = PAPER
    runs_a_week: int = 1
    seasons: bool = False
    bunch: float = 1
    shock_weeks: int = 0
    base_rates_differ: bool = False

    @property
    def lag(self) -> int:
        """The weeks to maturity."""
        return CYCLES[self.cycle][1] // 7 if self.cycle else 0

    def counts(self, monitors: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """For each rate: hits, trials and Σ bunch size², by period."""
        leads, chosen, won, missed = self._truth(monitors, rng)
        means = [
            chosen * won,
            chosen * (1 - won),
            (1 - chosen) * missed,
            (1 - chosen) * (1 - missed),
        ]
        cells, squares = np.swapaxes([self._draw(leads * mean, rng) for mean in means], 0, 1)
        trials = {"ppv": [0, 1], "selection_rate": [0, 1, 2, 3], "tpr": [0, 2], "for": [2, 3]}
        hits = {"ppv": [0], "selection_rate": [0, 1], "tpr": [0], "for": [2]}
        return {
            rate: np.array([cells[hits[rate]].sum(0), cells[of].sum(0), squares[of].sum(0)], float)
            for rate, of in trials.items()
        }

    def aged(self, counts: np.ndarray, rng: np.random.Generator) -> Callable[[int], AgedWins]:
        """What a weekly run, given by its number, sees of these wins and leads by age."""
        maturity = CYCLES[self.cycle][1]
        ends = age_ends(monitor(outcomes={"matures_after": f"{maturity}d"}))
        by_then = won_by(np.minimum(ends - 0.5, maturity), self.cycle, self._delays()[..., None])
        won, lost = (
            rng.multinomial(each.astype(int), [1 / 7] * 7)
            for each in (counts[0], counts[1] - counts[0])
        )
        wins = rng.multinomial(won, (np.diff(by_then, prepend=0) / by_then[..., -1:])[..., None, :])
        # Week, newest first × day × age × monitor × country.
        wins = np.moveaxis(wins[::-1], (1, 2), (3, 4)).astype(np.float32, order="C")
        leads = np.moveaxis((won + lost)[::-1], 3, 1)[:, :, None].astype(np.float32)
        daily = wins, leads - wins.cumsum(2) + wins
        whole = [np.pad(each.sum(1), [(0, WEEKS), *[(0, 0)] * 3]) for each in daily]
        lived = ends <= 7 * np.arange(1, self.lag + 2)[:, None, None] - np.arange(7)[:, None]

        def seen_by(run: int) -> AgedWins:
            newest = WEEKS - 1 - run
            seen = [each[newest : newest + WEEKS].copy() for each in whole]
            for weeks, days in zip(seen, daily, strict=True):
                young = days[newest : newest + len(lived)]
                weeks[: len(young)] = np.einsum("wdamg,wda->wamg", young, lived[: len(young)])
            return AgedWins(*seen, ends, np.ones(len(self.sizes)))

        return seen_by

    def _delays(self) -> np.ndarray:
        delays = np.ones((WEEKS, 1, len(self.sizes)))
        delays[:, 0, AFFECTED] = np.repeat(self.delay, YEAR)
        return delays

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
        missed = np.full(shape, MISSED)
        if self.base_rates_differ:
            quality = rng.uniform(-0.7, 0.7, (monitors, shape[2] - 1))
            chosen[..., 1:] += quality
            missed[..., 1:] *= np.exp(quality)
        chosen, won, year = expit(chosen), expit(won), (week[:, :, 0] // YEAR).astype(int)
        for rate, factors in ((won, self.ppv), (chosen, self.selection), (missed, self.missed)):
            rate[..., AFFECTED] *= np.array(factors)[year]
        if self.cycle:
            in_time = won_by(CYCLES[self.cycle][1], self.cycle, self._delays())
            won, missed = won * in_time, missed * in_time
        if self.flood:
            leads, weeks = leads.copy(), slice(YEAR + 8, YEAR + 16)
            leads[weeks, :, AFFECTED] *= 2
            won[weeks, :, AFFECTED] *= 4 / 7
            missed[weeks, :, AFFECTED] *= 4 / 7
        return leads, chosen, won, missed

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
