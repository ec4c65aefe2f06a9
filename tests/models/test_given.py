"""A fitted object or a file, with a sample of leads in place of declared features."""

import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier

from calfair.errors import ModelError
from calfair.models.loading import from_fitted
from tests.models.fitted import DUMMIES, LEADS, WON, make_leads, pipeline

ACCENTED, ACCENTED_WON = make_leads(effects={"Österreich": 1.0, "Türkiye": -1.0, "Italy": 0.0})


def test_a_fitted_pipeline_is_scored_and_explained_without_a_file(tmp_path):
    own = pipeline(FunctionTransformer(lambda x: x / 2), LogisticRegression())
    model = from_fitted(own)
    assert expit(model.margins(LEADS)) == pytest.approx(own.predict_proba(LEADS)[:, 1])
    assert model.contributions(LEADS[:20]).country.abs().mean() > 0.1
    with pytest.raises(ModelError, match="no file"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize("hint", [{"features": {"country": "category"}}, {"sample": LEADS}])
def test_one_hot_inputs_are_filled_from_a_declared_or_sampled_column(hint):
    own = XGBClassifier(n_estimators=5).fit(DUMMIES, WON)
    scored = expit(from_fitted(own, **hint).margins(LEADS))
    assert scored == pytest.approx(own.predict_proba(DUMMIES)[:, 1], abs=1e-6)


def test_a_derived_number_is_not_taken_for_a_category_of_the_sample():
    own = XGBClassifier(n_estimators=2).fit(pd.DataFrame({"visits_log": LEADS.visits}), WON)
    assert list(from_fitted(own, sample=LEADS).features) == ["visits_log"]


def test_names_that_xgboost_cut_short_are_checked_against_what_it_kept():
    table = ACCENTED.astype({"country": "category"})
    own = XGBClassifier(n_estimators=5, enable_categorical=True).fit(table, ACCENTED_WON)
    scored = expit(from_fitted(own, sample=ACCENTED).margins(ACCENTED))
    assert scored == pytest.approx(own.predict_proba(table)[:, 1], abs=1e-6)
    with pytest.raises(ModelError, match="--features"):
        from_fitted(own, sample=ACCENTED[ACCENTED.country != "Italy"])
    shuffled = {"encoding": "category", "categories": ["Türkiye", "Italy", "Österreich"]}
    with pytest.raises(ModelError, match="not in that order"):
        from_fitted(own, {"country": shuffled})


def test_a_wrong_declaration_names_its_feature():
    with pytest.raises(ModelError, match=r"features\.country\.encoding"):
        from_fitted(pipeline(LogisticRegression()), {"country": "text"})
