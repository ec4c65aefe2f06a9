"""The whole study at the paper's size, beside a plain GridSearchCV over the same grid.

python -m benchmarks.study
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import fbeta_score
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import run, show_ratio
from calfair.demo.leads import generate
from calfair.results.study import Study
from calfair.study.grid import paper_grid, quietly
from calfair.study.paper import TEST_SHARE
from calfair.study.search import stratified_folds
from calfair.study.table import read

COLUMNS = {"group": "country", "outcome": "collaboration", "blank_means": "lost"}


def whole_study(file: Path) -> Study:
    """The command, start-up and report included. A plain search cuts at 0.5, so this does too."""
    options = [f"--{name.replace('_', '-')}={value}" for name, value in COLUMNS.items()]
    calfair = Path(sys.executable).with_name("calfair")
    command = [calfair, "study", file, *options, "--threshold=0.5", "--json", "--out", file.parent]
    return Study.model_validate_json(run(command))


def plain_search(file: Path) -> np.ndarray:
    """Each setting's mean F2, in the order of a study's trials."""
    train, _ = read(file, **COLUMNS).split(TEST_SHARE, 0)
    X, folds, scores = train.layout().matrix(train.leads), stratified_folds(train.labels, 0), []
    for family in paper_grid(X.shape[1], 0):
        grid = {f"model__{name}": values for name, values in family.grid.items()}
        search = GridSearchCV(family.estimator, grid, scoring=f2_at_half, cv=folds, refit=False)
        with quietly():
            scores += search.fit(X, train.labels).cv_results_["mean_test_score"].tolist()
    return np.array(scores)


def f2_at_half(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    return fbeta_score(y, model.predict_proba(X)[:, 1] >= 0.5, beta=2)


def timed(job: Callable[[Path], Any], file: Path) -> tuple[float, float, Any]:
    """Wall-clock and CPU seconds, those of child processes included, and the result."""
    start, before = time.perf_counter(), sum(os.times()[:4])
    result = job(file)
    return time.perf_counter() - start, sum(os.times()[:4]) - before, result


def main() -> None:
    leads = generate(n=2853, start="2023-01-01", end="2024-01-01", exported="2025-01-01", seed=0)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "leads.csv"
        leads.drop(columns="true_probability").to_csv(file, index=False)
        wall, cpu, study = timed(whole_study, file)
        plain_wall, plain_cpu, plain = timed(plain_search, file)
    show_ratio("whole study, wall clock (limit 60 s)", wall, "GridSearch", plain_wall, target=2)
    show_ratio("whole study, CPU time", cpu, "GridSearch", plain_cpu)
    ours = np.array([trial.cv_f2 for trial in study.trials])
    print(f"Equal mean F2: {np.isclose(ours, plain).sum()} of {len(plain)} settings")
    for name, scores in (("calfair", ours), ("GridSearchCV", plain)):
        pick = study.trials[scores.argmax()]
        print(f"{name} picks {pick.family} {pick.setting}, F2 {scores.max():.4f}")


if __name__ == "__main__":
    main()
