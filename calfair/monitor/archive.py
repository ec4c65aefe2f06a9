"""The store's copy of each model, so that a lead can be judged by the one that served it."""

from datetime import datetime
from io import BytesIO
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from calfair.errors import ConfigError, ModelError
from calfair.models.loading import load_model
from calfair.models.model import Model
from calfair.monitor.periods import BEGINNING
from calfair.monitor.workspace import Workspace
from calfair.store.records import Switch

_loaded: dict[str, Model] = {}
"""By the copy's URL, which holds a hash of its content. Only the newest few are kept."""
_KEPT = 4


def current_model(work: Workspace) -> Model | None:
    """The model at `model.path`, which may be newer than any in the store."""
    monitor = work.monitor
    attributes = [monitor.columns.group, *monitor.other_attributes]
    return load_model(monitor.model, attributes=attributes) if monitor.model else None


def switch_to(work: Workspace, model: Model) -> Switch | None:
    """The switch that makes `model` live, unless it already is.

    It serves the leads after the last run, but never those it was trained on.
    """
    live, trained = work.timeline.live("model"), model.trained_through
    if live.model == model.version:
        judged_after = max(live.trained_through or BEGINNING, live.live_from or BEGINNING)
        if trained and trained > judged_after and work.leads.overlapping(judged_after, trained):
            raise ConfigError(
                f"`trained_through` is now {trained:%Y-%m-%d}, but the stored history judges model "
                f"{model.version} on leads before that. Restore it, or set a new `store.path`."
            )
        return None
    moments: list[datetime] = [each for each in (work.state.head, trained) if each]
    return Switch(
        what="model",
        model=model.version,
        live_from=max(moments) if work.timeline.switches("model") and moments else None,
        trained_through=trained,
        cut=model.cut,
    )


def keep_copy(work: Workspace, model: Model) -> None:
    packed = BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in model.files().items():
            archive.writestr(name, content)
    work.files.write(_name(model.version), packed.getvalue())
    remember(work, model)


def stored_model(work: Workspace, version: str) -> Model:
    if model := _loaded.get(work.files.url(_name(version))):
        return model
    if not work.monitor.model:
        raise ModelError("The monitor file has no `model` section, but its history has a model.")
    with TemporaryDirectory() as folder:
        ZipFile(BytesIO(work.files.read(_name(version)))).extractall(folder)
        # The copy describes itself; the monitor file may describe a later model by now.
        copy: dict[str, object] = {"path": folder, "features": {}, "trained_through": None}
        return remember(work, load_model(work.monitor.model.model_copy(update=copy)))


def remember(work: Workspace, model: Model) -> Model:
    url = work.files.url(_name(model.version))
    _loaded.pop(url, None)
    _loaded[url] = model
    for oldest in list(_loaded)[:-_KEPT]:
        del _loaded[oldest]
    return model


def _name(version: str) -> str:
    return f"models/{version}.zip"
