"""What a fitted scikit-learn pipeline does to each input column."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.utils import _safe_indexing


@dataclass(frozen=True)
class Encoded:
    """The values that an input's encoder knows, with NaN if the pipeline provides for blanks."""

    values: list[Any]
    takes_unseen: bool


def steps_of(estimator: Any) -> list[Any]:
    """A pipeline's steps, flattened. Samplers, which act only while fitting, are left out."""
    if not isinstance(estimator, Pipeline):
        return [estimator]
    steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    return [inner for s in steps if not hasattr(s, "fit_resample") for inner in steps_of(s)]


def used_inputs(first: Any, names: list[str]) -> list[str]:
    """A pipeline is often fitted on a whole table, ids and all, and drops what it does not need."""
    if not isinstance(first, ColumnTransformer):
        return names
    used = {name for _, taken, _ in _parts(first, names) for name in taken}
    return [name for name in names if name in used]


def encoded_inputs(estimator: Any, names: list[str]) -> dict[str, Encoded]:
    found: dict[str, Encoded] = {}
    imputed = set()
    for step, sources in _leaves(estimator, names):
        if isinstance(step, SimpleImputer):
            imputed.update(sources)
        for source, known in zip(sources, getattr(step, "categories_", ()), strict=False):
            blank = [np.nan] if source in imputed or pd.isna(known).any() else []
            if source is not None:
                values = [*known[~pd.isna(known)].tolist(), *blank]
                found.setdefault(source, Encoded(values, _takes_unseen(step)))
    return found


def output_sources(steps: list[Any], names: list[str]) -> list[str | None] | None:
    """The input behind each output (None where it mixes several), or None if a step hides it."""
    sources: list[str | None] | None = list(names)
    for step in steps:
        if sources is not None:
            sources = _through(step, sources)
    return sources


def _takes_unseen(encoder: Any) -> bool:
    """An ordinal code, or all zeros where a category was dropped, would pass for a known value."""
    if isinstance(encoder, OneHotEncoder):
        return encoder.handle_unknown != "error" and encoder.drop_idx_ is None
    return isinstance(encoder, TargetEncoder) or bool(
        pd.isna(getattr(encoder, "unknown_value", None) or 0)
    )


def _leaves(estimator: Any, sources: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Each transformer, with the input behind each of its columns."""
    *before, last = steps_of(estimator)
    for step in [*before, last]:
        if isinstance(step, ColumnTransformer):
            for part, taken, _ in _parts(step, sources):
                yield from _leaves(part, taken)
        elif wrapped := _wrapped(step):
            yield from _leaves(wrapped, sources)
        else:
            yield step, sources
        if step is last or (onward := _through(step, sources)) is None:
            return
        sources = onward


def _wrapped(step: Any) -> Any:
    """The fitted part of a wrapper or ensemble that sees the same columns as it does."""
    if calibrated := getattr(step, "calibrated_classifiers_", None):
        return calibrated[0].estimator
    if members := getattr(step, "named_estimators_", None):
        return next(iter(members.values()))
    # Histogram gradient boosting encodes its native categories with a private transformer.
    return getattr(step, "_preprocessor", None) or getattr(step, "best_estimator_", None)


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
