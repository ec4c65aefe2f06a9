"""List the models and cuts that replaced others, for naming a cause and for verifying a fix."""

from datetime import timedelta
from itertools import pairwise

from calfair.diagnosis.releases import Release
from calfair.monitor.period.measure import Measurement
from calfair.schedule import start_of
from calfair.store.store import Store

_WITH_ITS_MODEL = timedelta(days=8)


def model_releases(store: Store, measured: Measurement) -> list[Release]:
    """Oldest first. A logged version dates from the day of its first lead."""
    monitor = store.monitor
    if monitor.model:
        starts = [
            (new.live_from, new.model)
            for old, new in pairwise(store.timeline.deployments("model"))
            if new.live_from and new.model != old.model
        ]
    else:
        first = measured.main.groupby("model")["day"].min().sort_values()
        later = first[first > first.min()]
        starts = [(start_of(monitor, day), version) for version, day in later.items() if version]
    return [
        Release(at.astimezone(monitor.zone), "model", version)
        for at, version in starts
        if at <= measured.span.end
    ]


def releases(store: Store, measured: Measurement) -> list[Release]:
    """The models, and the cuts that replaced another and were not just a new model's own."""
    models = model_releases(store, measured)
    # A call capacity sets a new cut in every period, which nobody ships.
    deployed = store.timeline.deployments("cut")
    stated = [each.as_stated() for each in deployed if each.decided_by != "top"]
    cuts = [
        Release(at.astimezone(store.monitor.zone), "cut", f"{new.cut:.4g}")
        for old, new in pairwise(stated)
        if (at := new.live_from) and at <= measured.span.end and new.cut not in (None, old.cut)
        if (new.model, new.applies_to) == (old.model, old.applies_to)
        if all(abs(at - model.at) > _WITH_ITS_MODEL for model in models)
    ]
    return [*models, *cuts]
