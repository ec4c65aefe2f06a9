"""Tell from XGBoost's trees which number stood for a missing value in training.

XGBoost takes a sparse matrix's absent cells, and a `missing` marker, for missing values. A saved
booster records neither, so scoring those cells as numbers would send leads down other branches.
"""

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from calfair.errors import ModelError
from calfair.models.boosters import XGBoost
from calfair.models.layout import Layout
from calfair.models.predictor import Predictor

_NINES = [float(10**digits - 1) for digits in range(2, 8)]
_USUAL = [0.0, -1.0, -9.0, *_NINES, *(-nines for nines in _NINES)]
# Where `hist` and `exact` split a column that only ever held 1, to part it from missing values.
_ONE_OR_MISSING = np.array([2.00001, 2.000001, -9.536743e-07], np.float32)
_LEAST_LEADS, _LEAST_SHARE = 200, 0.02


def direct_trees(predictor: Predictor) -> list[XGBoost]:
    """The XGBoost models that get the lead's matrix as it is, with no step before them."""
    routes = getattr(predictor, "routes", None)
    found = [predictor] if routes is None else [r.booster for r in routes if not r.steps]
    return [each for each in found if isinstance(each, XGBoost)]


def infer_markers(
    predictor: Predictor, layout: Layout, stated: float | str | None
) -> tuple[list[float], list[float]]:
    """The numbers to give the model as missing, and those that only leads can show to be."""
    trees = direct_trees(predictor)
    if not trees:
        _refuse_sparse_input(predictor, layout)
        if stated not in (None, "blank"):
            raise ModelError(
                "`missing` is for XGBoost with no step before it. Remove it, and let the "
                "pipeline deal with the marker as it did in training."
            )
        return [], []
    markers = [] if stated in (None, "blank") else [float(stated or 0)]
    splits, first = _splits(trees), trees[0]
    one_hot = splits["column"].map(lambda at: layout.columns[at].level is not None).astype(bool)
    from_zero_to_one = splits["at"].between(0, 1, inclusive="right")
    whole = splits["column"].isin(_whole_numbers(first, layout))
    saw_zeros = ((whole & from_zero_to_one) | (splits["at"] == 0)).any()
    # Beside 1 alone, a split is just above 2, below 0 or at infinity.
    counted = splits["at"].between(1, 1e30, "right") & ~splits["at"].between(2, 2.001, "right")
    if len(misplaced := splits["column"][one_hot & counted]):
        raise ModelError(
            f"`{layout.columns[misplaced.iloc[0]].name}` is taken for a one-hot column, but the "
            "model was fitted on numbers above 1 there. If it is a feature of its own, declare it "
            "as a `number`. Otherwise check the features and their order."
        )
    if (one_hot & ~from_zero_to_one).any() and 0 not in (*markers, first.missing):
        # A data frame gives its columns types, and a sparse matrix does not.
        if saw_zeros or first.booster.feature_types:
            raise ModelError(
                "Its one-hot columns were missing, not 0, for the other categories in training. "
                "If every 0 was missing, as in a sparse matrix or with `missing=0`, set "
                "`model.missing: 0` (`--missing 0` in an audit). Otherwise fit it again with zeros "
                "in those columns."
            )
        markers.append(0.0)
    if stated is not None or 0 in (*markers, first.missing):
        return markers, []
    if first.knows_marker:
        return markers, [] if saw_zeros or first.booster.feature_types else [0.0]
    return markers, [marker for marker in _USUAL if marker or not saw_zeros]


def _refuse_sparse_input(predictor: Predictor, layout: Layout) -> None:
    """Refuse a pipeline that was itself given sparse one-hot rows, and passed them to XGBoost."""
    for route in getattr(predictor, "routes", ()) if predictor.names is None else ():
        if not (isinstance(route.booster, XGBoost) and route.sources):
            continue
        columns = zip(route.inputs, layout.columns, strict=True)
        one_hot = {name for name, column in columns if column.level is not None}
        splits = route.booster.splits
        parted = {route.sources[at] for at in splits["column"][splits["at"].isin(_ONE_OR_MISSING)]}
        if parted & one_hot and not issparse(route.transform(np.ones((1, predictor.width)))):
            raise ModelError(
                "It was fitted on sparse one-hot rows, whose zeros XGBoost took for missing. Put "
                "the encoder in the pipeline, and fit it on a data frame."
            )


def _whole_numbers(trees: XGBoost, layout: Layout) -> list[int]:
    """The columns that hold only whole numbers, so that a split below 1 has a 0 on its left."""
    types = trees.booster.feature_types or [None] * len(layout.columns)
    return [
        at
        for at, (column, kind) in enumerate(zip(layout.columns, types, strict=True))
        if kind in ("int", "i") or layout.features[column.feature].encoding != "number"
    ]


def refuse_unclear_markers(
    predictor: Predictor, layout: Layout, codes: np.ndarray, possible: list[float]
) -> None:
    """Ask about a number in these leads that may have stood for missing, if that moves a score."""
    numbers = [at for at, f in enumerate(layout.features.values()) if f.encoding != "category"]
    if not possible or not np.isin(codes[:, numbers], possible).any():
        return
    splits = _splits(direct_trees(predictor))
    # Without missing values in training, every split sends them the same way.
    lacks_blanks = (
        splits["missing_left"].nunique() > 1
        and len(codes) >= _LEAST_LEADS
        and not np.isnan(codes[:, numbers]).any()
    )
    for column, own in splits.groupby("column"):
        if (owner := layout.owners[column]) not in numbers:
            continue
        for marker in possible:
            share = (codes[:, owner] == marker).mean()
            if not share or ((marker < own["at"]) == own["missing_left"]).all():
                continue
            is_common = lacks_blanks and share >= _LEAST_SHARE and marker not in own["at"].values
            if is_common or _cannot_be_a_value(marker, own["at"]):
                raise ModelError(
                    f"`{layout.columns[column].feature}` holds {marker:.0f}, and XGBoost does not "
                    "record whether that stood for a missing value in training. If it did"
                    f"{', as in a sparse matrix' * (marker == 0)}, set `model.missing: "
                    f"{marker:.0f}`. If it was a number like any other, set `model.missing: blank`."
                    " In an audit, the option is `--missing`."
                )


def _cannot_be_a_value(marker: float, thresholds: pd.Series) -> bool:
    """Whether it is a 0 where the trees know only 1, or such as -999 far below every split."""
    if marker == 0:
        return bool(thresholds.isin(_ONE_OR_MISSING).all())
    return marker <= -99 and bool(thresholds.min() > marker / 10)


def _splits(trees: list[XGBoost]) -> pd.DataFrame:
    return pd.concat([each.splits for each in trees], ignore_index=True)
