"""Make a `Model` from a model folder, a user's own file, an MLflow model or a fitted object."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import ValidationError

from calfair.config.model import Feature, ModelSettings
from calfair.dtypes import TEXT
from calfair.errors import ModelError
from calfair.features import reduce
from calfair.models import formats, mlflow_models
from calfair.models.adjusted import ADJUSTMENTS, Adjusted
from calfair.models.boosters import Booster
from calfair.models.folder import MANIFEST
from calfair.models.markers import infer_markers
from calfair.models.model import FORMAT, Manifest, Model, digest
from calfair.models.naming import infer_layout, used_features
from calfair.spelling import MISSING

_EXTRAS = ("catboost", "lightgbm", "mlflow")


def load_model(
    settings: ModelSettings,
    *,
    attributes: Collection[str] = (),
    sample: pd.DataFrame | None = None,
    drop_unused: bool = False,
) -> Model:
    """Load the model at `settings.path`. `attributes` and `sample` are as in `from_fitted`.

    A declared feature that the model lacks is an error, unless `drop_unused`.
    """
    path = Path(settings.path)
    if not (settings.is_registered or _holds_model(path)):
        raise ModelError(
            f"There is no model at {path}. Run `calfair train`, or set `model.path` to the file of "
            "your own model."
        )
    mismatch = ""
    try:
        with mlflow_models.local_path(settings.path) as local:
            content, suffix, manifest = _read_files(local)
        with formats.noting_version(content) as versions:
            try:
                estimator = formats.read(content, suffix, allow_pickle=settings.allow_pickle)
            finally:
                mismatch = versions()
        if manifest:
            model = _from_folder(estimator, content, manifest, settings)
        else:
            content, manifest = _storable(estimator, content, suffix, settings)
            if drop_unused:
                manifest.features = used_features(
                    formats.as_predictor(estimator), manifest.features
                )
            model = _assemble(estimator, content, manifest, attributes, sample)
            model = _with_markers(model, settings.missing)
        if mismatch:
            model.try_scoring()
        if settings.background and model.lacks_background:
            model = model.with_background(_read_background(settings, model), shuffle=False)
    except Exception as error:  # Each library has its own errors for a damaged file.
        reason = formats.explain_error(error, mismatch)
        if isinstance(error, ModuleNotFoundError) and "." not in (name := error.name or "."):
            install = f"calfair[{name}]" if name in _EXTRAS else "it"
            reason = f"It needs the package {name}. Install {install}. {mismatch}".strip()
        raise ModelError(f"Cannot load the model at {path}: {reason}") from error
    return replace(model, mismatch=mismatch)


def from_fitted(
    estimator: Any,
    features: Mapping[str, Feature | str | dict[str, Any]] | None = None,
    *,
    sample: pd.DataFrame | None = None,
    attributes: Collection[str] = (),
    missing: float | Literal["blank"] | None = None,
) -> Model:
    """Wrap a user's fitted classifier, pipeline or booster, to score and explain leads with it.

    `features` declares columns as `model.features` does in a monitor file. Other inputs are read
    from the column of their name. `attributes` are the columns that groups are compared by, which
    are always categories. `sample` is a table of leads, typed or as text, from which undeclared
    categories are told: `plan` fills `plan_free` and `plan_pro` if only `plan` is a column of it.
    `missing` is as `model.missing`.

    The result's `features` names the columns that `margins` and `contributions` take. It has no
    file, so it cannot be saved. Raises `ModelError` if the model cannot be used.
    """
    try:
        manifest = Manifest.model_validate({"file": "", "features": features or {}})
        return _with_markers(_assemble(estimator, b"", manifest, attributes, sample), missing)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise ModelError(f"`{where}` is not valid: {problem['msg']}") from None
    except Exception as error:  # A user's model can raise anything.
        raise ModelError(f"Cannot use the model: {formats.explain_error(error)}") from error


def from_estimator(
    estimator: Any,
    features: dict[str, Feature],
    leads: pd.DataFrame,
    *,
    cut: float | None = None,
    trained_through: datetime | None = None,
) -> Model:
    """Wrap a classifier that calfair fitted on `layout.matrix(leads)`, given `layout.features`."""
    content, suffix = formats.write(estimator)
    manifest = Manifest(
        file=f"model{suffix}", features=features, cut=cut, trained_through=trained_through
    )
    return _assemble(estimator, content, manifest).with_background(leads)


def _holds_model(path: Path) -> bool:
    return any(each.is_file() for each in (path, path / MANIFEST, path / mlflow_models.DESCRIPTION))


def _read_files(path: Path) -> tuple[bytes, str, Manifest | None]:
    """The library's own file, its suffix and, for a folder that calfair wrote, the manifest."""
    if path.is_file():
        return path.read_bytes(), path.suffix.lower(), None
    if not (path / MANIFEST).is_file():
        return *mlflow_models.model_file(path), None
    manifest = Manifest.model_validate_json((path / MANIFEST).read_bytes())
    if manifest.format > FORMAT:
        raise ModelError("It was written by a newer calfair. Upgrade calfair.")
    file = path / Path(manifest.file).name
    return file.read_bytes(), file.suffix, manifest


def _from_folder(
    estimator: Any, content: bytes, manifest: Manifest, settings: ModelSettings
) -> Model:
    """Assemble a folder by its own manifest: it may be the store's copy of a replaced model."""
    manifest.trained_through = manifest.trained_through or settings.trained_through
    if settings.missing is not None:
        manifest.possible_markers = []
    model, adjustments = _assemble(estimator, content, manifest), Path(settings.path, ADJUSTMENTS)
    return Adjusted.read(model, adjustments.read_bytes()) if adjustments.exists() else model


def _storable(
    estimator: Any, content: bytes, suffix: str, settings: ModelSettings
) -> tuple[bytes, Manifest]:
    """The file and manifest that the store keeps of a user's model. A pickle is converted."""
    converted = {}
    if suffix in formats.PICKLES:
        pickled = digest(content)
        content, suffix = formats.write(getattr(estimator, "best_estimator_", estimator))
        converted[digest(content)] = pickled
    return content, Manifest(
        file=f"model{suffix}",
        features=settings.features,
        trained_through=settings.trained_through,
        converted=converted,
    )


def _assemble(
    estimator: Any,
    content: bytes,
    manifest: Manifest,
    attributes: Collection[str] = (),
    sample: pd.DataFrame | None = None,
) -> Model:
    predictor = formats.as_predictor(estimator)
    if isinstance(predictor, Booster) and not predictor.gives_log_odds:
        raise ModelError(
            f"Its objective is {predictor.objective}, which does not give the probability of one "
            "class of two."
        )
    layout = infer_layout(predictor, manifest.features, attributes, sample)
    coded = {}
    for at, column in enumerate(layout.columns):
        feature, name = layout.features[column.feature], column.name
        if feature.encoding == "category" and column.level is None:
            if not feature.categories:
                layout.met[column.feature] = list(manifest.met.get(column.feature, [MISSING]))
            listed = feature.categories or layout.met[column.feature]
            coded[name if predictor.names else f"x{at}"] = listed
    predictor.declare(coded)
    cut = predictor.cut if manifest.cut is None else manifest.cut
    manifest = manifest.model_copy(update={"features": layout.features, "cut": cut})
    return Model(predictor, replace(layout, markers=manifest.markers), content, manifest)


def _with_markers(model: Model, stated: float | str | None) -> Model:
    markers, possible = infer_markers(model.predictor, model.layout, stated)
    manifest = model.manifest.model_copy(update={"markers": markers, "possible_markers": possible})
    return replace(model, layout=replace(model.layout, markers=markers), manifest=manifest)


def _read_background(settings: ModelSettings, model: Model) -> pd.DataFrame:
    cells = pd.read_csv(
        settings.background, dtype=TEXT, keep_default_na=False, skipinitialspace=True
    )
    if absent := [name for name in model.features if name not in cells]:
        raise ModelError(
            f"`model.background` has no column {absent[0]!r}. It must be a comma-separated file "
            "with the features' columns."
        )
    leads = pd.DataFrame({name: reduce(cells[name], f) for name, f in model.features.items()})
    for name, feature in model.features.items():
        filled = ~cells[name].str.strip().str.lower().isin(["", "na", "n/a", "nan", "null"])
        if feature.encoding == "number":
            numbers = leads[name].where(leads[name].abs() < float("inf"))
            leads[name] = numbers.fillna(reduce(cells[name], Feature(encoding="flag")))
        if (unread := filled & leads[name].isna()).any():
            line = int(unread.to_numpy().argmax()) + 2
            raise ModelError(f"On line {line} of `model.background`, {name} cannot be read.")
    if leads.dropna(subset=model.needs_values).empty:
        raise ModelError("`model.background` has no lead that the model can score.")
    return leads
