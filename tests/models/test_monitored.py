"""A user's own model, through a whole run."""

import json
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import shap
import skops.io
from scipy.sparse import csr_matrix
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from xgboost import XGBClassifier

from calfair.errors import ModelError
from calfair.models.boosters import XGBoost
from tests.models.fitted import DUMMIES, LEADS, NATIVE, WON, catboost, pipeline, xgboost
from tests.models.monitored import NEW, NEW_WON, shop_with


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
    monkeypatch.setattr(XGBoost, "shap", lambda _, matrix: np.ones(matrix.shape))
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
    assert any("For 7 of the leads read, country" in note for note in result.notes)
    assert influence["Serbia"] < 1 < influence["Germany"]


SCORE_WITH_STORED_COPIES = """
import json, sys
from pathlib import Path
import pandas as pd
from calfair.config import load_monitor
from calfair.connections import from_environment
from calfair.store.store import Store

margins = {}
for folder in map(Path, sys.argv[1:]):
    with Store.open(load_monitor(folder / "monitor.yml"), from_environment) as store:
        model = store.models.load(*store.models.versions())
        margins[folder.name] = model.margins(pd.read_csv(folder / "leads.csv")).tolist()
print(json.dumps(margins))
"""


def test_runs_and_stored_copies_in_a_new_process_give_each_models_own_scores(tmp_path):
    def sparse(leads):
        return csr_matrix(pd.get_dummies(leads).to_numpy(float))

    trees = CalibratedClassifierCV(xgboost(), method="isotonic", cv=2)
    cut = FixedThresholdClassifier(trees, threshold=0.3).fit(NATIVE, WON)
    native = NEW.astype({"country": "category"})
    rows = xgboost().fit(sparse(LEADS), WON)
    rows.get_booster().feature_names = list(DUMMIES)
    cases = {
        "sparse.json": (rows, sparse(NEW)),
        "catboost.cbm": (catboost(cat_features=["country"]).fit(LEADS, WON), NEW),
        "calibrated.joblib": (cut, native),
    }
    stored = {}
    for file, (own, _) in cases.items():
        shop = shop_with(tmp_path / file, file)
        shop.configure(model={"allow_pickle": True})
        if own is cut:
            shop.configure(decision={"threshold": None})
            joblib.dump(own, shop.folder / file)
        else:
            own.save_model(shop.folder / file)
        assert shop.run(3).delta_p["country"].false_positives.n > 0
        stored[file] = shop.leads().sort_values("time")
        (shop.folder / file).unlink()

    folders = [tmp_path / file for file in cases]
    output = subprocess.check_output([sys.executable, "-c", SCORE_WITH_STORED_COPIES, *folders])

    for file, (own, table) in cases.items():
        expected = pytest.approx(own.predict_proba(table)[:, 1], abs=1e-6)
        assert stored[file]["raw"].to_numpy() == expected
        assert expit(json.loads(output)[file]) == expected
    assert list(stored["calibrated.joblib"]["selected"]) == list(cut.predict(native))


def test_a_run_asks_about_a_marker_and_goes_on_once_it_is_set(tmp_path):
    own = xgboost(missing=-999).fit(DUMMIES.replace({"logins": {4: -999}}), WON)
    own.save_model(tmp_path / "own.json")
    leads = NEW.replace({"logins": {4: -999}})
    shop = shop_with(tmp_path, "own.json", leads)
    with pytest.raises(ModelError, match=r"model\.missing: -999"):
        shop.run(1)
    shop.configure(model={"missing": -999})
    shop.run(1)
    expected = own.predict_proba(pd.get_dummies(leads))[:, 1]
    assert shop.leads().sort_values("time")["raw"].to_numpy() == pytest.approx(expected, abs=1e-6)
