"""One Airflow DAG for each calfair monitor file beside this one."""

from pathlib import Path

from calfair.airflow.dags import monitor_dags

globals().update(monitor_dags(Path(__file__).parent))
