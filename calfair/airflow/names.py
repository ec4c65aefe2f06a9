"""What a monitor is called in Airflow. No two of these ids can be equal, whatever the names."""

TAG = "calfair"
"""The tag of every DAG, and the group of every Asset."""
BROKEN = "broken_calfair_"
PAGE = "/calfair"
ACCEPT_CHANGES = "accept_changes"
REBUILD = "rebuild"
"""The parameters of a manual run."""


def dag_id(monitor_name: str) -> str:
    return f"calfair_{monitor_name}"


def approval_dag_id(monitor_name: str) -> str:
    return f"approve_calfair_{monitor_name}"


def asset_name(monitor_name: str) -> str:
    return f"calfair/{monitor_name}"
