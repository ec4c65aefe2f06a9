from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from calfair.diagnosis.diagnose import diagnose
from calfair.diagnosis.gap import Gap, Trials, follow_up, visibility
from calfair.diagnosis.influence import diagnose_influence
from calfair.diagnosis.releases import Release
from calfair.diagnosis.verdict import verdict
from calfair.drift.evidence import RatePair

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


def named(found, releases=()):
    return [(each.kind, each.column, each.value) for each in diagnose(found, releases)[0]]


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


def test_a_few_leads_that_all_lost_do_not_settle_that_a_fall_is_even():
    rng = np.random.default_rng(0)
    last = np.arange(N) >= N - 60
    found = gap(rng, np.where(OWN & last, 0, 0.6), {"channel": rng.choice(list("abc"), N)})
    _, diagnosis = diagnose(replace(found, recent=last))
    assert not diagnosis.settled
    assert "even" not in diagnosis.summary


def test_a_slow_win_is_less_visible_in_young_leads():
    assert visibility(np.array([1, 10]), np.array([2, 4, 6, 12])).tolist() == [1.6, 0.4]


@pytest.mark.parametrize("dead", ["ab", "bcd"])
def test_several_values_that_fell_together_are_named_together(dead):
    rng = np.random.default_rng(0)
    channel = rng.choice(list("abcdef"), N)
    chance = np.where(CHANGED & np.isin(channel, list(dead)), 0.05, 0.6)
    found = gap(rng, chance, {"channel": channel, "x": rng.random(N)})
    assert named(found) == [("rate", "channel", " or ".join(sorted(dead)))]
    assert diagnose(found)[0][0].share > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_segment_that_fell_for_everyone_is_a_cause_only_if_the_group_has_more_of_it(seed):
    rng = np.random.default_rng(seed)
    for share, own_fall, causes in (0.35, 0.5, []), (0.7, 1, [("rate", "channel", "paid")]):
        paid = rng.random(N) < np.where(OWN, share, 0.35)
        chance = 0.7 * np.where(RECENT & paid, 0.1, 1) * np.where(CHANGED, own_fall, 1)
        channel = np.where(paid, "paid", rng.choice(list("abc"), N))
        assert named(gap(rng, chance, {"channel": channel})) == causes


def test_a_release_is_not_blamed_if_leads_that_it_did_not_select_stopped_winning_too():
    rng = np.random.default_rng(0)
    shipped = [Release(datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=0.75 * N), "model", "v2")]
    found = gap(rng, np.where(CHANGED, 0.3, 0.6), {})
    for fall, causes in (1, [("release", "model", "v2")]), (0.5, []):
        wins = gap(rng, 0.3 * np.where(CHANGED, fall, 1), {}).trials
        assert named(replace(found, wins=wins), shipped) == causes


def test_logged_scores_that_left_the_models_are_the_cause():
    rng = np.random.default_rng(0)
    found = gap(rng, np.where(CHANGED, 0.3, 0.6), {}, score=rng.random(N) - 0.3 * CHANGED)
    assert named(replace(found, mislogged=CHANGED * 1.0)) == [("score", None, None)]
    assert named(replace(found, mislogged=RECENT * 1.0)) == []


def test_a_cause_from_young_leads_says_so_and_is_not_settled():
    rng = np.random.default_rng(0)
    channel = rng.choice(list("abc"), N)
    found = gap(rng, np.where(CHANGED & (channel == "a"), 0.05, 0.6), {"channel": channel})
    causes, diagnosis = diagnose(replace(found, is_early=True))
    assert (len(causes), diagnosis.settled) == (1, False)
    assert "not mature yet" in diagnosis.summary


def test_influence_moves_with_the_feature_at_which_the_attribute_counts():
    rng = np.random.default_rng(0)
    mail = rng.random(N) < np.where(CHANGED, 0.8, 0.2)
    columns = {"form": np.where(mail, "mail", "web"), "x": rng.random(N) + 0.1 * CHANGED}

    def causes(influence):
        without = rng.random(N) / 2
        trials = Trials(without, without * np.where(OWN, influence, 1), np.ones(N))
        return diagnose_influence(replace(gap(rng, 0.5, columns), trials=trials))[0]

    [cause] = causes(np.where(mail, 0.4, 1.1))
    assert (cause.kind, cause.column, cause.value) == ("mix", "form", "mail")
    assert (cause.before, cause.after, cause.share) == pytest.approx((0.2, 0.8, 1), abs=0.05)
    assert causes(np.where(CHANGED, 0.5, 1)) == []


def test_a_fix_is_proven_by_enough_leads_over_enough_days():
    def judged(size, progress):
        rates = RatePair(*np.array([0.5, size, 0.5, size]))
        return verdict(rates, side=-1, edge=0.8, progress=progress)

    assert [judged(500, 1), judged(500, 0.5), judged(50, 1)] == ["fixed", "too_early", "too_early"]
