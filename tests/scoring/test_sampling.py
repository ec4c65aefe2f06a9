import numpy as np
import pytest
from scipy.special import expit

from calfair.metrics.influence import compare_influence, influence_terms
from calfair.scoring.sampling import sample_weights

rng = np.random.default_rng(0)
GROUPS = rng.choice(6, 100_000, p=[0.4, 0.3, 0.15, 0.1, 0.049, 0.001])
PHI = rng.normal(-0.2 * GROUPS, 0.4)
MARGIN = rng.normal(-5.5, 1.7, len(GROUPS)) + PHI
PROBABILITY, WITHOUT = expit(MARGIN), expit(MARGIN - PHI)


def draw(seed):
    uniform = np.random.default_rng(seed).random(len(GROUPS))
    return sample_weights(GROUPS, PROBABILITY, PROBABILITY > 0.2, uniform)


def influence(weight):
    drawn = weight > 0
    terms = influence_terms(PROBABILITY[drawn], (PROBABILITY - WITHOUT)[drawn], weight[drawn])
    return compare_influence(np.array([np.bincount(GROUPS[drawn], t) for t in terms]).T, 0)


def test_about_one_and_a_half_percent_of_a_large_batch_is_explained():
    assert 0.012 < (draw(1) > 0).mean() < 0.018


def test_a_small_group_is_explained_in_full_and_has_no_sampling_error():
    weight = draw(1)
    found = influence(weight)
    assert (weight[GROUPS == 5] == 1).all()
    assert found.low[5] == found.value[5] == found.high[5]


def test_weights_stand_for_the_whole_batch_even_with_nothing_selected_or_likely():
    uniform = np.random.default_rng(1).random(len(GROUPS))
    weight = sample_weights(GROUPS, 0 * PROBABILITY, 0 * GROUPS, uniform)
    assert weight.sum() == pytest.approx(len(GROUPS), rel=0.07)


def test_the_interval_holds_the_influence_of_all_leads_about_95_times_in_100():
    value = np.bincount(GROUPS, PROBABILITY) / np.bincount(GROUPS, WITHOUT)
    truth = (value / value[0])[1:, None]
    found = [influence(draw(seed)) for seed in range(100)]
    hits = [(own.ratio_low[1:] <= truth) & (truth <= own.ratio_high[1:]) for own in found]
    assert 0.9 < np.mean(hits) < 0.99


def test_a_small_batch_is_explained_in_full():
    batch = [each[:3000] for each in (GROUPS, PROBABILITY, PROBABILITY > 0.2)]
    assert (sample_weights(*batch, np.full(3000, 0.99)) == 1).all()
