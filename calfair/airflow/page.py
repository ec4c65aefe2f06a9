"""The routes of the Fairness page. Each needs a login, and shows only DAGs that the user may read.

Airflow mounts a plugin's routes with no check of its own.
"""

from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode, urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from pydantic import AwareDatetime

from calfair.airflow import catalogue, names, overview
from calfair.airflow.connections import from_airflow
from calfair.airflow.links import page_url, report_url
from calfair.config import load_monitor
from calfair.errors import CalfairError, StoreError
from calfair.monitor.overdue import as_it_stands
from calfair.monitor.reports import report_html
from calfair.report.prometheus import exposition
from calfair.report.rendering import render

_PAGE = urlsplit(page_url("")).path
_LOGIN = f"{_PAGE.removesuffix(names.PAGE)}/api/v2/auth/login"


def _readable_dags(user: GetUserDep) -> set[str]:
    return get_auth_manager().get_authorized_dag_ids(user=user)


Readable = Annotated[set[str], Depends(_readable_dags)]


def _readable_monitor(name: str, dag_ids: Readable) -> overview.Listed:
    if found := catalogue.monitors(dag_ids, name):
        return found[0]
    raise HTTPException(403, "There is no such monitor, or you may not read its DAG.")


ReadableMonitor = Annotated[overview.Listed, Depends(_readable_monitor)]

# Without `openapi_url` there are no /docs either, which a dependency would not guard.
app = FastAPI(
    openapi_url=None, dependencies=[Depends(_readable_dags)], default_response_class=HTMLResponse
)


@app.get("/")
def index(dag_ids: Readable) -> str:
    monitors, broken = catalogue.monitors(dag_ids), catalogue.broken_files(dag_ids)
    return overview.index_html(monitors, broken, from_airflow, page=_PAGE)


@app.get("/monitors/{name}")
def history(listed: ReadableMonitor) -> str:
    return overview.monitor_html(listed, from_airflow, page=_PAGE)


@app.get("/monitors/{name}/report")
def report(listed: ReadableMonitor, as_of: AwareDatetime | None = None) -> str:
    return report_html(load_monitor(listed.file), as_of, connect=from_airflow)


@app.get("/dags/{dag_id}/runs/{run_id:path}")
def report_of_dag_run(
    dag_id: str, run_id: str, dag_ids: Readable, task_id: str | None = None
) -> RedirectResponse:
    if dag_id not in dag_ids:
        raise HTTPException(403, "There is no such DAG, or you may not read it.")
    if not (found := catalogue.reported(dag_id, run_id, task_id)):
        raise HTTPException(404, "This DAG run has not published a report.")
    target = urlsplit(report_url(*found))
    return RedirectResponse(f"{target.path}?{target.query}")


@app.get("/metrics")
def metrics(dag_ids: Readable) -> PlainTextResponse:
    """A monitor that cannot be read is left out, so that it does not take the others' series."""
    runs = []
    for listed in catalogue.monitors(dag_ids):
        with suppress(CalfairError):
            monitor = load_monitor(listed.file)
            if run := overview.latest_run(monitor, from_airflow):
                runs.append(as_it_stands(monitor, run))
    text = exposition(runs)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")


@app.exception_handler(HTTPException)
def refuse(request: Request, error: HTTPException) -> HTMLResponse:
    """Someone who follows an alert's link is sent to log in, and then back."""
    login = f"{_LOGIN}?{urlencode({'next': request.url})}"
    anonymous = error.status_code == 401
    page = render(
        "airflow_problem.html", problem=error.detail, login=anonymous and login, page=_PAGE
    )
    headers = {"Refresh": f"0; url={login}"} if anonymous else None
    return HTMLResponse(page, error.status_code, headers)


@app.exception_handler(CalfairError)
def explain(request: Request, error: CalfairError) -> HTMLResponse:
    return refuse(request, HTTPException(503 if isinstance(error, StoreError) else 404, str(error)))
