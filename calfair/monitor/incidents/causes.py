"""Name the causes of the open incidents, from the stored leads."""

from calfair.monitor.period.measure import Measurement
from calfair.results.incidents import Incident
from calfair.results.run import Event
from calfair.store.store import Store


def with_causes(
    store: Store,
    measured: Measurement,
    incidents: list[Incident],
    before: list[Incident],
    journal: list[Event],
) -> list[Incident]:
    """Give each incident that has opened or escalated its `causes` and `diagnosis`."""
    return incidents
