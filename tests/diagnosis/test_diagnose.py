import numpy as np
import pandas as pd
import pytest

from calfair.diagnosis.diagnose import diagnose
from calfair.diagnosis.gap import Gap, Trials, follow_up

N = 8000
OWN, RECENT = np.arange(N) % 4 == 0, np.arange(N) >= 0.75 * N
CHANGED = OWN & RECENT


def gap(rng, chance, columns, *, score=None, bunch=1, is_change=True):
    hit = (rng.random(N) < chance).reshape(-1, bunch, 4)[:, :1].repeat(bunch, axis=1).ravel()
    return Gap(
        metric="ppv",
        who="Serbia",
        rival="Germany",
        is_change=is_change,
        own=OWN,
        other=~OWN,
        recent=RECENT | (not is_change),
        time=np.datetime64("2026-01-01", "us") + np.arange(N) * np.timedelta64(1, "h"),
        score=rng.random(N) if score is None else score,
        trials=Trials(np.ones(N), hit * 1.0, np.full(N, float(bunch))),
        columns={name: pd.Series(values) for name, values in columns.items()},
        features=frozenset(columns),
    )


def named(found):
    return [(each.kind, each.column, each.value) for each in diagnose(found)[0]]


@pytest.mark.parametrize("bunch", [1, 5])
@pytest.mark.parametrize("seed", range(5))
def test_an_even_fall_names_nothing_though_segments_differ_and_leads_bunch(seed, bunch):
    rng = np.random.default_rng(seed)
    channel = rng.choice(list("abcd"), (N // 4 // bunch, 1, 4)).repeat(bunch, axis=1).ravel()
    chance = np.where(channel == "a", 0.25, 0.7) * np.where(CHANGED, 0.5, 1)
    assert named(gap(rng, chance, {"channel": channel, "x": rng.random(N)}, bunch=bunch)) == []


@pytest.mark.parametrize(("value", "word"), [(None, "blank"), ("new", "unseen")])
def test_a_feature_is_named_only_if_it_broke_for_one_group_and_moved_its_scores(value, word):
    rng = np.random.default_rng(0)
    form, chance = pd.Series(rng.choice(["mail", "web"], N)), np.where(CHANGED, 0.3, 0.6)
    moved, broken = rng.random(N) + 0.3 * CHANGED, {"form": form.mask(CHANGED, value)}
    assert named(gap(rng, chance, broken, score=moved)) == [("feature", "form", word)]
    assert named(gap(rng, chance, broken)) == []
    assert named(gap(rng, chance, {"form": form.mask(RECENT, value)}, score=moved)) == []


def test_a_standing_gap_is_not_blamed_on_a_segment_that_is_nearly_everyone():
    rng = np.random.default_rng(0)
    children, size = (rng.random(N) < 0.05) * 1.0, rng.random(N)
    nearly_all = np.where(OWN & (children == 0), 0.1, 0.6)
    assert named(gap(rng, nearly_all, {"children": children}, is_change=False)) == []
    [cause], _ = diagnose(
        gap(rng, 0.6 - 0.5 * OWN * (size > 0.75), {"size": size}, is_change=False)
    )
    assert cause.value.startswith("over 0.7")
    assert (cause.before, cause.after) == pytest.approx((0.6, 0.1), abs=0.05)


def test_a_young_lead_counts_by_the_share_of_wins_that_come_by_its_age():
    assert follow_up(np.array([0, 5, 30]), np.array([20, 2, 5, 9])).tolist() == [0, 0.5, 1]
