from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import fbeta_score
from sklearn.model_selection import GridSearchCV

from calfair.study.grid import expanded_columns, paper_grid
from calfair.study.search import search, stratified_folds
from calfair.study.table import read
from tests.remedies.applicants import applicants, arrays
from tests.study.commands import selected_by

X, Y, _ = (part.to_numpy() for part in arrays(applicants(400, 0, level=-1.5)))
X = np.where(np.random.default_rng(0).random(X.shape) < 0.03, np.nan, X)


def few_trees(family):
    trees = {"n_estimators": [2, 5]} if "n_estimators" in family.grid else {}
    return replace(family, grid=family.grid | trees)


FAMILIES = {family.name: few_trees(family) for family in paper_grid(3, seed=0)}


def test_the_grid_is_the_papers_table_2():
    sizes = [len(family.settings) for family in paper_grid(13, seed=0)]
    assert sizes == [4, 4, 4, 4, 4 * 4 * 3, 6 * 4]


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_shared_work_predicts_what_separate_fits_predict(family):
    separate = np.array([family.predict(s, X[:300], Y[:300], X[300:]) for s in family.settings])
    assert family.predict_all(X[:300], Y[:300], X[300:]) == pytest.approx(separate, abs=1e-12)
    assert len(np.unique(separate, axis=0)) >= len(separate) / 2


@pytest.mark.parametrize("family", [*map(few_trees, paper_grid(15, seed=0))], ids=FAMILIES)
def test_any_winner_loads_again_without_pickle(family, tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 10)))
    table = read(applicants(400, 0).join(noise), group="group", outcome="won")
    layout = table.layout()
    matrix = layout.matrix(table.leads)
    fitted = family.fit(family.settings[0], matrix, table.labels)
    table.finished(table.model(fitted, layout), cut=0.41).save(tmp_path)
    expected = fitted.predict_proba(matrix)[:, 1] >= 0.41
    assert (selected_by(tmp_path, table.leads) == expected).all()


def test_the_search_picks_what_grid_search_picks():
    family, folds = FAMILIES["xgboost"], stratified_folds(Y, 0)
    grid = {f"model__{name}": values for name, values in family.grid.items()}

    def f2(model, X, y):
        return fbeta_score(y, model.predict(X), beta=2)

    plain = GridSearchCV(family.estimator, grid, scoring=f2, cv=folds).fit(X, Y)
    (ours,) = search([family], X, Y, folds, threshold=0.5)
    assert ours.means == pytest.approx(plain.cv_results_["mean_test_score"])
    assert ours.best == plain.best_index_


def test_with_rare_positives_the_default_cut_finds_some_where_one_half_finds_none():
    X, y, _ = (part.to_numpy() for part in arrays(applicants(3000, 0, level=-5)))
    at_half, own = (
        search([FAMILIES["logistic"]], X, y, stratified_folds(y, 0), t)[0] for t in (0.5, None)
    )
    assert own.cv.value > 0.2 > at_half.cv.value


def test_a_wide_table_expands_only_its_most_telling_columns():
    wide = np.column_stack([np.random.default_rng(0).normal(size=(400, 40)), X])
    fit = paper_grid(43, seed=0)[3].fit({"C": 1}, wide, Y)
    assert fit["choose"].get_support().sum() == expanded_columns(43, 4) == 8
    assert fit["choose"].get_support()[40]
