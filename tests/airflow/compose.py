"""The services of docker-compose.yml as plain processes, with that file's commands and settings.

Only addresses and paths change: every host becomes loopback, every port a free one, and every
folder a temporary one. PostgreSQL is the exception, as its image has a start script of its own.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import NullPool, create_engine, make_url

from calfair.demo.processes import answers, services
from tests import servers
from tests.airflow.site import Site

ROOT = Path(__file__).parents[2]
_PORTS = ["5432", "6379", "8333", "1025", "8025", "8080"]
# In a container these have a network to themselves.
_INNER_PORTS = [
    *(f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")),
    "s3.port.grpc",
]


def config(env_file):
    """What Compose makes of the file, which it checks against the Compose specification."""
    command = [servers.need("docker-compose"), "--env-file", env_file, "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env={}, capture_output=True, text=True)


def make_secrets(env_file):
    command = [sys.executable, ROOT / "deploy" / "make_secrets.py", env_file]
    return subprocess.run(command, capture_output=True, text=True)


class Stack:
    def __init__(self, folder, project, postgres_url, started):
        self.folder, self.services = folder, started
        self.ports = {port: servers.free_port() for port in _PORTS}
        self.ports["5432"] = make_url(postgres_url).port
        self.project = self._moved(project)
        self.settings = self.project["services"]["worker"]["environment"]
        self.dags = Path(self.settings["AIRFLOW__CORE__DAGS_FOLDER"])
        for name in ("demo", "yours"):
            (self.dags / name).mkdir(parents=True)
        (folder / "data").mkdir()
        self._create_databases(postgres_url)

    def url(self, port):
        return f"http://127.0.0.1:{self.ports[port]}"

    def start(self, service, name=None, *more):
        command, environment = self._process(service, name or service)
        self.services.start(name or service, [*command, *more], environment)

    def run(self, service):
        command, environment = self._process(service, service)
        subprocess.run(command, env=environment, cwd=self.folder, check=True)

    def _process(self, service, name):
        """Each process has a home of its own, as each container has a disk of its own."""
        described = self.project["services"][service]
        command = [*(described.get("entrypoint") or []), *(described.get("command") or [service])]
        if "image" in described:
            command[0] = servers.need(command[0])
        machine = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
            "AIRFLOW_HOME": str(self.folder / "homes" / name),
            "TMPDIR": str(self.folder),
            "PYTHONPATH": str(ROOT),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        return command, machine | described["environment"]

    def _moved(self, project):
        text = json.dumps(project).replace("0.0.0.0", "127.0.0.1")
        text = re.sub(rf"(?<=[/@])({'|'.join(project['services'])})(?=:\d)", "127.0.0.1", text)
        text = re.sub(rf"\b({'|'.join(_PORTS)})\b", lambda port: str(self.ports[port[0]]), text)
        text = re.sub(r"/opt/airflow|(?<==)(?=/data)", lambda _: str(self.folder), text)
        return json.loads(text)

    def _create_databases(self, url):
        given = self.project["services"]["postgres"]["environment"]
        user, password = given["POSTGRES_USER"], given["POSTGRES_PASSWORD"]
        script = self.project["configs"]["ledger"]["content"].splitlines()
        engine = create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool)
        with engine.connect() as connection:
            connection.exec_driver_sql(f"CREATE ROLE {user} LOGIN SUPERUSER PASSWORD '{password}'")
            connection.exec_driver_sql(f"CREATE DATABASE {user} OWNER {user}")
        engine = create_engine(
            self.settings["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"],
            isolation_level="AUTOCOMMIT",
            poolclass=NullPool,
        )
        with engine.connect() as connection:
            # The test server's first user has the name that the script is about to use.
            connection.exec_driver_sql("ALTER ROLE calfair RENAME TO first_user")
            for statement in script:
                connection.exec_driver_sql(statement)


@contextmanager
def seeded(folder):
    """The stack up to the end of `migrate` and `seed`."""
    make_secrets(folder / ".env")
    project = json.loads(config(folder / ".env").stdout)
    with servers.postgres() as postgres_url, services(folder / "services") as started:
        stack = Stack(folder, project, postgres_url, started)
        inner = {name: servers.free_port() for name in _INNER_PORTS}
        sockets = ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        stack.start("s3", "s3", *sockets, *(f"-{name}={port}" for name, port in inner.items()))
        stack.start("redis")
        stack.start("mailpit")
        stack.run("migrate")
        started.wait_until(lambda: answers(f"{stack.url('8333')}/healthz"))
        stack.run("seed")
        yield stack
    for name, port in inner.items():  # SeaweedFS has no setting for where these go.
        Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


def start_airflow(stack, workers):
    stack.start("api-server")
    for name in workers:
        stack.start("worker", name, f"--celery-hostname={name}")
    stack.start("dag-processor")
    stack.services.wait_until(lambda: answers(f"{stack.url('8080')}/api/v2/version"))
    stack.start("scheduler")
    passwords = json.loads(stack.project["services"]["api-server"]["environment"]["PASSWORDS"])
    return Site(stack.url("8080"), passwords, stack.services)
