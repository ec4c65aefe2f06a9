import numpy as np
import pandas as pd
import pytest

from calfair.dtypes import TEXT
from calfair.study.bootstrap import recounts, resamples
from calfair.study.robustness import corrupted, with_blanks, with_noise

RNG = np.random.default_rng(0)
VISITS = pd.Series(RNG.exponential(5, 20_000))
FLAGS = pd.Series(RNG.integers(2, size=20_000), dtype=float)
COUNTRIES = pd.Series(RNG.choice(["DE", "RS", "IT"], 20_000), dtype=TEXT)


def disturbed(disturb, values):
    return disturb(values, 0.2, np.random.default_rng(1))


def test_noise_has_a_share_of_the_variance_and_spares_flags_and_categories():
    added = disturbed(with_noise, VISITS) - VISITS
    assert added.var() == pytest.approx(0.2 * VISITS.var(), rel=0.05)
    assert disturbed(with_noise, FLAGS).equals(FLAGS)
    assert disturbed(with_noise, COUNTRIES).equals(COUNTRIES)


@pytest.mark.parametrize("values", [VISITS, FLAGS, COUNTRIES])
def test_corruption_and_blanks_hit_their_share_of_cells(values):
    changed = disturbed(corrupted, values)
    assert (changed != values).mean() == pytest.approx(0.2, abs=0.01)
    assert set(changed) <= set(values)
    assert disturbed(with_blanks, values).isna().mean() == pytest.approx(0.2, abs=0.01)


def test_drawn_rows_and_drawn_counts_keep_the_positives_and_vary_alike():
    labels, selected = np.repeat([1, 0], [20, 180]), np.arange(200) % 2
    draws = list(resamples(labels, 0))
    counts = recounts(2 * selected + labels, labels, 4, 0)
    assert {labels @ times for times in draws} == set(counts[:, 1] + counts[:, 3]) == {20}
    caught = [(labels * selected) @ times for times in draws]
    assert [np.var(caught), counts[:, 3].var()] == pytest.approx([20 / 4] * 2, rel=0.15)
