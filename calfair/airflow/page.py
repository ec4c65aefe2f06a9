"""The routes of the Fairness page. Each needs a login, and shows only DAGs that the user may read.

Airflow mounts a plugin's routes with no check of its own.
"""

from contextlib import suppress
from typing import Annotated, Literal
from urllib.parse import urlencode, urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import Depends, FastAPI, Form, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from pydantic import BaseModel

from calfair.airflow import catalogue, forms, names, overview
from calfair.airflow.connections import from_airflow
from calfair.airflow.frame import frame_context
from calfair.airflow.links import page_url, report_url
from calfair.config import load_monitor
from calfair.errors import CalfairError, ConfigError, StoreError
from calfair.monitor.operations.waive import end_of, waive
from calfair.monitor.overdue import as_it_stands
from calfair.report.prometheus import exposition
from calfair.report.rendering import render
from calfair.results.run import Status
from calfair.schedule import to_moment

_PAGE = urlsplit(page_url("")).path
_LOGIN = f"{_PAGE.removesuffix(names.PAGE)}/api/v2/auth/login"


def _readable_dags(user: GetUserDep) -> set[str]:
    return get_auth_manager().get_authorized_dag_ids(user=user)


Readable = Annotated[set[str], Depends(_readable_dags)]


def _readable_monitor(name: str, dag_ids: Readable) -> overview.Listed:
    if found := catalogue.monitors(dag_ids, name):
        return found[0]
    raise HTTPException(403, "There is no such monitor, or you may not read its DAG.")


def _may_edit(listed: overview.Listed, user: GetUserDep) -> bool:
    return listed.dag_id in get_auth_manager().get_authorized_dag_ids(user=user, method="PUT")


ReadableMonitor = Annotated[overview.Listed, Depends(_readable_monitor)]


class WaiverForm(BaseModel):
    action: Literal["accept", "silence"]
    key: str
    token: str = ""
    reason: str = ""
    until: str = ""
    undo: bool = False


# Without `openapi_url` there are no /docs either, which a dependency would not guard.
app = FastAPI(
    openapi_url=None, dependencies=[Depends(_readable_dags)], default_response_class=HTMLResponse
)


@app.get("/")
def index(dag_ids: Readable) -> str:
    monitors, broken = catalogue.monitors(dag_ids), catalogue.broken_files(dag_ids)
    return overview.index_html(monitors, broken, from_airflow, page=_PAGE)


@app.get("/monitors/{name}")
def history(listed: ReadableMonitor, user: GetUserDep) -> str:
    token = forms.form_token(user, listed.name) if _may_edit(listed, user) else None
    return overview.monitor_html(listed, from_airflow, page=_PAGE, token=token)


@app.post("/monitors/{name}/waivers")
def accept_or_silence(
    listed: ReadableMonitor, user: GetUserDep, request: Request, form: Annotated[WaiverForm, Form()]
) -> RedirectResponse:
    if not _may_edit(listed, user):
        raise HTTPException(403, "Only a user who may edit this monitor's DAG can do that.")
    forms.refuse_foreign_form(request, form.token, user, listed.name)
    monitor = load_monitor(listed.file)
    try:
        waive(
            monitor,
            form.action,
            form.key,
            by=user.get_name(),
            reason=form.reason,
            until=end_of(monitor, form.until) if form.until else None,
            undo=form.undo,
            connect=from_airflow,
        )
    except ConfigError as error:
        raise HTTPException(400, f"Nothing was recorded. {error}") from None
    return RedirectResponse(f"{_PAGE}/monitors/{listed.name}", 303)


@app.get("/monitors/{name}/report")
def report(listed: ReadableMonitor, as_of: str = "", status: Status | None = None) -> str:
    monitor = load_monitor(listed.file)
    moment = to_moment(monitor, as_of, end_of_day=True) if as_of else None
    return overview.framed_report(monitor, moment, status, from_airflow, page=_PAGE)


@app.get("/dags/{dag_id}/runs/{run_id:path}")
def report_of_dag_run(
    dag_id: str, run_id: str, dag_ids: Readable, task_id: str | None = None
) -> RedirectResponse:
    """The report that the run published. A request for approval is about the latest."""
    if dag_id not in dag_ids:
        raise HTTPException(403, "There is no such DAG, or you may not read it.")
    if dag_id.startswith(prefix := names.approval_dag_id("")):
        return RedirectResponse(
            f"{_PAGE}/monitors/{dag_id.removeprefix(prefix)}/report#calibration"
        )
    if not (found := catalogue.reported(dag_id, run_id, task_id)):
        raise HTTPException(404, "This DAG run has not published a report.")
    name, as_of, status = found
    target = urlsplit(report_url(name, as_of))
    retriable = f"&status={status}" if status in ("invalid_data", "no_data") else ""
    return RedirectResponse(f"{target.path}?{target.query}{retriable}")


@app.get("/metrics")
def metrics(dag_ids: Readable) -> PlainTextResponse:
    """Every monitor's metrics. One that cannot be read is left out, to spare the others'."""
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
    """Say what is wrong. Someone who follows an alert's link is sent to log in, and then back."""
    back = request.url if request.method == "GET" else f"{_PAGE}/"
    login = f"{_LOGIN}?{urlencode({'next': back})}"
    anonymous = error.status_code == 401
    context = frame_context(_PAGE)
    page = render(
        "airflow_problem.html", problem=error.detail, login=anonymous and login, **context
    )
    headers = {"Refresh": f"0; url={login}"} if anonymous else None
    return HTMLResponse(page, error.status_code, headers)


@app.exception_handler(RequestValidationError)
def name_the_field(request: Request, error: RequestValidationError) -> HTMLResponse:
    problems = (f"`{each['loc'][-1]}`: {each['msg']}." for each in error.errors())
    return refuse(request, HTTPException(400, " ".join(problems)))


@app.exception_handler(CalfairError)
def explain(request: Request, error: CalfairError) -> HTMLResponse:
    return refuse(request, HTTPException(503 if isinstance(error, StoreError) else 404, str(error)))
