"""Notice that `model.path` holds a new model, and say from when it serves."""

from calfair.config import Monitor
from calfair.errors import ConfigError
from calfair.models.loading import load_model
from calfair.models.model import Model
from calfair.results.deployments import Deployment
from calfair.schedule import BEGINNING
from calfair.store.store import Store


def current_model(monitor: Monitor) -> Model | None:
    """The model at `model.path`, which may be newer than any in the store."""
    attributes = [monitor.columns.group, *monitor.other_attributes]
    return load_model(monitor.model, attributes=attributes) if monitor.model else None


def model_to_serve(store: Store) -> tuple[Model | None, Deployment | None]:
    """The model that serves the next leads, and the deployment that it still needs, if any.

    A model that was rolled back to serves until `model.path` changes.
    """
    model, live = current_model(store.monitor), store.timeline.live("model")
    if model and model.version == live.in_place_of:
        return store.models.load(live.model), None
    return model, release_of(store, model) if model else None


def release_of(store: Store, model: Model) -> Deployment | None:
    """The deployment that makes `model` live, unless it already is.

    It serves the leads after the last run, but never those it was trained on.
    """
    live, trained = store.timeline.live("model"), model.trained_through
    if live.model == model.version and not live.in_place_of:
        judged_after = max(live.trained_through or BEGINNING, live.live_from or BEGINNING)
        if (
            trained
            and trained > judged_after
            and len(store.leads.between(judged_after, trained, ["key"]))
        ):
            is_first = store.timeline.deployments("model")[0].model == model.version
            way = "run `calfair rebuild`" if is_first else "set a new `store.path`"
            raise ConfigError(
                f"`trained_through` is now {trained:%Y-%m-%d}, but the stored history judges model "
                f"{model.version} on leads before that. Restore it, or {way}."
            )
        return None
    moments = [each for each in (store.state.head, trained) if each]
    return Deployment(
        what="model",
        model=model.version,
        live_from=max(moments) if store.timeline.deployments("model") and moments else None,
        trained_through=trained,
        cut=model.cut,
    )
