import numpy as np
import pytest

from calfair.calibration.holdout import first_day
from calfair.config.model import Calibration

DAYS = np.arange(1_000)


@pytest.mark.parametrize(
    ("leads", "wins", "length"),
    [
        pytest.param(100, 2, 180, id="as set"),
        pytest.param(10, DAYS % 10 == 0, 300, id="widened to 30 wins"),
        pytest.param(1, DAYS % 10 > 0, 300, id="widened to 30 losses"),
        pytest.param(10, DAYS == 500, 1_000, id="all there is"),
        pytest.param(10_000, 100, 10, id="capped"),
        pytest.param(10_000, 1, 30, id="wins outrank the cap"),
    ],
)
def test_the_holdout_reaches_back_as_far_as_it_must(leads, wins, length):
    leads, wins = (np.broadcast_to(counts, DAYS.shape).astype(int) for counts in (leads, wins))
    assert first_day(DAYS, leads, wins, last_day=999, settings=Calibration()) == 1_000 - length


def test_days_that_are_not_mature_add_no_wins():
    start = first_day(
        [1, 400, 900], [99, 99, 99], [30, 5, 50], last_day=500, settings=Calibration()
    )
    assert start == 1
