"""Generated daily counts of a business, as each run of its monitor would see them."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import lognorm

from calfair.demo.leads import COUNTRIES
from calfair.drift.weeks import Floats
from calfair.monitor.health.daily import DAYS, Daily

GROUPS = list(COUNTRIES)
AFFECTED = "Serbia"
MATURITY = 28
MONDAY = 19_730
SHARES = np.array(list(COUNTRIES.values())) / sum(COUNTRIES.values())
_DELAYS = np.diff(lognorm.cdf(np.arange(MATURITY + 1), 0.8, scale=10))
_SELECTED, _PPV, _UNSELECTED_WINS = 0.2, 0.6, 0.05
WON = _SELECTED * _PPV + (1 - _SELECTED) * _UNSELECTED_WINS
_MONTH = 30.44


@dataclass(frozen=True)
class World:
    """`change` begins on day `start`, for the group `AFFECTED` or else for everyone."""

    leads_a_week: float
    dated: bool = True
    calendar: bool = False
    """Nothing happens at weekends, and four weeks a year have half the leads and wins."""
    seasons: bool = False
    growth: float = 1.0
    """The factor on the volume in a year."""
    monthly: tuple[str, ...] = ()
    """The groups whose wins are uploaded once a month."""
    change: str = ""
    factor: float = 0.0
    everyone: bool = False
    start: int = 0


class Business:
    def __init__(self, world: World, days: int, rng: np.random.Generator) -> None:
        self.world, day = world, np.arange(days)[:, None]
        self._hit = np.array([world.everyone or name == AFFECTED for name in GROUPS])
        changed = np.where((day >= world.start) & self._hit, world.factor, 1)
        factors = {world.change: changed}
        activity = np.ones(days + MATURITY)
        if world.calendar:
            week = np.arange(len(activity)) // 7
            holiday = np.isin((week + rng.integers(52)) % 52, [0, 1, 15, 32])
            activity = (np.arange(len(activity)) % 7 < 5) * 7 / 5 * np.where(holiday, 0.5, 1)
        volume = world.leads_a_week / 7 * SHARES * activity[:days, None]
        volume = volume * world.growth ** (day / 364) * factors.get("leads", 1)
        if world.seasons:
            phases = rng.random() + rng.random(len(GROUPS)) / 2
            volume = volume * (1 + 0.5 * np.sin(2 * np.pi * (day / 364 + phases)))
        self.n = rng.poisson(volume)
        self.selected = rng.binomial(self.n, _SELECTED * factors.get("selection", 1))
        chances = (_PPV * factors.get("wins", 1), _UNSELECTED_WINS * factors.get("wins", 1))
        delays = _DELAYS * activity[day + np.arange(MATURITY)]
        delays = (delays / delays.sum(1, keepdims=True))[:, None]
        tp, fn = (
            rng.multinomial(rng.binomial(leads, chance), delays)
            for leads, chance in zip((self.selected, self.n - self.selected), chances, strict=True)
        )
        self._won_by_age = [np.pad(each.cumsum(2), [(0, 0), (0, 0), (1, 0)]) for each in (tp, fn)]
        self._wins = np.zeros((days + MATURITY, len(GROUPS)))
        for age in range(MATURITY):
            self._wins[age : age + days] += tp[..., age] + fn[..., age]
        self._month_began = rng.random() * _MONTH

    def known(self, run: int) -> tuple[Floats, Floats, Floats]:
        """By day before `run` and group: selected and other leads' wins, and wins by their day."""
        until, day = self._recorded_until(run), np.arange(run)[:, None]
        age = (until - day).clip(0, MATURITY)[..., None]
        tp, fn = (np.take_along_axis(each[:run], age, 2)[..., 0] for each in self._won_by_age)
        return tp, fn, self._wins[:run] * (day < until)

    def daily(self, run: int) -> Daily:
        tp, fn, wins = self.known(run)
        n, selected = self.n[:run], self.selected[:run]
        mature = np.arange(run)[:, None] < run - MATURITY
        columns = {"n": n, "decided": n, "bunch_decided": n, "selected": selected}
        columns |= {"tp": tp * mature, "fn": fn * mature}
        columns |= {"pending": n * ~mature, "pending_selected": selected * ~mature}
        dated = self.world.dated
        columns |= {"dated_wins": wins * dated, "undated_wins": (tp + fn) * (not dated)}
        table = np.zeros((len(columns), DAYS + 1, len(GROUPS)))
        table[:, max(DAYS - run, 0) : DAYS] = [each[-DAYS:] for each in columns.values()]
        return Daily(MONDAY + run, GROUPS, dict(zip(columns, table, strict=True)))

    def _recorded_until(self, run: int) -> np.ndarray:
        upload = int(run - (run - self._month_began) % _MONTH)
        until = np.where([name in self.world.monthly for name in GROUPS], upload, run)
        if self.world.change == "recording":
            return np.where(self._hit, np.minimum(until, self.world.start), until)
        return until
