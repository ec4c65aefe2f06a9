"""Leads, and models fitted on them the way users fit their own."""

import numpy as np
import pandas as pd
import skops.io
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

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
    elif hasattr(estimator, "save_model"):
        estimator.save_model(path := folder / "own.json")
    else:
        skops.io.dump(estimator, path := folder / "own.skops")
    return load_model(ModelSettings(path=str(path), **settings), attributes=["country"])


def from_country(country, n=40):
    return LEADS.head(n).assign(country=country)
