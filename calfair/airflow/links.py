"""The way from a DAG run to its report."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

from airflow.providers.common.compat.sdk import conf
from airflow.sdk import BaseOperatorLink

from calfair.airflow import names


def page_url(path: str = "/") -> str:
    """The address of a path of the Fairness page.

    It is absolute where `[api] base_url` is set, else from the root of Airflow's site.
    """
    return f"{(conf.get('api', 'base_url', fallback='') or '').rstrip('/')}{names.PAGE}{path}"


def report_url(monitor_name: str, as_of: datetime) -> str:
    """A report's address, without a `+`, which the login of Airflow 3.1 turns into a space."""
    moment = as_of.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return page_url(f"/monitors/{monitor_name}/report?as_of={moment}")


class ReportLink(BaseOperatorLink):
    name = "Fairness report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        run = f"/dags/{ti_key.dag_id}/runs/{quote(ti_key.run_id, safe='')}"
        return page_url(f"{run}?{urlencode({'task_id': ti_key.task_id})}")
