"""Each remedy, alone, on rows it has not seen. fairlearn measures the gaps."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from calfair.remedies.adversarial import AdversarialDebiasing
from calfair.remedies.after import GroupCalibrated, GroupCutoffs, RejectOptionPivot
from calfair.remedies.before import DisparateImpactRemover, DropAttribute, Resampled, Reweighted
from calfair.remedies.during import FairBoostedTrees, FairLogisticRegression
from calfair.remedies.optimized import OptimizedPreprocessing
from tests.remedies.applicants import applicants, arrays

OLD, NEW = applicants(4000, 0), applicants(4000, 1)
LOGISTIC = LogisticRegression()


def gap(selected, measure=demographic_parity_difference):
    return measure(NEW["won"], selected, sensitive_features=NEW["group"])


def untreated(*, with_group=False):
    X, y, _ = arrays(OLD, with_group=with_group)
    return clone(LOGISTIC).fit(X, y).predict(arrays(NEW, with_group=with_group)[0])


def treated(remedy, *, with_group=False, decides_by_group=False):
    (X, y, groups), (new, _, new_groups) = (arrays(f, with_group=with_group) for f in (OLD, NEW))
    attribute = {"sensitive_features": new_groups} if decides_by_group else {}
    return clone(remedy).fit(X, y, sensitive_features=groups).predict(new, **attribute)


def assert_halves_the_gap_and_still_predicts(selected, measure=demographic_parity_difference):
    assert gap(selected, measure) < gap(untreated(), measure) / 2
    assert np.mean(selected == NEW["won"]) > 0.68


def test_dropping_the_attribute_shrinks_the_gap_but_proxies_keep_most_of_it():
    X, y, _ = arrays(OLD, with_group=True)
    blind = make_pipeline(DropAttribute("b"), clone(LOGISTIC)).fit(X, y)
    before, after = (
        gap(untreated(with_group=True)),
        gap(blind.predict(arrays(NEW, with_group=True)[0])),
    )
    assert before / 2 < after < before - 0.02


@pytest.mark.parametrize(
    "remedy",
    [
        Reweighted(LOGISTIC),
        Reweighted(make_pipeline(LOGISTIC)),
        Resampled(LOGISTIC, random_state=0),
        Resampled(LOGISTIC, kind="preferential"),
    ],
)
def test_changed_training_rows_halve_the_gap_in_selection(remedy):
    assert_halves_the_gap_and_still_predicts(treated(remedy, with_group=True))


def test_repaired_features_halve_the_gap_in_selection():
    (X, y, groups), (new, _, new_groups) = arrays(OLD), arrays(NEW)
    remover = DisparateImpactRemover()
    model = clone(LOGISTIC).fit(remover.fit_transform(X, sensitive_features=groups), y)
    repaired = remover.transform(new, sensitive_features=new_groups)
    assert_halves_the_gap_and_still_predicts(model.predict(repaired))


@pytest.mark.parametrize(
    "remedy",
    [FairLogisticRegression(), FairBoostedTrees(), AdversarialDebiasing(random_state=0)],
)
def test_a_penalty_halves_the_gap_in_selection_without_seeing_the_group(remedy):
    assert_halves_the_gap_and_still_predicts(treated(remedy))


@pytest.mark.parametrize("kind", [FairLogisticRegression, FairBoostedTrees])
def test_a_penalty_on_odds_halves_the_gap_in_error_rates(kind):
    selected = treated(kind(constraint="equalized_odds", strength=20))
    assert_halves_the_gap_and_still_predicts(selected, equalized_odds_difference)


@pytest.mark.parametrize("kind", [FairLogisticRegression, FairBoostedTrees])
def test_the_same_strength_works_for_rare_positives(kind):
    (X, y, groups), (new, _, new_groups) = (arrays(applicants(6000, s, level=-4.5)) for s in (0, 1))

    def ratio_of_mean_probabilities(strength):
        p = kind(strength=strength).fit(X, y, sensitive_features=groups).predict_proba(new)[:, 1]
        return p[new_groups == "b"].mean() / p[new_groups == "a"].mean()

    assert y.mean() < 0.03
    assert ratio_of_mean_probabilities(0) < 0.55
    assert ratio_of_mean_probabilities(16) > 0.8


@pytest.mark.parametrize(
    "remedy",
    [
        GroupCutoffs(LOGISTIC),
        RejectOptionPivot(LOGISTIC, theta=0.12),
        OptimizedPreprocessing(epsilon=0.01),
    ],
)
def test_deciding_by_group_halves_the_gap_in_selection(remedy):
    assert_halves_the_gap_and_still_predicts(treated(remedy, decides_by_group=True))


def test_group_calibration_halves_the_worst_groups_calibration_error():
    (X, y, groups), (new, won, new_groups) = (arrays(frame) for frame in (OLD, NEW))
    model = clone(LOGISTIC).fit(X[["skill"]], y)
    remedy = GroupCalibrated(model, prefit=True).fit(X[["skill"]], y, sensitive_features=groups)

    def worst(probabilities):
        return (won - probabilities[:, 1]).groupby(new_groups).mean().abs().max()

    after = remedy.predict_proba(new[["skill"]], sensitive_features=new_groups)
    assert worst(after) < worst(model.predict_proba(new[["skill"]])) / 2
