"""Read an audit's scores, whose scale nobody need have stated."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from calfair.auditing.options import Options
from calfair.errors import DataError
from calfair.scoring.decide import reaches
from calfair.sources.convert import required
from calfair.sources.table import A_FEW, TableReader
from calfair.words import plural


class ScoreColumn(NamedTuple):
    name: str
    values: np.ndarray
    threshold: float | None
    scale: tuple[float, float] | None
    """The scores that mean probability 0 and 1, if they are probabilities at all."""

    @property
    def selected(self) -> np.ndarray:
        return reaches(self.values, self.threshold or 0.0).view(np.int8)

    @property
    def probability(self) -> np.ndarray | None:
        if self.scale is None or self.scale == (0, 1):
            return self.scale and self.values
        from calfair.scoring.predict import scaled  # It brings in SciPy.

        return scaled(self.values, self.scale)


def read_scores(
    reader: TableReader, column: pd.Series, threshold: float | None, options: Options
) -> ScoreColumn:
    name, scale, problems = str(column.name), options.score_range, reader.problems
    if not scale and _are_probabilities(column):
        return ScoreColumn(name, column.to_numpy(), threshold, (0.0, 1.0))
    numbers = reader.converter.numbers(column, problems, scale[1] if scale else _highest(threshold))
    if len(numbers) and numbers.isna().all():
        raise DataError(f"Column {name!r} holds no numbers. For yes/no, use --decision.")
    if threshold is not None:
        required(numbers, problems)
    values = numbers.to_numpy()
    stray = 0 if scale else int(np.count_nonzero((values < 0) | (values > 1)))
    if stray and not _are_errors(stray, len(values), threshold):
        if options.outcome:
            reader.notes.append(
                f"{name} is not a probability ({plural(stray, 'score')} outside 0 to 1), so its "
                "calibration is not measured. --score-range would scale it to one."
            )
        return ScoreColumn(name, values, threshold, None)
    if scale or stray:
        reader.converter.scores(numbers, scale or (0.0, 1.0), problems)
    return ScoreColumn(name, values, threshold, scale or (0.0, 1.0))


def _are_probabilities(column: pd.Series) -> bool:
    """Such a column needs no conversion and no other check. One blank makes both ends NaN."""
    if column.dtype != np.float64:
        return False
    values = column.to_numpy()
    return bool(values.min(initial=0) >= 0 and values.max(initial=1) <= 1)


def _highest(threshold: float | None) -> float | None:
    """What the threshold suggests, which settles how `0,125`, `1.000` and `45%` are read."""
    return None if threshold is None else next(top for top in (1, 100, np.inf) if threshold <= top)


def _are_errors(stray: int, rows: int, threshold: float | None) -> bool:
    """A few scores outside 0 to 1 are errors among probabilities; more are another scale."""
    cut_fits = threshold is None or 0 < threshold < 1
    return cut_fits and stray <= min(max(A_FEW, 0.01 * rows), rows / 4)
