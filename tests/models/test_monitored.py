"""A user's own model, through a whole run."""

import numpy as np
import pandas as pd
import pytest
import shap
import skops.io
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from calfair.models.boosters import XGBoost
from tests.models.fitted import DUMMIES, WON, make_leads, pipeline
from tests.monitor.shop import START, Shop

NEW, NEW_WON = make_leads(400, seed=5)


def shop_with(folder, file, leads=NEW):
    created = START + pd.to_timedelta(np.arange(1, len(leads) + 1), unit="min")
    export = leads.assign(id=range(len(leads)), created=created, won=NEW_WON)
    return Shop(folder, export, columns={"score": None, "outcome_time": None}, model={"path": file})


@pytest.fixture
def trees(tmp_path):
    own = XGBClassifier(n_estimators=10).fit(DUMMIES, WON)
    own.save_model(tmp_path / "own.ubj")
    return own


def test_the_reported_delta_p_equals_a_direct_computation_with_shap(trees, tmp_path):
    table = pd.get_dummies(NEW)
    margin = trees.predict(table, output_margin=True)
    phi = shap.TreeExplainer(trees).shap_values(table)[:, 2:].sum(axis=1)
    change = (expit(margin) - expit(margin - phi))[(margin >= 0) & (NEW_WON == 0)]
    reported = shop_with(tmp_path, "own.ubj").run(3).delta_p["country"].false_positives
    assert reported.n == len(change)
    assert reported.raw.value == pytest.approx(change.mean(), abs=1e-5)


def test_a_run_whose_explaining_fails_completes_and_says_so(trees, tmp_path, monkeypatch):
    monkeypatch.setattr(XGBoost, "shap", lambda _, matrix, __: np.ones(matrix.shape))
    shop = shop_with(tmp_path, "own.ubj")
    assert any("do not add up" in note for note in shop.run(1).notes)
    result = shop.run(3)
    assert all(group.metrics["ppv"].value is not None for group in result.groups)
    assert all(group.metrics["influence"].verdict == "undefined" for group in result.groups)


def test_a_pipeline_meets_a_new_country_and_a_blank_it_cannot_take(tmp_path):
    skops.io.dump(pipeline(LogisticRegression()), tmp_path / "own.skops")
    leads = NEW.copy()
    leads.loc[:6, "country"], leads.loc[20, "visits"] = "Brazil", np.nan
    result = shop_with(tmp_path, "own.skops", leads).run(1)
    influence = {group.group: group.metrics["influence"].value for group in result.groups}
    assert result.rows.set_aside == 1
    assert any("For 7 of the new leads, country" in note for note in result.notes)
    assert influence["Serbia"] < 1 < influence["Germany"]
