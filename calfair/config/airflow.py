"""How a monitor's DAG is built."""

from calfair.config.base import Section


class AirflowSettings(Section):
    retries: int = 2
