"""The paper's study from end to end: search, calibration, ΔP, bootstrap and robustness."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from calfair.calibration.cut import best_cut
from calfair.cores import in_processes
from calfair.errors import ConfigError
from calfair.models.layout import Layout
from calfair.models.model import Model
from calfair.results.study import Calibrated, Finalist, Study, Trial
from calfair.study import calibrators, claims, robustness
from calfair.study.bootstrap import DRAWS
from calfair.study.grid import Setting, expanded_columns, paper_grid
from calfair.study.scored import score
from calfair.study.search import (
    FOLDS,
    Searched,
    check_threshold,
    f2,
    f2_estimate,
    search,
    stratified_folds,
)
from calfair.study.table import StudyProgress, Table
from calfair.words import percent, plural

TEST_SHARE = 0.2
_SEARCH_ROWS, _SEARCH_CASES, _MOST_SEARCH_ROWS = 5_000, 100, 20_000
_EXPLAINED, _EXPLAINED_SLOWLY = 400, 100
"""Errors of each kind. A row of a deep forest or a polynomial costs far more to explain."""
_FEW_CASES = 30


@dataclass(frozen=True, kw_only=True)
class Design:
    """See docs/study.md for each option."""

    reference: str | None = None
    threshold: float | None = None
    max_rows: int = 50_000
    search_rows: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_threshold(self.threshold)


def study(
    table: Table, design: Design, progress: StudyProgress = lambda *_: None
) -> tuple[Study, Model]:
    """The result, and the winning model with its cut."""
    table = table.within(design.max_rows, design.seed)
    train, test = table.split(TEST_SHARE, design.seed)
    layout = train.layout()
    sample = train.sample(design.search_rows or _rows_to_search(train), design.seed)
    searched = _search_all(sample, layout, design, progress)
    winner = max(searched, key=lambda each: each.means.max())
    progress("Refitting", 0, None)
    models = list(_finalists(searched, sample, test, layout, design))
    model, raw = _refit(winner, train, layout, design.seed)
    progress("Calibrating and explaining", 0, None)
    most = _EXPLAINED if winner.family.name in ("logistic", "xgboost") else _EXPLAINED_SLOWLY
    cases = calibrators.calibrate(test, raw, train.labels, design.threshold)
    scored = score(model, test, cases, most)
    compared = calibrators.compare(scored, design.reference, design.seed)
    progress("Disturbing the test rows", 0, None)
    levels = robustness.levels(model, scored["isotonic"], most // 4, design.reference, design.seed)
    notes = [*_size_notes(train, sample, test, layout), *_decision_notes(compared[0], most // 4)]
    everyone_f2 = f2(np.ones(len(sample), bool), sample.labels)
    # The best of many settings is flattered by cross-validation, so the test rows must agree.
    best = models[[each.family for each in models].index(winner.family.name)]
    useful = min(best.cv.low or 0, best.test.low or 0) > everyone_f2
    result = Study(
        data=table.describe(test=test),
        seed=design.seed,
        threshold=design.threshold,
        search_rows=len(sample),
        trials=[trial for each in searched for trial in _trials(each)],
        models=models,
        winner=winner.family.name,
        everyone_f2=everyone_f2,
        beats_everyone=useful,
        draws=DRAWS,
        calibrators=compared,
        robustness=levels,
        claims=claims.check(models, compared, levels, thin=test.rarer < _FEW_CASES, useful=useful),
        notes=[*table.notes, *notes],
    )
    return result, table.finished(model, cases["none"].cut)


def _rows_to_search(train: Table) -> int:
    enough = _SEARCH_CASES * len(train) // train.rarer
    return min(max(_SEARCH_ROWS, enough), _MOST_SEARCH_ROWS)


def _search_all(
    rows: Table, layout: Layout, design: Design, progress: StudyProgress
) -> list[Searched]:
    if rows.rarer < FOLDS:
        raise ConfigError(
            f"The {len(rows):,} rows to search hold {plural(rows.rarer, 'case')} of the rarer "
            f"outcome, too few for {FOLDS} folds. Raise --search-rows."
        )
    X, folds = layout.matrix(rows.leads), stratified_folds(rows.labels, design.seed)
    families = paper_grid(X.shape[1], design.seed)
    return search(families, X, rows.labels, folds, design.threshold, progress)


def _finalists(
    searched: list[Searched], rows: Table, test: Table, layout: Layout, design: Design
) -> Iterator[Finalist]:
    """Each family's best setting, fitted on the rows of the search."""
    X, new = layout.matrix(rows.leads), layout.matrix(test.leads)
    both = np.vstack([X, new])
    jobs = (partial(each.family.predict, each.setting, X, rows.labels, both) for each in searched)
    for each, line in zip(searched, in_processes(jobs), strict=True):
        cut = design.threshold or best_cut(each.probabilities[each.best], rows.labels)
        on_train, on_test = np.split(line >= cut, [len(rows)])
        yield Finalist(
            family=each.family.name,
            title=each.family.title,
            setting=_as_in_the_paper(each.setting),
            cut=cut,
            train=f2_estimate(on_train, rows.labels, design.seed),
            cv=each.cv,
            test=f2_estimate(on_test, test.labels, design.seed),
        )


def _refit(winner: Searched, train: Table, layout: Layout, seed: int) -> tuple[Model, np.ndarray]:
    """The winner on all training rows, and its out-of-fold probabilities for them."""
    X, y, family = layout.matrix(train.leads), train.labels, winner.family
    raw, folds = winner.probabilities[winner.best], []
    if len(raw) < len(train):
        raw, folds = np.empty(len(train)), stratified_folds(y, seed)
    jobs = (partial(family.predict, winner.setting, X[i], y[i], X[held]) for i, held in folds)
    fitted, *lines = in_processes(chain([partial(family.fit, winner.setting, X, y)], jobs))
    for (_, held), line in zip(folds, lines, strict=True):
        raw[held] = line
    return train.model(fitted if len(fitted) > 1 else fitted[0], layout), raw


def _trials(searched: Searched) -> Iterator[Trial]:
    for setting, mean in zip(searched.family.settings, searched.means, strict=True):
        yield Trial(family=searched.family.name, setting=_as_in_the_paper(setting), cv_f2=mean)


def _as_in_the_paper(setting: Setting) -> Setting:
    names = {"n_estimators": "trees", "reg_lambda": "l2", "min_impurity_decrease": "min_gain"}
    if "C" in setting:
        return {"l2": round(1 / setting["C"], 9)}
    return {names.get(name, name): value for name, value in setting.items()}


def _size_notes(train: Table, sample: Table, test: Table, layout: Layout) -> Iterator[str]:
    if len(sample) < len(train):
        yield (
            f"The search and the table of models use a random {len(sample):,} of the "
            f"{len(train):,} training rows; the best model was then fitted on all of them."
        )
    width = len(layout.columns)
    used = {degree: expanded_columns(width, degree) for degree in (2, 3, 4)}
    if narrowed := [f"{some} at degree {d}" for d, some in used.items() if some < width]:
        yield f"Of the {width} columns, polynomials use the most telling {', '.join(narrowed)}."
    if test.rarer < _FEW_CASES:
        yield (
            f"The test rows hold only {plural(test.rarer, 'case')} of the rarer outcome, so read "
            "the intervals and not the point values."
        )


def _decision_notes(raw: Calibrated, least_explained: int) -> Iterator[str]:
    groups, share = raw.assessment.groups, raw.assessment.overall["selection_rate"].value or 0
    if not 0 < share <= 0.5:
        yield f"The cut selects {percent(share)} of the test rows. --threshold sets another."
    if max(sum(g.fp for g in groups), sum(g.fn for g in groups)) > least_explained:
        yield "ΔP comes from a random sample of the errors; each table gives its size."
