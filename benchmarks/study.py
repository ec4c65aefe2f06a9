"""The study: at the paper's size beside GridSearchCV, and on the bank data beside the release.

python -m benchmarks.study [JOB ...]    Jobs: paper, bank. Default: both.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import fbeta_score
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import CALFAIR, DATA, run, run_jobs, show_ratio
from benchmarks.released import COMMIT, released_calfair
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
    command = [CALFAIR, "study", file, *options, "--threshold=0.5", "--json", "--out", file.parent]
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


def timed(job: Callable[[Any], Any], argument: object) -> tuple[float, float, Any]:
    """Wall-clock and CPU seconds, those of child processes included, and the result."""
    start, before = time.perf_counter(), sum(os.times()[:4])
    result = job(argument)
    return time.perf_counter() - start, sum(os.times()[:4]) - before, result


def paper(folder: Path) -> None:
    leads = generate(n=2853, start="2023-01-01", end="2024-01-01", exported="2025-01-01", seed=0)
    file = folder / "leads.csv"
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


def bank(folder: Path) -> None:
    """Whole processes. Every figure about the winning forest must be the release's."""
    words = ["study", DATA / "bank-marketing.csv.gz", "--group=marital", "--outcome=y", "--json"]
    wall, _, ours = timed(run, [CALFAIR, *words, "--out", folder / "now"])
    print(f"calfair took {wall:.0f} s; the release takes minutes", flush=True)
    old_wall, _, theirs = timed(run, [*released_calfair(), *words, "--out", folder / "then"])
    show_ratio("whole study, bank marketing", wall, COMMIT, old_wall, target=3)
    print(f"  {agreeing(json.loads(ours), json.loads(theirs)):,} figures agree to within 1e-9")


def agreeing(ours: dict, theirs: dict) -> int:
    """How many of the release's figures were checked. Exits if any differs."""
    new, old = (
        dict(figures({part: study[part] for part in ("calibrators", "robustness")}))
        for study in (ours, theirs)
    )
    if wrong := [name for name in old if not abs(new.get(name, np.nan) - old[name]) <= 1e-9]:
        sys.exit(f"{len(wrong):,} figures differ from the release's, such as {wrong[:5]}.")
    return len(old)


def figures(value: Any, path: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from figures(each, f"{path}/{key}")
    elif isinstance(value, int | float):
        yield path, value


if __name__ == "__main__":
    run_jobs(paper, bank)
