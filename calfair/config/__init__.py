"""The monitor file. Nothing here imports pandas, so a DAG file can load hundreds of them."""

from calfair.config.loading import load_monitor
from calfair.config.monitor import Monitor

__all__ = ["Monitor", "load_monitor"]
