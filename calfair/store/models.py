"""The store's copy of each model, so that a lead can be judged by the one that served it."""

from datetime import datetime
from io import BytesIO
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from calfair.errors import ConfigError, ModelError
from calfair.models.loading import load_model
from calfair.models.model import Model
from calfair.schedule import BEGINNING
from calfair.store.records import Deployment
from calfair.store.store import Store

_loaded: dict[str, Model] = {}
"""By the copy's URL, which holds a hash of its content. Only the newest few are kept."""
_KEPT = 4


def current_model(store: Store) -> Model | None:
    """The model at `model.path`, which may be newer than any in the store."""
    monitor = store.monitor
    attributes = [monitor.columns.group, *monitor.other_attributes]
    return load_model(monitor.model, attributes=attributes) if monitor.model else None


def deployment_of(store: Store, model: Model) -> Deployment | None:
    """The switch that makes `model` live, unless it already is.

    It serves the leads after the last run, but never those it was trained on.
    """
    live, trained = store.timeline.live("model"), model.trained_through
    if live.model == model.version:
        judged_after = max(live.trained_through or BEGINNING, live.live_from or BEGINNING)
        if trained and trained > judged_after and store.leads.overlapping(judged_after, trained):
            raise ConfigError(
                f"`trained_through` is now {trained:%Y-%m-%d}, but the stored history judges model "
                f"{model.version} on leads before that. Restore it, or set a new `store.path`."
            )
        return None
    moments: list[datetime] = [each for each in (store.state.head, trained) if each]
    return Deployment(
        what="model",
        model=model.version,
        live_from=max(moments) if store.timeline.deployments("model") and moments else None,
        trained_through=trained,
        cut=model.cut,
    )


def keep_copy(store: Store, model: Model) -> None:
    packed = BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in model.files().items():
            archive.writestr(name, content)
    store.files.write(_name(model.version), packed.getvalue())
    remember(store, model)


def stored_model(store: Store, version: str) -> Model:
    if model := _loaded.get(store.files.url(_name(version))):
        return model
    if not store.monitor.model:
        raise ModelError("The monitor file has no `model` section, but its history has a model.")
    with TemporaryDirectory() as folder:
        ZipFile(BytesIO(store.files.read(_name(version)))).extractall(folder)
        # The copy describes itself; the monitor file may describe a later model by now.
        copy: dict[str, object] = {"path": folder, "features": {}, "trained_through": None}
        return remember(store, load_model(store.monitor.model.model_copy(update=copy)))


def remember(store: Store, model: Model) -> Model:
    url = store.files.url(_name(model.version))
    _loaded.pop(url, None)
    _loaded[url] = model
    for oldest in list(_loaded)[:-_KEPT]:
        del _loaded[oldest]
    return model


def _name(version: str) -> str:
    return f"models/{version}.zip"
