"""From a model folder, a user's own file or a fitted estimator to a `Model`."""

from collections.abc import Collection, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from calfair.config.model import Feature, ModelSettings
from calfair.errors import ModelError
from calfair.features import reduce
from calfair.models import formats
from calfair.models.adjusted import ADJUSTMENTS, Adjusted
from calfair.models.boosters import LightGBM, XGBoost
from calfair.models.folder import MANIFEST
from calfair.models.model import FORMAT, Manifest, Model, digest
from calfair.models.naming import infer_layout


def load_model(
    settings: ModelSettings,
    *,
    attributes: Collection[str] = (),
    sample: pd.DataFrame | None = None,
) -> Model:
    """Load the model at `settings.path`. `attributes` and `sample` are as in `from_fitted`."""
    path = Path(settings.path)
    if not (path.is_file() or (path / MANIFEST).is_file()):
        raise ModelError(
            f"There is no model at {path}. Run `calfair train`, or set `model.path` to the file of "
            "your own model."
        )
    try:
        model = (
            _from_file(path, settings, attributes, sample)
            if path.is_file()
            else _from_folder(path, settings)
        )
        if settings.background and model.lacks_background:
            model = model.with_background(_read_background(settings, model), shuffle=False)
    except ImportError as error:
        raise ModelError(
            f"The model at {path} needs the package {error.name}. Install it."
        ) from None
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise ModelError(f"Cannot load the model at {path}: {formats.first_line(error)}") from error
    return model


def from_fitted(
    estimator: Any,
    features: Mapping[str, Feature | str | dict[str, Any]] | None = None,
    *,
    sample: pd.DataFrame | None = None,
    attributes: Collection[str] = (),
) -> Model:
    """Wrap a user's fitted classifier, pipeline or booster, to score and explain leads with it.

    `features` declares columns as `model.features` does in a monitor file. Other inputs are read
    from the column of their name. `attributes` are the columns that groups are compared by, which
    are always categories. `sample` is a table of leads, typed or as text, from which undeclared
    categories are told: `plan` fills `plan_free` and `plan_pro` if only `plan` is a column of it.

    The result's `features` names the columns that `margins` and `contributions` take. It has no
    file, so it cannot be saved. Raises `ModelError` if the model cannot be used.
    """
    try:
        manifest = Manifest.model_validate({"file": "", "features": features or {}})
        return _assemble(estimator, b"", manifest, attributes, sample)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise ModelError(f"`{where}` is not valid: {problem['msg']}") from None
    except Exception as error:  # A user's model can raise anything.
        raise ModelError(f"Cannot use the model: {formats.first_line(error)}") from error


def from_estimator(
    estimator: Any,
    features: dict[str, Feature],
    leads: pd.DataFrame,
    *,
    cut: float | None = None,
    trained_through: datetime | None = None,
) -> Model:
    """A booster or classifier fitted on `layout.matrix(leads)`; `features` are that layout's."""
    content, suffix = formats.write(estimator)
    manifest = Manifest(
        file=f"model{suffix}", features=features, cut=cut, trained_through=trained_through
    )
    return _assemble(estimator, content, manifest).with_background(leads)


def _from_folder(folder: Path, settings: ModelSettings) -> Model:
    """A folder is whole in itself: it may be the store's copy of a model since replaced."""
    manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    if manifest.format > FORMAT:
        raise ModelError("It was written by a newer calfair. Upgrade calfair.")
    manifest.trained_through = manifest.trained_through or settings.trained_through
    file = folder / Path(manifest.file).name
    content = file.read_bytes()
    estimator = formats.read(content, file.suffix, allow_pickle=settings.allow_pickle)
    model, adjustments = _assemble(estimator, content, manifest), folder / ADJUSTMENTS
    return Adjusted.read(model, adjustments.read_bytes()) if adjustments.exists() else model


def _from_file(
    file: Path, settings: ModelSettings, attributes: Collection[str], sample: pd.DataFrame | None
) -> Model:
    content, suffix = file.read_bytes(), file.suffix.lower()
    estimator = formats.read(content, suffix, allow_pickle=settings.allow_pickle)
    converted = {}
    if suffix in formats.PICKLES:
        pickled = digest(content)
        content, suffix = formats.write(getattr(estimator, "best_estimator_", estimator))
        converted[digest(content)] = pickled
    manifest = Manifest(
        file=f"model{suffix}",
        features=settings.features,
        trained_through=settings.trained_through,
        converted=converted,
    )
    return _assemble(estimator, content, manifest, attributes, sample)


def _assemble(
    estimator: Any,
    content: bytes,
    manifest: Manifest,
    attributes: Collection[str] = (),
    sample: pd.DataFrame | None = None,
) -> Model:
    predictor = formats.as_predictor(estimator)
    if isinstance(predictor, XGBoost | LightGBM) and not predictor.gives_log_odds:
        raise ModelError(
            f"Its objective is {predictor.objective}, which does not give the probability of one "
            "class of two."
        )
    layout = infer_layout(predictor, manifest.features, attributes, sample)
    coded = {c.name: layout.features[c.feature] for c in layout.columns if c.level is None}
    predictor.declare({name: f.categories for name, f in coded.items() if f.categories})
    return Model(
        predictor, layout, content, manifest.model_copy(update={"features": layout.features})
    )


def _read_background(settings: ModelSettings, model: Model) -> pd.DataFrame:
    cells = pd.read_csv(
        settings.background, usecols=list(model.features), dtype="str", keep_default_na=False
    )
    return pd.DataFrame({name: reduce(cells[name], f) for name, f in model.features.items()})
