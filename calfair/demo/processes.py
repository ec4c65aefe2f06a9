"""Long-running services as child processes that end when their block does."""

import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from calfair.errors import CalfairError


class Services:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.processes: dict[str, psutil.Popen] = {}

    def start(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        with (self.logs / f"{name}.log").open("ab") as log:
            self.processes[name] = psutil.Popen(
                command,
                cwd=self.logs,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_until(self, done: Callable[[], object], patience: float = 300) -> None:
        """Raises as soon as a service has ended, since `done` would then never come true."""
        deadline = time.monotonic() + patience
        while not done():
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise CalfairError(f"{name} ended. See {self.logs / f'{name}.log'}.")
            if time.monotonic() > deadline:
                raise CalfairError(f"Gave up after {patience:g} s. See the logs in {self.logs}.")
            time.sleep(0.2)

    def stop(self, *names: str, grace: float = 5) -> None:
        """Ask politely for `grace` seconds, then kill whatever is left, descendants included."""
        parents = [self.processes.pop(name) for name in names]
        family = [member for parent in parents for member in _family(parent)]
        for parent in parents if grace else ():
            with suppress(psutil.NoSuchProcess):
                parent.terminate()
        psutil.wait_procs(parents, timeout=grace)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        psutil.wait_procs(parents)


@contextmanager
def services(logs: Path) -> Iterator[Services]:
    logs.mkdir(parents=True, exist_ok=True)
    started = Services(logs)
    try:
        yield started
    finally:
        started.stop(*started.processes)


def answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def _family(parent: psutil.Process) -> list[psutil.Process]:
    try:
        return [parent, *parent.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []
