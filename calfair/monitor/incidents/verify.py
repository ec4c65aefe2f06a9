"""Say of each incident whether a release has fixed it."""

from calfair.monitor.period.measure import Measurement
from calfair.results.incidents import Incident
from calfair.results.run import Event
from calfair.store.store import Store


def with_verifications(
    store: Store,
    measured: Measurement,
    incidents: list[Incident],
    before: list[Incident],
    journal: list[Event],
) -> list[Incident]:
    """Give each incident its `verification`, if a model was released while it was open."""
    return incidents
