"""Calibrators, thresholds, searches and ensembles, around and inside pipelines."""

import numpy as np
import pandas as pd
import pytest
import shap
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder
from sklearn.svm import SVC, LinearSVC

from calfair.dtypes import TEXT
from calfair.errors import ModelError
from calfair.models.loading import from_fitted
from calfair.scoring.decide import reaches
from calfair.scoring.delta_p import delta_p
from tests.models.fitted import (
    DUMMIES,
    LEADS,
    NATIVE,
    WON,
    assert_scores_alike,
    lightgbm,
    load,
    load_pickled,
    pipeline,
    xgboost,
)

RARE = LEADS.assign(country=LEADS.country.mask(LEADS.index < 30, "Malta"))
CODED = NATIVE.assign(country=(NATIVE.country.cat.codes.astype(int) * 10).astype("category"))


def calibrated(inner, method="isotonic", **options):
    return CalibratedClassifierCV(inner, method=method, **{"cv": 2} | options)


def frozen(inner, table):
    return FrozenEstimator(inner.fit(table, WON))


def forest():
    return RandomForestClassifier(10, random_state=0)


def searched(inner):
    return GridSearchCV(inner, {"max_depth": [2, 3]}, cv=2)


def stopped_early():
    own = xgboost(n_estimators=50, learning_rate=0.9, early_stopping_rounds=3)
    own.fit(NATIVE[:400], WON[:400], eval_set=[(NATIVE[400:], WON[400:])], verbose=False)
    return FrozenEstimator(own)


EXACT = {
    "native xgboost": (lambda: calibrated(xgboost()), NATIVE),
    "native lightgbm": (lambda: calibrated(lightgbm(sigmoid=2.0), "sigmoid"), NATIVE),
    "integer categories": (lambda: calibrated(xgboost(), "temperature"), CODED),
    "lightgbm's integer categories": (lambda: calibrated(lightgbm(), ensemble=False), CODED),
    "frozen, stopped early": (lambda: calibrated(stopped_early()), NATIVE),
    "frozen pipeline": (lambda: calibrated(FrozenEstimator(pipeline(forest()))), LEADS),
    "sparse pipeline": (lambda: calibrated(pipeline(xgboost(), sparse_threshold=1.0)), LEADS),
    "inside a pipeline": (lambda: pipeline(calibrated(searched(lightgbm()))), LEADS),
    "a country in one fold": (lambda: calibrated(pipeline(xgboost())), RARE),
    "search in a pipeline": (lambda: pipeline(searched(xgboost())), LEADS),
    "threshold": (lambda: FixedThresholdClassifier(xgboost(), threshold=0.3), NATIVE),
    "tuned": (lambda: TunedThresholdClassifierCV(calibrated(xgboost()), cv=2), NATIVE),
}
GENERAL = {
    "no probabilities inside": (lambda: calibrated(pipeline(LinearSVC())), LEADS),
    "native histogram": (lambda: calibrated(HistGradientBoostingClassifier(max_iter=5)), NATIVE),
    "voting": (
        lambda: VotingClassifier([("x", xgboost()), ("l", lightgbm())], voting="soft"),
        CODED,
    ),
    "two soft classes": (lambda: pipeline(xgboost(objective="multi:softprob", num_class=2)), LEADS),
}


@pytest.mark.parametrize("kind", EXACT | GENERAL)
def test_a_wrapped_model_scores_as_at_home(kind, tmp_path):
    make, table = (EXACT | GENERAL)[kind]
    own, leads = make().fit(table, WON), table.astype({"country": TEXT})
    model = load(own, tmp_path)
    assert_scores_alike(model, leads, own.predict_proba(table)[:, 1], tmp_path)
    assert model.lacks_background == (kind in GENERAL)
    assert model.unseen(leads) == {}


@pytest.mark.parametrize("method", ["isotonic", "sigmoid"])
def test_delta_p_goes_through_each_folds_trees_and_calibrator(method, tmp_path):
    own = calibrated(xgboost(), method, cv=3).fit(NATIVE, WON)
    changes = []
    for fold in own.calibrated_classifiers_:
        margin = fold.estimator.predict(NATIVE, output_margin=True).astype(float)
        phi = shap.TreeExplainer(fold.estimator).shap_values(NATIVE)[:, 1]
        served = fold.calibrators[0].predict
        changes.append(served(expit(margin)) - served(expit(margin - phi)))
    model = load_pickled(own, tmp_path)
    ours = delta_p(model.margins(LEADS), model.contributions(LEADS).country.to_numpy(), expit)
    assert np.abs(ours).mean() > 0.03
    assert ours == pytest.approx(np.mean(changes, axis=0), abs=1e-5)


def test_a_calibrated_model_gives_an_unused_feature_no_weight():
    leads = LEADS.assign(logins=1.0)
    model = from_fitted(calibrated(pipeline(xgboost())).fit(leads, WON))
    assert model.contributions(leads).logins.abs().max() < 1e-8


@pytest.mark.parametrize(
    "own",
    [
        FixedThresholdClassifier(forest(), threshold=0.3),
        FixedThresholdClassifier(forest(), threshold=0.3, pos_label=0),
        FixedThresholdClassifier(calibrated(xgboost())),
        FixedThresholdClassifier(
            LogisticRegression(), threshold=-1, response_method="decision_function"
        ),
        FixedThresholdClassifier(
            lightgbm(sigmoid=2.0), threshold=0.4, response_method="decision_function"
        ),
        TunedThresholdClassifierCV(xgboost(), scoring="f1", cv=2),
    ],
)
def test_a_models_threshold_selects_the_leads_that_it_predicts(own, tmp_path):
    own = pipeline(own)
    model = load(own, tmp_path)
    assert np.array_equal(reaches(expit(model.margins(LEADS)), model.cut), own.predict(LEADS))


def test_a_threshold_around_a_fitted_model_needs_no_fitting(tmp_path):
    own = FixedThresholdClassifier(frozen(xgboost(), NATIVE), threshold=0.3)
    model = load_pickled(own, tmp_path)
    assert_scores_alike(model, LEADS, own.predict_proba(NATIVE)[:, 1], tmp_path)
    assert model.cut == 0.3


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_threshold_that_is_no_probability_is_refused():
    own = FixedThresholdClassifier(SVC(probability=True), response_method="decision_function")
    with pytest.raises(ModelError, match="not the log-odds"):
        from_fitted(own.fit(DUMMIES, WON))


def test_binned_numbers_are_not_taken_for_categories(tmp_path):
    bins = make_pipeline(KBinsDiscretizer(3, encode="ordinal"), OneHotEncoder())
    own = make_pipeline(make_column_transformer((bins, ["visits"])), LogisticRegression())
    expected = own.fit(LEADS, WON).predict_proba(LEADS)[:, 1]
    assert_scores_alike(load(own, tmp_path), LEADS, expected, tmp_path)


@pytest.mark.parametrize("words", [("True", "False"), ("yes", "no"), ("1", "0")])
@pytest.mark.parametrize("form", ["encoded", "dummies", "native"])
def test_a_boolean_category_is_read_in_any_spelling(form, words):
    table = LEADS.assign(country=LEADS.country == "Germany")
    cells = LEADS.assign(country=np.where(table.country, *words))
    own, table = {
        "encoded": (pipeline(LogisticRegression()), table),
        "dummies": (xgboost(), pd.get_dummies(table, columns=["country"])),
        "native": (lightgbm(), table.astype({"country": "category"})),
    }[form]
    model = from_fitted(own.fit(table, WON), {"country": "category"})
    assert expit(model.margins(cells)) == pytest.approx(own.predict_proba(table)[:, 1], abs=1e-6)


def test_a_pipeline_that_encodes_text_from_an_array_is_refused():
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [0]))
    own = make_pipeline(encode, LogisticRegression()).fit(LEADS[["country"]].to_numpy(), WON)
    country = {"encoding": "category", "categories": sorted(LEADS.country.unique())}
    with pytest.raises(ModelError, match="Fit it on a data frame"):
        from_fitted(own, {"country": country})
