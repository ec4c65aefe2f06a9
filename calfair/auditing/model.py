"""A model given to an audit: its scores and its ΔP."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from calfair.auditing.columns import reaches
from calfair.auditing.options import Options
from calfair.config.model import ModelSettings
from calfair.errors import ModelError
from calfair.features import reduce
from calfair.models.loading import load_model
from calfair.scoring.delta_p import delta_p
from calfair.scoring.sampling import sample_weights
from calfair.sources.parsing.blocks import Reading
from calfair.sources.parsing.cells import to_numbers, to_text


class AuditedModel:
    """A saved model, which can also be explained, or a function from a table to its scores."""

    def __init__(self, options: Options) -> None:
        self.options, self.saved = options, None
        if isinstance(options.model, Path):
            settings = ModelSettings(path=str(options.model), allow_pickle=options.allow_pickle)
            self.saved = load_model(settings, attributes=options.group)

    @property
    def name(self) -> str:
        return self.options.model.name if isinstance(self.options.model, Path) else "model"

    def scores(self, table: pd.DataFrame) -> np.ndarray:
        if not len(table):
            return np.zeros(0)
        if self.saved:
            return expit(self.saved.margins(self.inputs(table)))
        assert callable(self.options.model)
        scores = np.asarray(self.options.model(table.copy()))
        if scores.shape not in ((len(table),), (len(table), 2)):
            raise ModelError(
                f"The model gave scores of shape {scores.shape} for {len(table):,} rows. "
                "It must give one score a row, or two columns as predict_proba does."
            )
        return scores if scores.ndim == 1 else scores[:, 1]

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        assert self.saved
        features = self.saved.features
        found = Reading("The table", list(features)).positions([str(name) for name in table])
        cells = {name: table.iloc[:, at] for name, at in found.items()}
        return pd.DataFrame(
            {
                name: to_numbers(cells[name], decimal=self.options.decimal)
                if feature.encoding == "number"
                else reduce(to_text(cells[name]), feature)
                for name, feature in features.items()
            }
        )

    def unseen(self, table: pd.DataFrame) -> list[str]:
        counts = self.saved.unseen(self.inputs(table)) if self.saved else {}
        return [
            f"The model has not seen the {name} of {count:,} of the leads."
            for name, count in counts.items()
        ]

    def explain(self, table: pd.DataFrame, rows: pd.DataFrame) -> "ShapValues | None":
        """SHAP values of every error, and of a seeded sample of the other scored `rows`."""
        if not self.saved or not len(table):
            return None
        uniform = np.random.default_rng(0).random(len(rows))
        weight = sample_weights(rows["group"], rows["raw"], rows["selected"], uniform)
        wrong = (rows["label"] + rows["selected"] == 1) & (rows["label"] >= 0)
        inputs = self.inputs(table[(weight > 0) | wrong.to_numpy()])
        phi = self.saved.contributions(inputs)
        return ShapValues(weight, self.saved.margins(inputs), phi)


class ShapValues:
    def __init__(self, weight: np.ndarray, margin: np.ndarray, phi: pd.DataFrame) -> None:
        self.weight, self.margin, self.phi = weight, margin, phi

    def added_to(self, rows: pd.DataFrame, attribute: list[str], cut: float | None) -> pd.DataFrame:
        """With the columns that `tally` reads. No calibrator is served, so both ΔPs are raw."""
        own = self.phi[self.phi.columns.intersection(attribute)].sum(axis=1)
        phi = self.phi.add_prefix(":").assign(**{"": own})
        change = pd.DataFrame(delta_p(self.margin, phi, expit), phi.index, phi.columns)
        parts = [change.add_prefix("dp"), change.add_prefix("dp_raw")]
        if cut is not None:
            now, without = (reaches(expit(m), cut) for m in (self.margin, self.margin - own))
            parts.append(pd.DataFrame({"flips": now != without}, phi.index, dtype=float))
        return rows.assign(weight=self.weight).join(pd.concat(parts, axis=1))
