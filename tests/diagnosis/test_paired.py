import numpy as np
import pytest

from calfair.diagnosis.paired import Contrast, Decisions, select_as_many


def decisions(rng, n):
    chance = rng.beta(1, 4, n)
    live, candidate = (chance + rng.normal(0, noise, n) > 0.35 for noise in (0.15, 0.05))
    return Decisions(live * 1, candidate * 1, (rng.random(n) < chance) * 1, np.ones(n))


def changes(found):
    own = np.arange(len(found.live)) % 4 == 0
    ratios = [Contrast(found.of(own), found.of(~own), name).change() for name in ("ppv", "tpr")]
    return [*ratios, found.of(own).selection_change()]


def test_paired_intervals_hold_the_true_change_in_95_of_100_samples():
    rng = np.random.default_rng(0)
    truth = [1, 1, changes(decisions(rng, 400_000))[2].value]
    held = [
        [each.low <= true <= each.high for each, true in zip(found, truth, strict=True)]
        for found in (changes(decisions(rng, 2000)) for _ in range(400))
    ]
    assert np.mean(held, axis=0) == pytest.approx(0.95, abs=0.03)


def test_ties_and_unscored_leads_never_change_how_many_are_selected():
    score, selected = np.array([np.nan, 0.5, 0.5, 0.5, 0.9]), np.array([1, 1, 0, 0, 0])
    assert select_as_many(score, selected, np.array([0, 3, 1, 2, 4])).tolist() == [0, 0, 1, 0, 1]


@pytest.mark.parametrize("count", range(13))
def test_selecting_as_many_is_a_full_ranking_with_ties_broken_and_blanks_last(count):
    rng = np.random.default_rng(count)
    score, tiebreak = rng.choice([0.1, 0.5, 0.9, np.nan], 12), rng.permutation(12)
    ranking = sorted(range(12), key=lambda at: (np.nan_to_num(-score[at]), tiebreak[at]))
    chosen = select_as_many(score, np.arange(12) < count, tiebreak)
    assert set(np.flatnonzero(chosen)) == set(ranking[:count])
