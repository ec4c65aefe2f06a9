"""How surprising it is that outcomes have stopped."""

import numpy as np

from calfair.monitor.health.silence import surprise


def test_one_bulk_entry_sets_no_rate():
    leads, outcomes = np.full(360, 0.1), np.zeros(360)
    outcomes[[60, 170, 220]] = 1, 1, 15
    assert surprise(outcomes, leads, longest_delay=30, bunching=1).least < 6
    outcomes[60:221:10] = 15
    assert surprise(outcomes, leads, longest_delay=30, bunching=1).least > 12
