"""Leads, and models fitted on them the way users fit their own."""

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from calfair.config.model import ModelSettings
from calfair.models.loading import load_model

EFFECTS = {"Germany": 1.0, "Serbia": -1.0, "United Kingdom": 0.4, "Italy": -0.3}


def make_leads(n=600, seed=0, effects=EFFECTS):
    rng = np.random.default_rng(seed)
    leads = pd.DataFrame(
        {
            "visits": rng.exponential(3, n),
            "country": rng.choice(list(effects), n),
            "logins": rng.poisson(2, n).astype(float),
        }
    )
    margin = 0.4 * leads.visits + 0.3 * leads.logins + leads.country.map(effects) - 2.5
    return leads, (rng.random(n) < expit(margin)).astype(int).to_numpy()


LEADS, WON = make_leads()
DUMMIES = pd.get_dummies(LEADS)
NATIVE = LEADS.astype({"country": "category"})


def pipeline(*steps, encoder=None, **options):
    encode = make_column_transformer(
        (encoder or OneHotEncoder(handle_unknown="ignore"), ["country"]),
        (StandardScaler(), ["visits"]),
        remainder="passthrough",
        **options,
    )
    return make_pipeline(encode, *steps).fit(LEADS, WON)


def load(estimator, folder, **settings):
    """Save in the library's own format and load as a monitor by country would."""
    if hasattr(estimator, "booster_"):
        estimator.booster_.save_model(path := folder / "own.txt")
    elif hasattr(estimator, "get_cat_feature_indices"):
        estimator.save_model(path := folder / "own.cbm")
    elif hasattr(estimator, "save_model"):
        estimator.save_model(path := folder / "own.json")
    else:
        skops.io.dump(estimator, path := folder / "own.skops")
    return load_model(ModelSettings(path=str(path), **settings), attributes=["country"])


def load_pickled(estimator, folder, **settings):
    joblib.dump(estimator, path := folder / "own.joblib")
    settings = ModelSettings(path=str(path), allow_pickle=True, **settings)
    return load_model(settings, attributes=["country"])


def assert_scores_alike(model, leads, expected, folder):
    """The model, and a saved copy of it, give these probabilities and can be explained."""
    model.with_background(leads).save(folder / "copy")
    copy = load_model(ModelSettings(path=str(folder / "copy"), allow_pickle=True))
    assert (copy.version, copy.cut) == (model.version, model.cut)
    for each in (model, copy):
        assert expit(each.margins(leads)) == pytest.approx(expected, abs=1e-6)
    assert np.isfinite(copy.contributions(leads.head(4))).all(axis=None)


def xgboost(**options):
    return XGBClassifier(**{"n_estimators": 15, "enable_categorical": True, "n_jobs": 1} | options)


def lightgbm(**options):
    return LGBMClassifier(**{"n_estimators": 15, "verbose": -1, "n_jobs": 1} | options)


def catboost(**options):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return CatBoostClassifier(**{"iterations": 15, "depth": 4} | quiet | options)


def from_country(country, n=40):
    return LEADS.head(n).assign(country=country)
