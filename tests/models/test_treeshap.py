import numpy as np
import pytest
import shap
from scipy.sparse import csr_matrix
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import DMatrix, XGBClassifier

from calfair.models import boosters
from calfair.models.trees import Trees
from calfair.models.treeshap import tree_shap


def rows(seed, size, columns):
    """Tenths, which float32 rounds onto the splits, with zeros and blanks."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, columns)).round(1) * (rng.random((size, columns)) < 0.8)
    won = X[:, 0] * X[:, -1] + rng.normal(size=size) > 0.5
    return np.where(rng.random(X.shape) < 0.1, np.nan, X), won


@pytest.mark.parametrize("columns", [1, 2, 5, 12])
@pytest.mark.parametrize(
    "forest",
    [
        DecisionTreeClassifier(max_depth=1),
        DecisionTreeClassifier(min_impurity_decrease=1),
        RandomForestClassifier(3, max_depth=4, class_weight="balanced"),
        RandomForestClassifier(3),
        ExtraTreesClassifier(3, max_depth=7),
    ],
    ids=str,
)
def test_forests_are_explained_as_shap_does(forest, columns):
    X, won = rows(columns, 300, columns)
    forest.set_params(random_state=columns).fit(X[:250], won[:250])
    expected = shap.TreeExplainer(forest).shap_values(X[230:], check_additivity=False)[..., 1]
    assert tree_shap(Trees.of_forest(forest), X[230:]) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize(
    "settings",
    [
        {"n_estimators": 0},
        {"max_depth": 3, "missing": -0.1},
        {"max_depth": 0, "max_leaves": 40, "grow_policy": "lossguide"},
        {"num_parallel_tree": 2, "subsample": 0.7},
        {"tree_method": "exact", "gamma": 2},
    ],
    ids=str,
)
def test_xgboost_is_explained_as_it_does_itself(settings, form, monkeypatch):
    X, won = rows(0, 600, 6)
    own = XGBClassifier(**{"n_estimators": 5} | settings).fit(form(X), won)
    expected = own.get_booster().predict(DMatrix(form(X), missing=own.missing), pred_contribs=True)
    monkeypatch.setattr(boosters, "_MUCH_WORK", 0)
    monkeypatch.delattr(boosters.XGBoost, "_by_itself")
    assert boosters.as_booster(own).shap(form(X)) == pytest.approx(expected[:, :-1], abs=1e-5)


def test_a_row_has_the_same_values_in_any_batch_and_on_any_number_of_threads(monkeypatch):
    X, won = rows(1, 700, 4)
    trees = Trees.of_forest(RandomForestClassifier(2, random_state=0).fit(X, won))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    whole = tree_shap(trees, X)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    for part in (slice(None), slice(5, 6), slice(11, 500)):
        np.testing.assert_array_equal(tree_shap(trees, X[part]), whole[part])
