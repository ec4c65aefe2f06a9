import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB
from xgboost import XGBClassifier

from calfair.errors import ModelError
from calfair.models.boosters import XGBoost
from calfair.models.loading import from_fitted
from tests.models.fitted import DUMMIES, WON


def test_sampled_values_do_not_depend_on_the_order_or_the_repeats_of_leads():
    rng = np.random.default_rng(0)
    leads = pd.DataFrame(rng.normal(size=(60, 9))).add_prefix("x")
    own = GaussianNB().fit(leads, leads.sum(axis=1) > 0)
    # So sure that its log-odds are clipped: features then interact, and the permutations matter.
    own.var_ /= 50
    model = from_fitted(own).with_background(leads)
    rows = [3, 0, 3, 2, 1]
    expected = model.contributions(leads[:4]).iloc[rows]
    pd.testing.assert_frame_equal(model.contributions(leads.iloc[rows]), expected)


def test_a_value_that_is_not_a_number_is_refused(monkeypatch):
    model = from_fitted(XGBClassifier(n_estimators=2).fit(DUMMIES, WON))
    monkeypatch.setattr(XGBoost, "shap", lambda _, matrix: np.full(matrix.shape, np.nan))
    with pytest.raises(ModelError, match="do not add up"):
        model.contributions(DUMMIES)
