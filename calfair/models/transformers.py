"""What a fitted scikit-learn pipeline does to each input column."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Binarizer, KBinsDiscretizer, OneHotEncoder, TargetEncoder
from sklearn.utils import _safe_indexing

THRESHOLDED = (FixedThresholdClassifier, TunedThresholdClassifierCV)
Leaf = tuple[Any, list[Any]]
"""A step, and for each of its columns the input whose own values it gets, or None."""


@dataclass(frozen=True)
class Encoded:
    """The values that an input's encoder knows, with NaN if the pipeline provides for blanks."""

    values: list[Any]
    takes_unseen: bool


def steps_of(estimator: Any, *, thresholds: bool = False) -> list[Any]:
    """A model's steps, flattened, less whatever leaves its probabilities as they are.

    Those are searches, frozen wrappers, samplers and, unless they are asked for, thresholds.
    """
    if isinstance(estimator, FrozenEstimator):
        inner = [estimator.estimator]
    elif isinstance(estimator, THRESHOLDED) and not thresholds:
        inner = [getattr(estimator, "estimator_", estimator.estimator)]
    elif isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps if not isinstance(step, str | None)]
        inner = [step for step in steps if not hasattr(step, "fit_resample")]
    elif hasattr(estimator, "best_estimator_"):
        inner = [estimator.best_estimator_]
    else:
        return [estimator]
    return [step for each in inner for step in steps_of(each, thresholds=thresholds)]


def used_inputs(first: Any, names: list[str]) -> list[str]:
    """The inputs that are not dropped. A pipeline is often fitted on a whole table."""
    if not isinstance(first, ColumnTransformer):
        return names
    used = {name for _, taken, _ in _parts(first, names) for name in taken}
    return [name for name in names if name in used]


def encoded_inputs(parts: list[Leaf]) -> dict[str, Encoded]:
    """The inputs that reach an encoder, with every value that any fold or member knows."""
    found: dict[str, Encoded] = {}
    imputed = imputed_inputs(parts)
    for step, sources in parts:
        for source, known in zip(sources, getattr(step, "categories_", ()), strict=False):
            blank = [np.nan] if source in imputed or pd.isna(known).any() else []
            if source is not None:
                so_far = found.get(source, Encoded([], True))
                values = dict.fromkeys([*so_far.values, *known[~pd.isna(known)].tolist(), *blank])
                found[source] = Encoded(list(values), so_far.takes_unseen and _takes_unseen(step))
    return found


def imputed_inputs(parts: list[Leaf]) -> set[str]:
    return {name for step, names in parts if isinstance(step, SimpleImputer) for name in names}


def output_sources(steps: list[Any], names: list[str]) -> list[str | None] | None:
    """The input behind each output (None where it mixes several), or None if a step hides it."""
    sources: list[str | None] | None = list(names)
    for step in steps:
        if sources is not None:
            sources = _through(step, sources)
    return sources


def _takes_unseen(encoder: Any) -> bool:
    """Whether an unseen value gets a code of its own, which cannot pass for a known value's."""
    if isinstance(encoder, OneHotEncoder):
        return encoder.handle_unknown != "error" and encoder.drop_idx_ is None
    return isinstance(encoder, TargetEncoder) or bool(
        pd.isna(getattr(encoder, "unknown_value", None) or 0)
    )


def leaves(estimator: Any, sources: list[Any]) -> Iterator[Leaf]:
    """Each transformer and classifier in a model, up to a step that does not name its outputs."""
    steps = steps_of(estimator)
    for step in steps:
        if isinstance(step, ColumnTransformer):
            found = [
                leaf for part, taken, _ in _parts(step, sources) for leaf in leaves(part, taken)
            ]
        else:
            found = [leaf for each in members(step) for leaf in leaves(each, sources)]
        found = found or [(step, sources)]
        yield from found
        if step is steps[-1] or (onward := _through(step, sources)) is None:
            return
        recoded = {name for leaf, names in found if _recodes(leaf) for name in names}
        sources = [None if name in recoded else name for name in onward]


def _recodes(step: Any) -> bool:
    return hasattr(step, "categories_") or isinstance(step, KBinsDiscretizer | Binarizer)


def members(step: Any) -> list[Any]:
    """The fitted parts of a wrapper or ensemble that see the same columns as it does."""
    if calibrated := getattr(step, "calibrated_classifiers_", None):
        return [fold.estimator for fold in calibrated]
    if named := getattr(step, "named_estimators_", None):
        return [member for member in named.values() if not isinstance(member, str)]
    # Histogram gradient boosting encodes its native categories with a private transformer.
    encoder = getattr(step, "_preprocessor", None)
    return [encoder] if encoder else []


def _parts(step: ColumnTransformer, sources: list[Any]) -> Iterator[tuple[Any, list[Any], int]]:
    """Each transformer that is in use, with its inputs and its number of outputs."""
    frame = pd.DataFrame([sources], columns=getattr(step, "feature_names_in_", None), dtype=object)
    for name, part, columns in step.transformers_:
        taken = np.ravel(_safe_indexing(frame, columns, axis=1)).tolist()
        if part != "drop" and taken:
            outputs = step.output_indices_[name]
            yield part, taken, outputs.stop - outputs.start


def _through(step: Any, sources: list[Any]) -> list[Any] | None:
    if isinstance(step, ColumnTransformer):
        parts = [
            taken * width if len(taken) == 1 else output_sources(steps_of(part), taken)
            for part, taken, width in _parts(step, sources)
        ]
        return None if None in parts else [source for part in parts for source in part or ()]
    # No function is how a fitted ColumnTransformer passes through, and a ufunc works cell by cell.
    if isinstance(getattr(step, "func", True), np.ufunc | None):
        return sources
    if not hasattr(step, "get_feature_names_out"):
        return None
    names = list(getattr(step, "feature_names_in_", [f"x{at}" for at in range(len(sources))]))
    behind = dict(zip(names, sources, strict=True))
    outputs = step.get_feature_names_out(names)
    if isinstance(step, OneHotEncoder):
        return [behind.get(_prefix(output, names)) for output in outputs]
    return [behind.get(output.removeprefix("missingindicator_")) for output in outputs]


def _prefix(output: str, names: list[str]) -> str:
    return max((name for name in names if output.startswith(f"{name}_")), key=len, default="")
