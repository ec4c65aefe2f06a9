"""Adds the Fairness page to Airflow. Every task loads this too, so the page is imported late."""

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.providers.common.compat.sdk import AirflowPlugin
from airflow.providers.common.compat.version_compat import get_base_airflow_version_tuple

from calfair.airflow import names
from calfair.airflow.links import page_url

_SCALES = (  # in a grey that shows on the light, the dark and the selected menu item
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#8593a8" '
    'stroke-width="1.7" stroke-linecap="round" stroke-linejoin="round">'
    '<path d="M12 3v18M7 21h10M4 7h16M5 7l-3 8q3 3 6 0zM19 7l-3 8q3 3 6 0z"/></svg>'
)
_HEADERS = [
    # Or Back would show a report after its reader has logged out.
    (b"cache-control", b"no-store"),
    # Or another site could frame the page and steer a click to one of its buttons.
    (b"content-security-policy", b"frame-ancestors 'self'"),
]


class _Page:
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from calfair.airflow.page import app

        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        await app(scope, receive, send_with_headers)


def _view(name: str, path: str, **options: Any) -> Any:
    return {
        "name": name,
        "href": urlsplit(page_url(path)).path,  # the login cookie belongs to the host in use
        "icon": f"data:image/svg+xml,{quote(_SCALES)}",
        **options,
    }


def _views() -> list[Any]:
    page = _view("Fairness", "/", destination="nav", url_route="fairness", nav_top_level=True)
    tab = _view(
        "Fairness report",
        "/dags/{DAG_ID}/runs/{RUN_ID}",
        destination="dag_run",
        url_route="fairness-report",
        applies_to={"dag.tags.name": [names.TAG]},
    )
    # Older releases ignore `applies_to`, and would put the tab on the runs of every DAG.
    return [page, tab] if get_base_airflow_version_tuple() >= (3, 4) else [page]


class CalfairPlugin(AirflowPlugin):
    name = "calfair"
    fastapi_apps = [{"name": "Fairness", "url_prefix": names.PAGE, "app": _Page()}]
    external_views = _views()
