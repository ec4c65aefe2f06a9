import numpy as np
import pytest
import shap
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
)
from xgboost import XGBClassifier

from calfair.errors import ModelError
from calfair.scoring.delta_p import delta_p
from tests.models.fitted import DUMMIES, LEADS, NATIVE, WON, from_country, load, pipeline

COUNTRY = slice(0, 4)


@pytest.mark.filterwarnings("ignore:LightGBM binary", "ignore:X does not have valid feature")
@pytest.mark.parametrize(
    "last",
    [
        GradientBoostingClassifier(n_estimators=10),
        HistGradientBoostingClassifier(max_iter=10),
        XGBClassifier(n_estimators=10),
        LGBMClassifier(n_estimators=10, verbose=-1),
    ],
    ids=lambda last: type(last).__name__,
)
def test_boosted_trees_in_a_pipeline_equal_shap(last, tmp_path):
    own = pipeline(last)
    expected = shap.TreeExplainer(own[-1]).shap_values(own[0].transform(LEADS))
    model = load(own, tmp_path)
    ours = model.contributions(LEADS)
    assert expit(model.margins(LEADS)) == pytest.approx(own.predict_proba(LEADS)[:, 1], abs=1e-6)
    assert ours.country.to_numpy() == pytest.approx(expected[:, COUNTRY].sum(axis=1), abs=1e-5)
    assert ours[["visits", "logins"]].to_numpy() == pytest.approx(expected[:, 4:], abs=1e-5)


def test_xgboost_fitted_on_sparse_rows_is_given_sparse_rows(tmp_path):
    own = pipeline(XGBClassifier(n_estimators=10), sparse_threshold=1.0)
    model = load(own, tmp_path)
    assert expit(model.margins(LEADS)) == pytest.approx(own.predict_proba(LEADS)[:, 1], abs=1e-6)
    assert np.ptp(model.margins(LEADS) - model.contributions(LEADS).sum(axis=1)) < 1e-4


def test_a_forests_delta_p_is_its_shap_value(tmp_path):
    own = pipeline(RandomForestClassifier(10, max_depth=4, random_state=0))
    phi = shap.TreeExplainer(own[-1]).shap_values(own[0].transform(LEADS))[:, COUNTRY, 1].sum(1)
    probability = own.predict_proba(LEADS)[:, 1]
    model = load(own, tmp_path)
    ours = delta_p(model.margins(LEADS), model.contributions(LEADS).country.to_numpy(), expit)
    assert ours == pytest.approx(probability - np.clip(probability - phi, 0, 1), abs=1e-5)


def test_a_linear_model_equals_shap_against_the_given_background(tmp_path):
    own = pipeline(LogisticRegression())
    LEADS.head(80).to_csv(tmp_path / "typical.csv", index=False)
    explainer = shap.LinearExplainer(own[-1], own[0].transform(LEADS.head(80)))
    expected = explainer.shap_values(own[0].transform(LEADS))
    ours = load(own, tmp_path, background=str(tmp_path / "typical.csv")).contributions(LEADS)
    assert ours.country.to_numpy() == pytest.approx(expected[:, COUNTRY].sum(axis=1), abs=1e-9)


def test_any_other_model_gets_shapley_values_of_whole_features(tmp_path):
    own = pipeline(PolynomialFeatures(2), LogisticRegression(max_iter=500))
    typical, lead = LEADS.head(20), LEADS.iloc[30]
    typical.to_csv(tmp_path / "typical.csv", index=False)

    def worth(*known):
        return own.decision_function(typical.assign(**lead[list(known)])).mean()

    coalitions = {(): 2, ("visits",): 1, ("logins",): 1, ("visits", "logins"): 2}
    expected = sum(w / 6 * (worth("country", *c) - worth(*c)) for c, w in coalitions.items())
    model = load(own, tmp_path, background=str(tmp_path / "typical.csv"))
    assert model.contributions(LEADS[30:31]).country.item() == pytest.approx(expected, abs=1e-5)


def test_many_features_are_explained_by_seeded_permutations(tmp_path):
    noise = np.random.default_rng(0).normal(size=(len(LEADS), 7))
    leads = LEADS.assign(**{f"n{at}": column for at, column in enumerate(noise.T)})
    table = leads.drop(columns="country").join(DUMMIES.filter(like="country"))
    model = load(GaussianNB().fit(table, WON), tmp_path).with_background(leads)
    values = model.contributions(leads.head(6))
    assert np.ptp(model.margins(leads.head(6)) - values.sum(axis=1)) < 1e-6
    assert values.country.abs().mean() > values.n0.abs().mean()
    assert values.equals(model.contributions(leads.head(6)))


def imputing():
    numbers = make_column_selector(dtype_include="number")
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    encode = make_column_transformer((SimpleImputer(add_indicator=True), numbers), (text, [1]))
    return make_pipeline(encode, SelectKBest(k=5), LogisticRegression())


@pytest.mark.parametrize(
    "fit",
    [
        lambda: HistGradientBoostingClassifier(max_iter=5).fit(NATIVE, WON),
        lambda: imputing().fit(LEADS, WON),
        lambda: (
            GridSearchCV(imputing(), {"selectkbest__k": [4]}, cv=2).fit(LEADS, WON).best_estimator_
        ),
        lambda: make_pipeline(XGBClassifier(n_estimators=5, enable_categorical=True)).fit(
            NATIVE, WON
        ),
        lambda: (
            make_pipeline(
                make_column_transformer((SimpleImputer(), ["logins"]), remainder="passthrough"),
                LGBMClassifier(n_estimators=5, verbose=-1),
            )
            .set_output(transform="pandas")
            .fit(NATIVE, WON)
        ),
    ],
    ids=["native", "nested", "searched", "lone booster", "passed through"],
)
def test_features_are_inferred_and_scores_are_the_models_own(fit, tmp_path):
    own = fit()
    model = load(own, tmp_path)
    encodings = {name: feature.encoding for name, feature in model.features.items()}
    assert encodings == {"visits": "number", "country": "category", "logins": "number"}
    assert model.margins(LEADS) == pytest.approx(logit(own.predict_proba(NATIVE)[:, 1]), abs=1e-5)
    few = LEADS.head(8)
    assert np.ptp(model.margins(few) - model.contributions(few).sum(axis=1)) < 1e-5


@pytest.mark.filterwarnings("ignore:Found unknown")
@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(),
        OneHotEncoder(drop="first", handle_unknown="ignore"),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    ],
    ids=["raises", "drops one", "ordinal"],
)
def test_an_unseen_country_that_the_encoder_cannot_tell_apart_is_averaged(encoder, tmp_path):
    own = pipeline(LogisticRegression(), encoder=encoder)
    known = [own.decision_function(from_country(country)) for country in LEADS.country.unique()]
    model = load(own, tmp_path)
    assert model.margins(from_country("Brazil")) == pytest.approx(np.mean(known, axis=0))
    assert model.unseen(from_country("Brazil")) == {"country": 40}


def test_an_encoder_that_provides_for_unseen_values_is_left_to_it(tmp_path):
    own = pipeline(LogisticRegression())
    new = from_country("Brazil")
    assert load(own, tmp_path).margins(new) == pytest.approx(own.decision_function(new))


def test_a_blank_goes_to_the_pipelines_own_imputer(tmp_path):
    own = imputing().fit(LEADS, WON)
    model = load(own, tmp_path)
    blank = from_country(np.nan).astype({"country": object}).assign(logins=np.nan)
    assert model.needs_values == []
    assert model.margins(blank) == pytest.approx(own.decision_function(blank))


def test_a_model_that_cannot_take_blanks_says_so(tmp_path):
    model = load(pipeline(LogisticRegression()), tmp_path)
    assert model.needs_values == ["visits", "logins"]
    with pytest.raises(ModelError, match=r"Cannot score.*NaN"):
        model.margins(LEADS.assign(visits=np.nan))


def test_a_model_without_probabilities_is_refused(tmp_path):
    with pytest.raises(ModelError, match="not a classifier"):
        load(LinearRegression().fit(DUMMIES, WON), tmp_path)


def test_columns_that_a_pipeline_drops_are_not_read(tmp_path):
    table = LEADS.assign(name="someone", won=WON)
    encode = make_column_transformer((OneHotEncoder(), ["country"]), ("passthrough", ["logins"]))
    own = make_pipeline(encode, LogisticRegression()).fit(table, WON)
    model = load(own, tmp_path)
    assert list(model.contributions(LEADS)) == ["country", "logins"]
    assert model.margins(LEADS) == pytest.approx(own.decision_function(table))


def test_steps_that_keep_features_apart_stay_exact(tmp_path):
    encode = make_column_transformer(
        (KBinsDiscretizer(3), ["visits"]),
        (FunctionTransformer(np.log1p), ["visits", "logins"]),
        (OneHotEncoder(), ["country"]),
    )
    own = make_pipeline(encode, LogisticRegression()).fit(LEADS, WON)
    logins = own[-1].coef_[0, -5] * np.log1p(LEADS.logins)
    ours = load(own, tmp_path).contributions(LEADS).logins
    assert ours.to_numpy() == pytest.approx(logins - logins.mean())
