import socket
import stat
import sys

import psutil
import pytest

from calfair.demo.local_airflow import LocalAirflow
from calfair.demo.processes import services
from calfair.errors import CalfairError


def test_the_callers_own_airflow_is_never_touched(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "theirs"))
    monkeypatch.setenv("AIRFLOW_CONFIG", str(tmp_path / "theirs.cfg"))
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", f"sqlite:///{tmp_path}/theirs.db")
    airflow = LocalAirflow(tmp_path / "our home")
    airflow.create()
    assert [path.name for path in tmp_path.iterdir()] == ["our home"]
    for secret in (airflow.home / "airflow.cfg", airflow.passwords_file):
        assert stat.S_IMODE(secret.stat().st_mode) == 0o600


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(CalfairError, match=f"Port {port} cannot be used"):
            LocalAirflow.refuse_busy(port)


def test_a_service_that_ends_is_named_at_once(tmp_path):
    with services(tmp_path) as started:
        started.start("quitter", [sys.executable, "-c", "pass"], {})
        with pytest.raises(CalfairError, match=r"quitter ended. See .*quitter\.log"):
            started.wait_until(lambda: False)


def test_a_services_children_end_with_the_block(tmp_path):
    with services(tmp_path) as started:
        started.start("parent", ["/bin/sh", "-c", "/bin/sleep 600 & wait"], {})
        started.wait_until(started.processes["parent"].children)
        (child,) = started.processes["parent"].children()
    psutil.wait_procs([child], timeout=5)
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
