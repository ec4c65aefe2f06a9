"""What each remedy promises exactly, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.stats import ks_2samp
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from calfair.errors import ConfigError, DataError
from calfair.remedies.after import GroupCalibrated, GroupCutoffs, RejectOptionPivot
from calfair.remedies.before import DisparateImpactRemover, Resampled, independence_weights
from calfair.remedies.during import FairLogisticRegression, PenalisedLoss
from calfair.remedies.gaps import group_cells, midway_cut, steady_losses
from calfair.remedies.optimized import OptimizedPreprocessing
from tests.remedies.applicants import applicants, arrays

X, Y, GROUPS = arrays(applicants(1500, 0))
SCORES = LogisticRegression().fit(X, Y).predict_proba(X)[:, 1]


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=2, max_size=5))
def test_weights_give_every_group_the_overall_outcome_rate(cells):
    labels = np.concatenate([np.repeat([0, 1], counts) for counts in cells])
    groups = np.repeat(range(len(cells)), np.sum(cells, axis=1))
    weights = independence_weights(labels, groups)
    assert np.bincount(groups, weights) == pytest.approx(np.bincount(groups))
    assert np.bincount(groups, weights * labels) == pytest.approx(
        np.bincount(groups) * labels.mean()
    )


@pytest.mark.parametrize("kind", ["uniform", "preferential"])
def test_resampling_keeps_group_sizes_and_evens_their_outcome_rates(kind):
    rows = Resampled(DummyClassifier(), kind=kind).fit(X, Y, sensitive_features=GROUPS).rows_
    assert GROUPS[rows].value_counts().tolist() == GROUPS.value_counts().tolist()
    assert Y[rows].groupby(GROUPS).mean().tolist() == pytest.approx([Y.mean()] * 2, abs=0.002)


def test_preferential_resampling_drops_and_repeats_the_close_calls():
    remedy = Resampled(LogisticRegression(), kind="preferential")
    copies = np.bincount(remedy.fit(X, Y, sensitive_features=GROUPS).rows_, minlength=len(Y))
    ahead, behind = ((Y == 1) & (name == GROUPS) for name in "ab")
    assert SCORES[ahead & (copies == 0)].max() < SCORES[ahead & (copies == 1)].min()
    assert SCORES[behind & (copies == 2)].max() < SCORES[behind & (copies == 1)].min()


def test_full_repair_gives_groups_one_distribution_and_keeps_order_within_each():
    repaired = DisparateImpactRemover().fit_transform(X, sensitive_features=GROUPS)["district"]
    assert ks_2samp(repaired[GROUPS == "a"], repaired[GROUPS == "b"]).statistic < 0.02
    assert repaired[X["district"][GROUPS == "b"].sort_values().index].is_monotonic_increasing


def test_repair_leaves_blanks_flags_new_groups_and_its_input_alone():
    frame = X.assign(flag=GROUPS == "a", text="x", savings=X["savings"].mask(X.index < 5))
    original = frame.copy()
    remover = DisparateImpactRemover().fit(frame, sensitive_features=GROUPS)
    repaired = remover.transform(frame, sensitive_features=GROUPS)
    assert repaired["savings"].isna().sum() == 5
    assert repaired[["flag", "text"]].equals(frame[["flag", "text"]])
    assert remover.transform(frame, sensitive_features=["new"] * len(frame)).equals(original)
    assert frame.equals(original)


@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
def test_the_penalised_gradient_matches_finite_differences(constraint):
    loss = PenalisedLoss(Y[:40], GROUPS[:40], 7, constraint)
    margins = np.random.default_rng(0).normal(size=40)
    assert loss(margins)[1] == pytest.approx(approx_fprime(margins, lambda m: loss(m)[0]), abs=1e-4)


def test_with_no_penalty_the_fit_is_scikit_learns_on_columns_of_any_scale():
    wide = X * [1e5, 1, 1e-3]
    ours = FairLogisticRegression(strength=0).fit(wide, Y, sensitive_features=GROUPS)
    theirs = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8)).fit(wide, Y)
    assert ours.predict_proba(wide) == pytest.approx(theirs.predict_proba(wide), abs=1e-3)


def test_a_remedy_can_be_tuned_by_grid_search():
    search = GridSearchCV(FairLogisticRegression(), {"strength": [100, 0]}, cv=2)
    assert search.fit(X, Y, sensitive_features=GROUPS).best_params_ == {"strength": 0}


@pytest.mark.parametrize("remedy", [GroupCutoffs(), RejectOptionPivot(), GroupCalibrated()])
def test_cutoffs_make_the_same_decisions_as_predict(remedy):
    remedy.fit(SCORES, Y, sensitive_features=GROUPS)
    by_cutoff = GROUPS.map(remedy.cutoffs_) <= SCORES
    assert np.mean(remedy.predict(SCORES, sensitive_features=GROUPS) == by_cutoff) > 0.999
    assert remedy.cutoffs_["a"] != remedy.cutoffs_["b"]


def test_group_cutoffs_select_as_many_rows_and_sit_at_the_foot_of_the_sweep():
    remedy = GroupCutoffs().fit(SCORES, Y, sensitive_features=GROUPS)
    assert remedy.predict(SCORES, sensitive_features=GROUPS).sum() == (SCORES >= 0.5).sum()
    chosen = remedy.sweep_.set_index("cutoff").loc[remedy.cutoffs_["b"]]
    assert chosen["total_loss"] < remedy.sweep_["total_loss"].min() + 0.02


def test_the_pivot_reflects_only_close_calls_that_went_the_privileged_way():
    scores = [0.53, 0.47, 0.56, 0.5, 0.53, 0.47, 0.44, 0.47]
    groups = ["m"] * 4 + ["f"] * 3
    remedy = RejectOptionPivot(privileged="m").fit(
        scores[:7], [0, 1] * 3 + [0], sensitive_features=groups
    )
    asked = {"X": scores, "sensitive_features": [*groups, "new"]}
    pivoted = [0.47, 0.47, 0.56, 0.5, 0.53, 0.53, 0.44, 0.47]
    assert remedy.predict_proba(**asked)[:, 1] == pytest.approx(pivoted)
    assert remedy.predict(**asked).tolist() == [0, 0, 1, 0, 1, 1, 0, 0]


def test_the_optimized_mapping_meets_its_bound_and_loses_no_rows():
    flows = OptimizedPreprocessing(epsilon=0.02).fit(X, Y, sensitive_features=GROUPS).flows_
    by_group = flows.sum(axis=(1, 2, 3))
    assert by_group.sum(axis=1) == pytest.approx(GROUPS.value_counts(normalize=True)[["a", "b"]])
    assert by_group[:, 1] / by_group.sum(axis=1) == pytest.approx([Y.mean()] * 2, rel=0.0201)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=30), st.floats(0, 1))
def test_no_other_cut_comes_nearer_the_share(values, share):
    values = np.array(values, float)
    misses = [abs(np.mean(values >= cut) - share) for cut in (midway_cut(values, share), *values)]
    assert misses[0] == pytest.approx(min(misses))


def test_a_search_gains_nothing_by_selecting_nobody_in_the_reference():
    codes, labels = pd.factorize(GROUPS, sort=True)[0], Y.to_numpy()
    plain, lopsided = (
        group_cells((SCORES >= 0.5) & who, labels, codes) for who in (True, codes == 1)
    )
    usual, gamed = steady_losses(np.stack([plain, lopsided]), 0)
    assert gamed > 10 * usual


@pytest.mark.parametrize(
    ("remedy", "given", "error", "message"),
    [
        (GroupCutoffs(), (SCORES, Y, GROUPS[1:]), DataError, "1499 values for 1500 rows"),
        (GroupCutoffs(), (SCORES, Y, GROUPS.mask(Y == 1)), DataError, "blanks"),
        (GroupCutoffs(), (SCORES, Y * 2, GROUPS), DataError, "both 0 and 1"),
        (GroupCutoffs(), (SCORES * 10, Y, GROUPS), DataError, "one probability"),
        (GroupCutoffs(reference="c"), (SCORES, Y, GROUPS), ConfigError, "not one of the groups"),
        (RejectOptionPivot(privileged="c"), (SCORES, Y, GROUPS), ConfigError, "not one of"),
        (RejectOptionPivot(cut=0.03), (SCORES, Y, GROUPS), ConfigError, "theta"),
        (Resampled(DummyClassifier(), kind="x"), (X, Y, GROUPS), ConfigError, "uniform"),
        (FairLogisticRegression(constraint="x"), (X, Y, GROUPS), ConfigError, "equalized_odds"),
        (DisparateImpactRemover(level=2), (X, Y, GROUPS), ConfigError, "level"),
        (OptimizedPreprocessing(bins=20), (X, Y, GROUPS), ConfigError, "256"),
    ],
)
def test_bad_input_is_named(remedy, given, error, message):
    with pytest.raises(error, match=message):
        remedy.fit(*given[:2], sensitive_features=given[2])
