"""Models fitted on sparse rows, or with a number that stands for a missing value."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from xgboost import DMatrix

import calfair
from calfair.errors import ModelError
from tests.models.fitted import (
    DUMMIES,
    LEADS,
    WON,
    assert_scores_alike,
    lightgbm,
    load,
    load_pickled,
    make_leads,
    pipeline,
    xgboost,
)

COUNTRY = {"encoding": "category", "categories": sorted(LEADS.country.unique())}
IN_ORDER = {"visits": "number", "logins": "number", "country": COUNTRY}
DENSE = DUMMIES.to_numpy(float)
SPARSE = csr_matrix(DENSE)


def marked(table, marker, won=WON):
    """Logins are unknown for a third of the wins, and a few of the losses."""
    unknown = np.random.default_rng(0).random(len(won)) < np.where(won, 0.33, 0.05)
    return table.assign(logins=table.logins.mask(unknown, marker))


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("rows", [SPARSE, DENSE], ids=["sparse", "dense"])
def test_the_trees_show_whether_their_rows_were_sparse(method, rows, tmp_path):
    own = xgboost(tree_method=method, enable_categorical=False).fit(rows, WON)
    model = load(own, tmp_path, features=IN_ORDER)
    assert_scores_alike(model, LEADS, own.predict_proba(rows)[:, 1], tmp_path)


@pytest.mark.parametrize(
    "own",
    [
        xgboost(),
        CalibratedClassifierCV(xgboost(), cv=2),
        lightgbm(),
        lightgbm(zero_as_missing=True),
    ],
    ids=["xgboost", "calibrated", "lightgbm", "zero_as_missing"],
)
def test_a_pickle_fitted_on_sparse_rows_scores_as_on_them(own, tmp_path):
    model = load_pickled(own.fit(SPARSE, WON), tmp_path, features=IN_ORDER)
    assert_scores_alike(model, LEADS, own.predict_proba(SPARSE)[:, 1], tmp_path)


def test_sparse_rows_of_named_columns_need_no_declaring(tmp_path):
    own = xgboost().fit(SPARSE, WON)
    expected = own.predict_proba(SPARSE)[:, 1]
    assert np.abs(own.predict_proba(DENSE)[:, 1] - expected).mean() > 0.05
    own.get_booster().feature_names = list(DUMMIES)
    assert_scores_alike(load(own, tmp_path), LEADS, expected, tmp_path)


def test_sparse_rows_are_asked_about_where_no_column_is_known_to_be_one_hot(tmp_path):
    own, numbers = xgboost().fit(SPARSE, WON), dict.fromkeys(DUMMIES, "number")
    with pytest.raises(ModelError, match=r"sparse matrix, set `model\.missing: 0`"):
        load(own, tmp_path, features=numbers).margins(DUMMIES.head(3))
    model = load(own, tmp_path, features=numbers, missing=0)
    assert_scores_alike(model, DUMMIES, own.predict_proba(SPARSE)[:, 1], tmp_path)


@pytest.mark.parametrize("marker", [-999, -1, 0, 9999])
def test_a_marker_that_the_file_has_lost_is_asked_for(marker, tmp_path):
    leads, table = marked(LEADS, marker), marked(DUMMIES, marker)
    own = xgboost(missing=marker).fit(table, WON)
    with pytest.raises(ModelError, match=f"set `model.missing: {marker}`"):
        load(own, tmp_path).margins(leads)
    model = load(own, tmp_path, missing=marker)
    assert_scores_alike(model, leads, own.predict_proba(table)[:, 1], tmp_path)


def test_an_audit_is_told_the_marker_too(tmp_path):
    table = marked(LEADS, -999)[["visits", "logins"]]
    own = xgboost(missing=-999).fit(table, WON)
    own.save_model(tmp_path / "own.json")
    leads = table.assign(country=LEADS["country"], won=WON, p=own.predict_proba(table)[:, 1])
    asked = {"group": "country", "outcome": "won", "threshold": 0.3}
    with pytest.raises(ModelError, match="`--missing`"):
        calfair.audit(leads, model=tmp_path / "own.json", **asked)
    scored = calfair.audit(leads, model=tmp_path / "own.json", missing="-999", **asked)
    logged = calfair.audit(leads, score="p", **asked)
    assert scored.group("Italy").selected == logged.group("Italy").selected > 0


def test_a_marker_that_was_a_number_stays_one_once_that_is_said(tmp_path):
    leads, table = marked(LEADS, -999), marked(DUMMIES, -999)
    own = xgboost().fit(table, WON)
    unsure, model = load(own, tmp_path), load(own, tmp_path, missing="blank")
    with pytest.raises(ModelError, match=r"`logins` holds -999.*`model\.missing: blank`"):
        unsure.margins(leads[leads.logins < 0].head(1))
    assert_scores_alike(model, leads, own.predict_proba(table)[:, 1], tmp_path)
    assert unsure.version == model.version != load(own, tmp_path, missing=-999).version


@pytest.mark.parametrize("blank", [np.nan, -1.0])
def test_ordinary_models_are_asked_nothing(blank, tmp_path):
    leads = marked(LEADS, blank).assign(visits=(LEADS.visits * 400).round() - 999)
    table = DUMMIES.assign(logins=leads.logins, visits=leads.visits)
    own = xgboost().fit(table, WON)
    assert_scores_alike(load(own, tmp_path), leads, own.predict_proba(table)[:, 1], tmp_path)


def test_a_pickle_keeps_its_marker_and_is_explained_exactly(tmp_path):
    leads, won = make_leads(600)
    leads = marked(leads, -999, won)[["visits", "logins"]]
    leads.loc[:9, "logins"] = np.nan
    own = xgboost(missing=-999, n_estimators=5).fit(leads, won)
    model = load_pickled(own, tmp_path)
    assert_scores_alike(model, leads, own.predict_proba(leads)[:, 1], tmp_path)
    expected = own.get_booster().predict(DMatrix(leads, missing=-999), pred_contribs=True)
    assert model.contributions(leads).to_numpy() == pytest.approx(expected[:, :-1], abs=1e-5)
    assert not model.lacks_background


def test_features_in_another_order_are_not_taken_for_sparse_rows(tmp_path):
    with pytest.raises(ModelError, match="their order"):
        load(xgboost().fit(DENSE, WON), tmp_path, features={"country": COUNTRY} | IN_ORDER)


def test_a_pipeline_that_was_given_sparse_rows_is_refused(tmp_path):
    own = make_pipeline(MaxAbsScaler(), xgboost())
    with pytest.raises(ModelError, match="Put the encoder in the pipeline"):
        load(own.fit(SPARSE, WON), tmp_path, features=IN_ORDER)
    model = load(own.fit(DENSE, WON), tmp_path, features=IN_ORDER)
    assert_scores_alike(model, LEADS, own.predict_proba(DENSE)[:, 1], tmp_path)


def test_a_marker_is_refused_for_a_model_that_has_none(tmp_path):
    with pytest.raises(ModelError, match="`missing` is for XGBoost"):
        load(pipeline(LogisticRegression()), tmp_path, missing=-999)


def test_trees_with_no_split_are_scored(tmp_path):
    own = xgboost(gamma=1e9).fit(DUMMIES, WON)
    scored = expit(load(own, tmp_path).margins(marked(LEADS, -999)))
    assert scored == pytest.approx(own.predict_proba(DUMMIES)[:, 1], abs=1e-6)
