import numpy as np
import pytest

from calfair.calibration.fitting import fit_calibrator
from calfair.calibration.share import cut_for_share, score_cut


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("low", "high"), [(0.0, 1.0), (-50.0, 900.0)])
def test_a_cut_moved_to_the_score_selects_exactly_the_same_leads(seed, low, high):
    rng = np.random.default_rng(seed)
    scores = low + (high - low) * rng.integers(0, 101, 2000) / 100
    raw = (scores - low) / (high - low)
    calibrator = fit_calibrator("isotonic", raw, rng.random(2000) < raw**2)
    probability = calibrator.apply(raw)
    for cut in [0.0, 1.0, rng.random(), *probability[:10]]:
        moved = score_cut(calibrator, cut, (low, high))
        assert np.array_equal(scores >= moved, probability >= cut)


@pytest.mark.parametrize(("share", "selected"), [(0, 0), (0.2, 1), (0.45, 1), (0.6, 4), (1, 5)])
def test_a_cut_for_a_share_comes_as_near_as_ties_allow(share, selected):
    values = np.array([0.1, 0.5, 0.5, 0.5, 0.9])
    assert (values >= cut_for_share(values, share)).sum() == selected
