import numpy as np
import pandas as pd
import pytest
import shap
from lightgbm import early_stopping
from scipy.special import expit
from xgboost import DMatrix, XGBRegressor

from calfair.errors import ModelError
from calfair.models import boosters
from calfair.scoring.delta_p import delta_p
from tests.models.fitted import (
    DUMMIES,
    LEADS,
    NATIVE,
    WON,
    from_country,
    lightgbm,
    load,
    make_leads,
    xgboost,
)


def country_columns(table):
    return np.flatnonzero(table.columns.str.startswith("country"))


@pytest.mark.filterwarnings("ignore:LightGBM binary")
@pytest.mark.parametrize("library", [xgboost, lightgbm])
@pytest.mark.parametrize("table", [DUMMIES, NATIVE], ids=["one-hot", "native"])
def test_delta_p_equals_a_direct_computation_with_shap(library, table, tmp_path):
    own = library().fit(table, WON)
    explained = shap.TreeExplainer(own)(table)
    margin = explained.base_values + explained.values.sum(axis=1)
    phi = explained.values[:, country_columns(table)].sum(axis=1)

    model = load(own, tmp_path)
    ours = delta_p(model.margins(LEADS), model.contributions(LEADS).country.to_numpy(), expit)

    assert np.abs(phi).mean() > 0.1
    assert ours == pytest.approx(expit(margin) - expit(margin - phi), abs=1e-5)
    assert expit(model.margins(LEADS)) == pytest.approx(own.predict_proba(table)[:, 1], abs=1e-6)


def test_a_model_without_the_attribute_reads_only_its_own_inputs(tmp_path):
    model = load(xgboost().fit(LEADS[["logins", "visits"]], WON), tmp_path)
    assert list(model.contributions(LEADS)) == ["logins", "visits"]


@pytest.mark.parametrize("table", [DUMMIES, NATIVE], ids=["one-hot", "native"])
def test_xgboost_stops_at_its_best_round(table, tmp_path):
    own = xgboost(n_estimators=99, learning_rate=0.9, early_stopping_rounds=5)
    own.fit(table[:400], WON[:400], eval_set=[(table[400:], WON[400:])], verbose=False)
    best = own.get_booster().predict(
        DMatrix(table, enable_categorical=True),
        pred_contribs=True,
        iteration_range=(0, own.best_iteration + 1),
    )
    model = load(own, tmp_path)
    assert own.best_iteration + 1 < own.get_booster().num_boosted_rounds()
    assert model.margins(LEADS) == pytest.approx(best.sum(axis=1), abs=1e-5)
    assert model.contributions(LEADS).visits.to_numpy() == pytest.approx(best[:, 0], abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [{"sigmoid": 2.0}, {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}, {}],
)
def test_lightgbm_gives_its_own_probabilities_after_early_stopping(options, tmp_path):
    own = lightgbm(n_estimators=60, learning_rate=0.5, **options)
    stop = [early_stopping(3, verbose=False)]
    own.fit(NATIVE[:400], WON[:400], eval_X=NATIVE[400:], eval_y=WON[400:], callbacks=stop)
    model = load(own, tmp_path)
    assert expit(model.margins(LEADS)) == pytest.approx(own.predict_proba(NATIVE)[:, 1])
    assert np.ptp(model.margins(LEADS) - model.contributions(LEADS).sum(axis=1)) < 1e-9


@pytest.mark.parametrize("library", [xgboost, lightgbm])
def test_an_unseen_native_category_is_counted_and_scored_as_blank(library, tmp_path):
    own = library().fit(NATIVE, WON)
    blank = NATIVE.head(40).assign(country=pd.Categorical([None] * 40, dtype=NATIVE.country.dtype))
    model = load(own, tmp_path)
    assert model.unseen(from_country("Brazil")) == {"country": 40}
    assert model.unseen(from_country("(missing)")) == {}
    scored = expit(model.margins(from_country("Brazil")))
    assert scored == pytest.approx(own.predict_proba(blank)[:, 1], abs=1e-6)


def test_other_spellings_of_a_country_score_alike(tmp_path):
    model = load(lightgbm().fit(DUMMIES, WON), tmp_path)
    expected = model.margins(from_country("United Kingdom"))
    assert not np.array_equal(expected, model.margins(from_country("Brazil")))
    for spelling in ("GB", "united kingdom ", "GBR"):
        assert np.array_equal(model.margins(from_country(spelling)), expected)


def test_an_unseen_country_is_not_taken_for_the_dropped_baseline(tmp_path):
    own = xgboost().fit(DUMMIES.drop(columns="country_Germany"), WON)
    declared = {"country": {"encoding": "category", "baseline": "Germany"}}
    model = load(own, tmp_path, features=declared)
    known = [model.margins(from_country(country)) for country in LEADS.country.unique()]
    assert model.unseen(LEADS) == {}
    assert model.margins(from_country("Brazil")) == pytest.approx(np.mean(known, axis=0))
    both = pd.concat([from_country("Brazil"), LEADS])
    assert np.ptp(model.margins(both) - model.contributions(both).sum(axis=1)) < 1e-4


def test_category_names_that_xgboost_garbles_must_be_declared(tmp_path):
    leads, won = make_leads(effects={"Österreich": 1.0, "Türkiye": -1.0, "Italy": 0.0})
    table = leads.astype({"country": "category"})
    own = xgboost().fit(table, won)
    with pytest.raises(ModelError, match="order of training"):
        load(own, tmp_path)
    listed = {"encoding": "category", "categories": list(table.country.cat.categories)}
    model = load(own, tmp_path, features={"country": listed})
    assert model.margins(leads) == pytest.approx(own.predict(table, output_margin=True), abs=1e-6)


def test_many_rows_are_explained_without_xgboost_and_agree_with_shap(tmp_path, monkeypatch):
    monkeypatch.setattr(boosters, "_MUCH_WORK", 10_000)
    leads, won = make_leads(1_000, seed=1)
    leads.loc[::7, "logins"] = np.nan
    table = pd.get_dummies(leads)
    own = xgboost().fit(table, won)
    expected = shap.TreeExplainer(own).shap_values(table)
    monkeypatch.delattr(boosters.XGBoost, "_by_itself")
    ours = load(own, tmp_path).contributions(leads)
    assert ours[["visits", "logins"]].to_numpy() == pytest.approx(expected[:, :2], abs=1e-5)
    assert ours.country.to_numpy() == pytest.approx(expected[:, 2:].sum(axis=1), abs=1e-5)


def test_equal_leads_are_explained_once(tmp_path, monkeypatch):
    model = load(xgboost().fit(DUMMIES, WON), tmp_path)
    few = LEADS.head(5).assign(logins=np.nan)
    expected, sizes, explain = model.contributions(few), [], model.predictor.shap
    monkeypatch.setattr(model.predictor, "shap", lambda m: sizes.append(len(m)) or explain(m))
    repeated = few.sample(200, replace=True, random_state=0)
    pd.testing.assert_frame_equal(model.contributions(repeated), expected.loc[repeated.index])
    assert sizes == [5]


def test_a_regressor_is_refused(tmp_path):
    with pytest.raises(ModelError, match="reg:squarederror"):
        load(XGBRegressor(n_estimators=2).fit(DUMMIES, WON), tmp_path)


def test_dart_gives_its_own_margins(tmp_path):
    own = xgboost(booster="dart", rate_drop=0.3).fit(DUMMIES, WON)
    explained = load(own, tmp_path).contributions(LEADS).sum(axis=1)
    assert np.ptp(own.predict(DUMMIES, output_margin=True) - explained) < 1e-4


def test_lightgbm_with_linear_leaves_is_explained_by_the_general_method(tmp_path):
    own = lightgbm(linear_tree=True).fit(DUMMIES, WON)
    model, few = load(own, tmp_path), LEADS.head(8)
    assert expit(model.margins(LEADS)) == pytest.approx(own.predict_proba(DUMMIES)[:, 1])
    assert np.ptp(model.margins(few) - model.contributions(few).sum(axis=1)) < 1e-6
