"""A private Airflow in one folder, on loopback. Nothing here imports Airflow itself."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from configparser import ConfigParser
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from glob import escape
from pathlib import Path
from typing import BinaryIO

from calfair.airflow import names
from calfair.config import load_monitor
from calfair.demo.processes import Services, answers, services
from calfair.errors import CalfairError

AIRFLOW = [sys.executable, "-m", "airflow"]

_DAG_FILE = '''\
"""The Airflow DAG of one calfair monitor."""

from calfair.airflow.dags import monitor_dags

globals().update(monitor_dags({folder!r}, [{pattern!r}], **{task_args!r}))
'''
_HELD_DAG_FILE = '''\
"""The Airflow DAG of one calfair monitor, whose first task waits for the demo."""

from calfair.airflow.dags import monitor_dags
from calfair.demo.hold import hold

globals().update(monitor_dags({folder!r}, [{pattern!r}], pre_execute=hold, **{task_args!r}))
'''
_FOLDER_DAG_FILE = '''\
"""One Airflow DAG for each calfair monitor file beside this one."""

from pathlib import Path

from calfair.airflow.dags import monitor_dags

globals().update(monitor_dags(Path(__file__).parent))
'''
_PASSWORDS = "passwords.json"
_SERVICES = [["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"]]
_TASK_STARTS = re.compile(r"\[DAG TEST\] starting task_id=(\w+)")


@dataclass(frozen=True)
class LocalAirflow:
    home: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    """More environment variables, such as `AIRFLOW_CONN_SMTP_DEFAULT`."""

    @property
    def passwords_file(self) -> Path:
        return self.home / _PASSWORDS

    @property
    def dags_folder(self) -> Path:
        return self.home / "dags"

    @property
    def exists(self) -> bool:
        return (self.home / "airflow.cfg").exists()

    @property
    def environment(self) -> dict[str, str]:
        """Without the caller's Airflow settings, which may point at a real installation."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("AIRFLOW__", "AIRFLOW_CONFIG"))
        }
        return {
            **inherited,
            "AIRFLOW_HOME": str(self.home.absolute()),
            "GX_ANALYTICS_ENABLED": "false",
            **self.variables,
        }

    def create(self) -> None:
        """Write the settings and make the database. This takes seconds and needs no monitor."""
        self.dags_folder.mkdir(parents=True, exist_ok=True)
        if not self.exists:
            _write_settings(self.home / "airflow.cfg")
            # Airflow would make up a password too, but write it to its log.
            self.passwords_file.touch(0o600)
            self.passwords_file.write_text(json.dumps({"admin": secrets.token_urlsafe(12)}))
        self.command("db", "migrate")

    def add(self, monitor_file: Path, *, held: bool = False) -> str:
        """Give the monitor a DAG, without retries since a person is waiting, and return its id."""
        dag_id = names.dag_id(load_monitor(monitor_file).name)
        self.dags_folder.mkdir(parents=True, exist_ok=True)
        write_dag_file(self.dags_folder / f"{dag_id}.py", monitor_file, held=held, retries=0)
        return dag_id

    def watch_dags_folder(self) -> None:
        """Give a DAG to each monitor file that is put in `dags_folder`."""
        if not (file := self.dags_folder / "monitors.py").exists():
            file.write_text(_FOLDER_DAG_FILE, encoding="utf-8")

    @staticmethod
    def refuse_busy(port: int) -> None:
        """Another Airflow on the port would answer in place of this one."""
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except (OSError, OverflowError) as error:
            raise CalfairError(f"Port {port} cannot be used. Choose another. {error}") from None

    @contextmanager
    def serve(self, port: int) -> Iterator[Services]:
        """Airflow's site, scheduler and DAG processor, from when the site answers."""
        url = f"http://127.0.0.1:{port}"
        address = {"AIRFLOW__API__PORT": str(port), "AIRFLOW__API__BASE_URL": url}
        with services(self.home.absolute() / "logs") as started:
            for arguments in _SERVICES:
                started.start(arguments[0], [*AIRFLOW, *arguments], self.environment | address)
                started.wait_until(lambda: answers(f"{url}/api/v2/version"))
            yield started

    def run_monitor(self, monitor_file: Path, as_of: datetime) -> None:
        """Make one real DAG run, without a scheduler."""
        self.command("dags", "test", self.add(monitor_file), as_of.isoformat())

    @contextmanager
    def run_monitor_after(
        self, monitor_file: Path, as_of: datetime, on_task: Callable[[str], None]
    ) -> Iterator[None]:
        """Make one real DAG run after this block, and none if the block fails.

        Airflow takes far longer to start than the run takes, so it makes its database and starts
        the first task beside the block. `on_task` is told the id of each later task as it starts.
        """
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as gate, ThreadPoolExecutor() as aside:

            def watch(line: str) -> None:
                if release.closed and (started := _TASK_STARTS.search(line)):
                    on_task(started[1])

            def run() -> None:
                self.create()
                dag_id = self.add(monitor_file, held=True)
                try:
                    self.command("dags", "test", dag_id, as_of.isoformat(), watch=watch, stdin=gate)
                finally:
                    self.add(monitor_file)

            with os.fdopen(writing, "wb") as release:
                running = aside.submit(run)
                yield
                release.write(b"go")
            running.result()

    def command(
        self,
        *arguments: str,
        watch: Callable[[str], None] = lambda line: None,
        stdin: BinaryIO | None = None,
    ) -> None:
        """Run `airflow` with these arguments, adding its output to `airflow.log`."""
        log_file = self.home / "airflow.log"
        with (
            log_file.open("a", encoding="utf-8") as log,
            subprocess.Popen(
                [*AIRFLOW, *arguments],
                cwd=self.home,
                env={**self.environment, "PYTHONUNBUFFERED": "1"},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            ) as process,
        ):
            for line in process.stdout or ():
                log.write(line)
                watch(line)
        if process.returncode:
            raise CalfairError(f"`airflow {' '.join(arguments)}` failed. See {log_file}.")


def write_dag_file(
    target: Path, monitor_file: Path, *, held: bool = False, **task_args: int
) -> None:
    folder, pattern = str(monitor_file.absolute().parent), escape(monitor_file.name)
    template = _HELD_DAG_FILE if held else _DAG_FILE
    text = template.format(folder=folder, pattern=pattern, task_args=task_args)
    target.write_text(text, encoding="utf-8")


def _write_settings(file: Path) -> None:
    settings = ConfigParser()
    settings.read_dict(
        {
            "core": {
                "load_examples": False,
                "dags_are_paused_at_creation": False,
                "parallelism": 2,
                "simple_auth_manager_passwords_file": file.absolute().with_name(_PASSWORDS),
                "hostname_callable": "socket.gethostname",  # the default asks DNS
                "fernet_key": urlsafe_b64encode(secrets.token_bytes(32)).decode(),
            },
            "api": {"host": "127.0.0.1", "secret_key": secrets.token_hex(32)},
            "api_auth": {"jwt_secret": secrets.token_hex(32)},
            "logging": {"colored_console_log": False},
            "workers": {"min_heartbeat_interval": 1},  # or a short task holds its slot for 5 s
        }
    )
    file.touch(0o600)
    with file.open("w", encoding="utf-8") as text:
        settings.write(text)
