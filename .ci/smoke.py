"""With an installed wheel: a scheduled run delivers its email, and the page needs a login."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

import calfair
from calfair.demo.leads import generate
from calfair.demo.local_airflow import LocalAirflow
from calfair.demo.receivers import free_port, inbox

MONITOR = """\
name: smoke
source: {path: leads.csv}
columns: {id: lead_id, time: created_at, group: country, outcome: collaboration, score: score}
decision: {threshold: 0.17}
notify: [{type: email, to: [sales@example.com], conn_id: smtp_default}]
"""

assert "site-packages" in calfair.__file__
now, port = datetime.now(UTC), free_port()
leads = generate(n=3000, start=now - timedelta(weeks=8), end=now, seed=0)
leads.rename(columns={"true_probability": "score"}).to_csv("leads.csv", index=False)
Path("monitor.yml").write_text(MONITOR)

with inbox() as mail:
    # Several jobs share the machine, and a task gives up on the API server after five seconds.
    patient = {"AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120"}
    airflow = LocalAirflow(Path("airflow-home"), {"AIRFLOW_CONN_SMTP_DEFAULT": mail.uri} | patient)
    airflow.create()
    dag_id = airflow.add(Path("monitor.yml"))
    with airflow.serve(port) as services:
        site = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120)
        assert site.get("/calfair/").status_code == 401
        password = json.loads(airflow.passwords_file.read_text())["admin"]
        token = site.post("/auth/token", json={"username": "admin", "password": password})
        site.headers["Authorization"] = f"Bearer {token.json()['access_token']}"

        def ended() -> list[dict]:
            runs = site.get(f"/api/v2/dags/{dag_id}/dagRuns").json().get("dag_runs", [])
            return [run for run in runs if run["end_date"]]

        services.wait_until(ended, patience=900)
        run = ended()[0]
        assert run["state"] == "success"
        assert "smoke" in mail.messages[0]["Subject"]
        assert "/monitors/smoke" in site.get("/calfair/").text
        report = site.get(f"/calfair/dags/{dag_id}/runs/{run['dag_run_id']}", follow_redirects=True)
        assert "Germany" in report.text
        assert site.get("/api/v2/plugins").json()["plugins"][0]["name"] == "calfair"
