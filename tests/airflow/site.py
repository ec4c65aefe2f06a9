"""A running Airflow, used through its REST API as a person or a script would."""

import time
from dataclasses import dataclass
from urllib.parse import quote

import httpx

from calfair.demo.processes import Services

_PAUSE = 1
"""Seconds added between looks, each of which costs the site some CPU."""


@dataclass
class Site:
    url: str
    passwords: dict
    services: Services

    def __post_init__(self):
        self.admin = self.client("admin")

    def client(self, user=None):
        client = httpx.Client(base_url=self.url, trust_env=False, timeout=120)
        if user:
            login = {"username": user, "password": self.passwords[user]}
            token = client.post("/auth/token", json=login).json()["access_token"]
            client.headers["Authorization"] = f"Bearer {token}"
        return client

    def api(self, method, path, **body):
        response = self.admin.request(method, f"/api/v2{path}", json=body or None)
        assert response.is_success, response.text
        return response.json()

    def wait(self, find):
        """The first truthy answer of `find`."""
        found = []

        def look():
            time.sleep(_PAUSE * bool(found))
            found.append(find())
            return found[-1]

        self.services.wait_until(look, patience=900)
        return found[-1]

    def wait_for_dags(self, *dag_ids):
        self.wait(
            lambda: {dag["dag_id"] for dag in self.api("GET", "/dags")["dags"]} >= set(dag_ids)
        )

    def unpause(self, dag_id):
        self.api("PATCH", f"/dags/{dag_id}", is_paused=False)

    def trigger(self, dag_id, logical_date=None):
        logical_date = logical_date and logical_date.isoformat()
        return self.api("POST", f"/dags/{dag_id}/dagRuns", logical_date=logical_date)

    def runs(self, dag_id, **equal):
        runs = self.api("GET", f"/dags/{dag_id}/dagRuns?order_by=id")["dag_runs"]
        return [run for run in runs if equal.items() <= run.items()]

    def finished(self, dag_id, count=1, **equal):
        """The first `count` runs with these fields, once they have ended."""

        def find():
            runs = self.runs(dag_id, **equal)[:count]
            ended = [run for run in runs if run["state"] in ("success", "failed")]
            return ended if len(ended) == count else None

        return self.wait(find)

    def tasks(self, run):
        return self.api("GET", f"{path_of(run)}/taskInstances")["task_instances"]

    def states(self, run):
        return {task["task_id"]: task["state"] for task in self.tasks(run)}


def path_of(run):
    return f"/dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'], safe='')}"
