"""The Fairness page, for an Airflow that has calfair on its path but not installed.

An installed calfair registers the plugin itself, and Airflow records a second copy as an error.
"""

from importlib.metadata import entry_points

if not entry_points(group="airflow.plugins", name="calfair"):
    from calfair.airflow.plugin import CalfairPlugin  # noqa: F401
