import numpy as np
import pytest
import shap
from catboost import CatBoostRegressor
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from calfair.config.model import ModelSettings
from calfair.errors import ModelError
from calfair.models.loading import load_model
from tests.models.fitted import (
    DUMMIES,
    LEADS,
    WON,
    assert_scores_alike,
    catboost,
    from_country,
    load,
    load_pickled,
    pipeline,
)

NEW = LEADS.assign(country=LEADS.country.mask(LEADS.index % 9 == 0, "Brazil"))


def native(**options):
    return catboost(cat_features=("country",), **options)


def after(*parts, position):
    steps = make_column_transformer(*parts, remainder="passthrough")
    return make_pipeline(steps, catboost(cat_features=[position]))


FITS = {
    "native": lambda: native().fit(LEADS, WON),
    "stopped early": lambda: native(iterations=60, learning_rate=0.9, early_stopping_rounds=3).fit(
        LEADS[:400], WON[:400], eval_set=(LEADS[400:], WON[400:])
    ),
    "cross entropy": lambda: native(loss_function="CrossEntropy").fit(LEADS, 0.9 * WON),
    "named classes": lambda: native().fit(LEADS, np.where(WON, "won", "lost")),
    "encoded": lambda: pipeline(catboost()),
    "sparse": lambda: pipeline(catboost(), sparse_threshold=1.0),
    "passed through": lambda: after((StandardScaler(), ["logins"]), position=2).fit(LEADS, WON),
    "calibrated": lambda: CalibratedClassifierCV(native(), cv=2).fit(LEADS, WON),
    "frozen": lambda: CalibratedClassifierCV(FrozenEstimator(native().fit(LEADS, WON))).fit(
        LEADS, WON
    ),
    "voting": lambda: VotingClassifier(
        [("a", native()), ("b", native(depth=2))], voting="soft"
    ).fit(LEADS, WON),
}


@pytest.mark.parametrize("kind", FITS)
def test_it_scores_as_at_home_even_for_a_new_country(kind, tmp_path):
    own = FITS[kind]()
    for model in (load(own, tmp_path), load_pickled(own, tmp_path)):
        assert_scores_alike(model, NEW, own.predict_proba(NEW)[:, 1], tmp_path)
        assert model.lacks_background == (kind == "voting")


def test_its_shap_values_equal_shaps(tmp_path):
    own = native().fit(LEADS, WON)
    expected = shap.TreeExplainer(own).shap_values(LEADS)
    assert np.abs(expected[:, 1]).mean() > 0.1
    assert load(own, tmp_path).contributions(LEADS).to_numpy() == pytest.approx(expected)


def test_a_saved_background_keeps_its_categories(tmp_path):
    model = load(FITS["voting"](), tmp_path).with_background(LEADS)
    model.save(tmp_path / "copy")
    copy = load_model(ModelSettings(path=str(tmp_path / "copy")))
    few = from_country("Serbia", 3)
    assert copy.contributions(few).equals(model.contributions(few))


def test_its_json_file_is_told_from_xgboosts(tmp_path):
    own = catboost().fit(DUMMIES, WON)
    own.save_model(tmp_path / "m.json", format="json")
    model = load_model(ModelSettings(path=str(tmp_path / "m.json")), attributes=["country"])
    assert_scores_alike(model, LEADS, own.predict_proba(DUMMIES)[:, 1], tmp_path)


def test_a_model_fitted_on_an_array_takes_the_declared_order(tmp_path):
    own = catboost(cat_features=[1]).fit(LEADS.to_numpy(object), WON)
    features = {"visits": "number", "country": "category", "logins": "number"}
    model = load(own, tmp_path, features=features)
    assert_scores_alike(model, NEW, own.predict_proba(NEW.to_numpy(object))[:, 1], tmp_path)
    with pytest.raises(ModelError, match="takes `country` as a category"):
        load(own, tmp_path, features=features | {"country": "number"})


@pytest.mark.parametrize(
    ("fitted_on", "cells"),
    [
        (["DE", "RS", "GB", "IT"], ["Germany", "SRB", "united kingdom", "IT"]),
        ([10, 20, 30, 40], ["10", "20.0", "30", "40.0"]),
        ([True, False, True, False], ["True", "no", "yes", "FALSE"]),
        (["a", "nan", "b", "c"], ["a", None, "b", "c"]),
    ],
    ids=["countries", "integers", "booleans", "blank"],
)
def test_cells_are_spelled_as_the_model_learned_them(fitted_on, cells, tmp_path):
    def spelled(values):
        countries = ["Germany", "Serbia", "United Kingdom", "Italy"]
        return LEADS.assign(country=LEADS.country.map(dict(zip(countries, values, strict=True))))

    own = native().fit(spelled(fitted_on), WON)
    expected = own.predict_proba(spelled(fitted_on))[:, 1]
    assert expit(load(own, tmp_path).margins(spelled(cells))) == pytest.approx(expected)


def test_a_blank_goes_to_the_pipelines_imputer(tmp_path):
    own = after((SimpleImputer(strategy="most_frequent"), ["country"]), position=0).fit(LEADS, WON)
    blank = from_country(np.nan).astype({"country": object})
    assert_scores_alike(load(own, tmp_path), blank, own.predict_proba(blank)[:, 1], tmp_path)


def test_declared_categories_make_a_new_country_count_as_unseen(tmp_path):
    own = native().fit(LEADS, WON)
    listed = {"encoding": "category", "categories": list(LEADS.country.unique())}
    model = load(own, tmp_path, features={"country": listed})
    assert_scores_alike(model, NEW, own.predict_proba(NEW)[:, 1], tmp_path)
    assert model.unseen(NEW) == {"country": 67}


def test_its_probability_threshold_is_the_cut(tmp_path):
    own = native().fit(LEADS, WON)
    assert load(own, tmp_path).cut is None
    own.set_probability_threshold(0.3)
    assert load(own, tmp_path).cut == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("own", "labels", "reason"),
    [
        (CatBoostRegressor(**catboost().get_params()), WON, "objective is RMSE"),
        (catboost(), WON + (LEADS.logins > 2), "classes are 0, 1, 2"),
        (catboost(class_names=[1, 0]), WON, "classes are 1, 0"),
    ],
)
def test_a_model_that_does_not_give_the_chance_of_a_win_is_refused(own, labels, reason, tmp_path):
    own.fit(DUMMIES, labels)
    for loaded in (load, load_pickled):
        with pytest.raises(ModelError, match=reason):
            loaded(own, tmp_path)


def test_categories_that_were_fitted_with_padding_are_found_without_it(tmp_path):
    padded = LEADS.assign(country=" " + LEADS.country)
    own = native().fit(padded, WON)
    assert_scores_alike(load(own, tmp_path), LEADS, own.predict_proba(padded)[:, 1], tmp_path)
