"""Score and explain an audit's rows with a model that the audit was given."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from calfair.auditing.options import Options
from calfair.config.model import ModelSettings
from calfair.errors import ModelError
from calfair.models.loading import from_fitted, load_model
from calfair.schema import FEATURE
from calfair.scoring.decide import reaches
from calfair.scoring.delta_p import delta_p_columns
from calfair.scoring.predict import blank_features
from calfair.scoring.sampling import sample_weights
from calfair.sources.table import TableReader


class AuditedModel:
    """A saved or fitted model, which can be explained, or a function from a table to scores."""

    def __init__(self, given: Any, name: str, options: Options, table: pd.DataFrame) -> None:
        self.name, self.options, self._function, self.saved = name, options, given, None
        features, attributes = options.encodings, options.categorical_attributes
        if isinstance(given, Path):
            settings = ModelSettings(
                path=str(given),
                allow_pickle=options.allow_pickle,
                features=features,
                missing=options.missing,
            )
            self.saved = load_model(settings, attributes=attributes, sample=table)
        elif not callable(given):
            self.saved = from_fitted(
                given, features, attributes=attributes, sample=table, missing=options.missing
            )

    def scores(self, reader: TableReader) -> np.ndarray:
        """Score the rows. One whose features cannot be read becomes a problem of `reader`."""
        table, problems = reader.table, reader.problems
        if not len(table):
            return np.zeros(0)
        if not self.saved:
            return self._call(table)
        inputs = reader.features(self.saved.features)
        blanks = blank_features(inputs.rename(columns=FEATURE), self.saved.needs_values)
        for reason, rows in blanks.groupby("reason"):
            problems.add(table.index.isin(rows.index), reason)
        usable, scores = inputs[~problems.bad], np.full(len(table), np.nan)
        scores[~problems.bad] = expit(self.saved.margins(usable))
        reader.notes += [
            f"The model has not seen the {name} of {count:,} of the leads."
            for name, count in self.saved.unseen(usable).items()
        ]
        return scores

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        assert self.saved
        return self.options.reader(table).features(self.saved.features)

    def explain(self, table: pd.DataFrame, rows: pd.DataFrame) -> "ShapValues":
        """SHAP values of every error, and of a seeded sample of the other scored `rows`."""
        assert self.saved
        uniform = np.random.default_rng(0).random(len(rows))
        weight = sample_weights(rows["group"], rows["raw"], rows["selected"], uniform)
        wrong = (rows["label"] + rows["selected"] == 1) & (rows["label"] >= 0)
        inputs = self.inputs(table[(weight > 0) | wrong.to_numpy()])
        phi = self.saved.contributions(inputs)
        return ShapValues(weight, self.saved.margins(inputs), phi)

    def _call(self, table: pd.DataFrame) -> np.ndarray:
        scores = np.asarray(self._function(table.copy()))
        if scores.shape not in ((len(table),), (len(table), 2)):
            raise ModelError(
                f"The model gave scores of shape {scores.shape} for {len(table):,} rows. "
                "It must give one score a row, or two columns as predict_proba does."
            )
        return scores if scores.ndim == 1 else scores[:, 1]


class ShapValues:
    def __init__(self, weight: np.ndarray, margin: np.ndarray, phi: pd.DataFrame) -> None:
        self.weight, self.margin, self.phi = weight, margin, phi

    def added_to(self, rows: pd.DataFrame, attribute: list[str], cut: float | None) -> pd.DataFrame:
        """With the columns that `tally` reads. No calibrator is served, so both ΔPs are raw."""
        changes = delta_p_columns(self.margin, self.phi, expit, attribute)
        if cut is not None:
            served = expit(self.margin)
            without = served - changes["dp"].to_numpy()
            changes["flips"] = (reaches(served, cut) != reaches(without, cut)).astype(float)
        return rows.assign(weight=self.weight).join(changes)
