"""Real servers for tests, each on a free loopback port. `.ci/servers` installs them.

`inbox()` gives `.uri` (for AIRFLOW_CONN_*), `.port` and `.messages`; `webhook()` gives `.url` and
`.requests`, each with `.json`.
"""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import httpx
import pytest

from calfair.demo.receivers import LOOPBACK, free_port, inbox, webhook

__all__ = [
    "alertmanager",
    "browser",
    "certificate",
    "free_port",
    "inbox",
    "mailpit",
    "mariadb",
    "need",
    "pgbouncer",
    "postgres",
    "redis",
    "s3",
    "webhook",
]

PASSWORD = "test-only-password"
_PATIENCE = 180
_PLACES = [
    Path(__file__).parents[1] / ".cache/servers/bin",
    *os.get_exec_path(),
    "/usr/sbin",
    *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
]


def need(program):
    """The program's path. Without it the test is skipped, or fails in CI."""
    if path := shutil.which(program, path=os.pathsep.join(map(str, _PLACES))):
        return path
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up(f"{program} is not installed; .ci/servers installs it")


@contextmanager
def postgres():
    """The SQLAlchemy URL of an empty database, as its superuser."""
    initdb, server, port = need("initdb"), need("postgres"), free_port()
    url = f"postgresql+psycopg://calfair:{PASSWORD}@{LOOPBACK}:{port}/postgres"
    with _home(drop_root=True) as home:
        (home.folder / "password").write_text(PASSWORD)
        home.run(initdb, "-Ddata", "-Ucalfair", "-Apassword", "--pwfile=password", "-NEUTF8")
        options = ["-Ddata", "-F", f"-h{LOOPBACK}", f"-p{port}", "-k", ""]
        with home.serve(server, *options, ready=lambda: _query(url), stop=signal.SIGQUIT):
            yield url


@contextmanager
def pgbouncer(url):
    """The URL of that database behind a pool of one connection, shared between transactions."""
    from sqlalchemy import make_url

    server, port, behind = need("pgbouncer"), free_port(), make_url(url)
    pooled = behind.set(port=port).render_as_string(hide_password=False)
    with _home(drop_root=True) as home:
        (home.folder / "users").write_text(f'"calfair" "{PASSWORD}"\n')
        (home.folder / "pool.ini").write_text(
            f"[databases]\n* = host={LOOPBACK} port={behind.port}\n"
            f"[pgbouncer]\nlisten_addr = {LOOPBACK}\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        with home.serve(server, "pool.ini", ready=lambda: _query(pooled)):
            yield pooled


def certificate(folder):
    """Write a self-signed `cert.pem` for loopback, and its `key.pem`. Give the former's path."""
    options = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = [need("openssl"), *options.split(), "-addext", f"subjectAltName=IP:{LOOPBACK}"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return str(folder / "cert.pem")


@contextmanager
def mariadb(tls=None):
    """The SQLAlchemy URL of an empty database. `tls` is the folder of a `certificate`."""
    install, server, port = need("mariadb-install-db"), need("mariadbd"), free_port()
    url = f"mysql+pymysql://calfair:{PASSWORD}@{LOOPBACK}:{port}/calfair?charset=utf8mb4"
    with _home(drop_root=True) as home:
        (home.folder / "init.sql").write_text(
            "CREATE DATABASE calfair CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON *.* TO calfair@'{LOOPBACK}' IDENTIFIED BY '{PASSWORD}';\n"
        )
        options = ["--no-defaults", f"--datadir={home.folder}/data", "--innodb-log-file-size=4M"]
        home.run(install, *options, "--skip-test-db", "--skip-name-resolve")
        options += [f"--bind-address={LOOPBACK}", f"--port={port}", "--skip-name-resolve"]
        options += [f"--socket={home.folder}/socket", f"--init-file={home.folder}/init.sql"]
        for name in ("cert", "key") if tls else ():
            (home.folder / name).write_text((tls / f"{name}.pem").read_text())
            options.append(f"--ssl-{name}={home.folder}/{name}")
        with home.serve(server, *options, ready=lambda: _query(url)):
            yield url


@contextmanager
def redis():
    """The URL of database 0."""
    server, client, port = need("redis-server"), need("redis-cli"), str(free_port())
    with (
        _home() as home,
        home.serve(
            *[server, "--bind", LOOPBACK, "--port", port, "--save", ""],
            ready=lambda: home.run(client, "-h", LOOPBACK, "-p", port, "ping"),
        ),
    ):
        yield f"redis://{LOOPBACK}:{port}/0"


@contextmanager
def alertmanager():
    """The base URL of an Alertmanager that tells nobody."""
    server, address = need("prometheus-alertmanager"), f"{LOOPBACK}:{free_port()}"
    with _home() as home:
        (home.folder / "am.yml").write_text("route: {receiver: none}\nreceivers: [{name: none}]\n")
        options = ["--config.file=am.yml", "--storage.path=data", "--cluster.listen-address="]
        options.append(f"--web.listen-address={address}")
        with home.serve(server, *options, ready=lambda: _get(f"http://{address}/-/ready")):
            yield f"http://{address}"


@contextmanager
def mailpit():
    """The SMTP port of a Mailpit, and the base URL of its pages and API."""
    server, port, address = need("mailpit"), free_port(), f"{LOOPBACK}:{free_port()}"
    options = [f"--smtp={LOOPBACK}:{port}", f"--listen={address}", "--database=mail.db"]
    options += ["--disable-version-check", "--smtp-disable-rdns"]
    with (
        _home() as home,
        home.serve(server, *options, ready=lambda: _get(f"http://{address}/readyz")),
    ):
        yield port, f"http://{address}"


@dataclass(frozen=True)
class Bucket:
    endpoint: str
    name: str = "calfair"
    key: str = "test-only-key"
    secret: str = PASSWORD

    @property
    def url(self):
        return f"s3://{self.name}"

    @property
    def options(self):
        """For s3fs."""
        return {"key": self.key, "secret": self.secret, "endpoint_url": self.endpoint}

    @property
    def connection(self):
        """The value for `AIRFLOW_CONN_<ID>`, as the Amazon provider has it."""
        fields = {"conn_type": "aws", "login": self.key, "password": self.secret}
        return json.dumps(fields | {"extra": {"endpoint_url": self.endpoint}})


@contextmanager
def s3():
    """An empty `Bucket` on a SeaweedFS that checks its keys."""
    server = need("weed")
    from s3fs import S3FileSystem

    parts = ["master", "volume", "filer", "s3"]
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    bucket = Bucket(f"http://{LOOPBACK}:{ports['s3.port']}")
    keys = [{"accessKey": bucket.key, "secretKey": bucket.secret}]
    options = ["server", "-s3", "-dir=.", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"]
    options += [f"-{name}={port}" for name, port in ports.items()]
    options += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
    options += ["-master.volumeSizeLimitMB=64", "-volume.max=64", "-volume.minFreeSpace=0"]
    options += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    options += ["-master.peers=none", "-master.heartbeatInterval=50ms"]
    with _home() as home, mock.patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true"):
        identity = {"name": "test", "credentials": keys, "actions": ["Admin"]}
        (home.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        with home.serve(server, *options, ready=lambda: _get(f"{bucket.endpoint}/healthz")):
            S3FileSystem(**bucket.options, skip_instance_cache=True).mkdir(bucket.name)
            yield bucket
    for part in parts:  # SeaweedFS has no setting for where these go.
        Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(True)


@contextmanager
def browser():
    """Playwright's `Browser` on the system's Chromium, which can reach only loopback."""
    chromium = need("chromium")
    from playwright.sync_api import sync_playwright

    offline = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}, EXCLUDE localhost"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=chromium, args=[offline, "--disable-gpu", "--disable-quic"]
        ) as launched,
    ):
        yield launched


@dataclass(frozen=True)
class _Home:
    """A server's folder, and the user it runs as."""

    folder: Path
    user: str | None

    def run(self, *command):
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    @contextmanager
    def serve(self, *command, ready, stop=signal.SIGKILL):
        log = self.folder / "server.log"
        with (
            log.open("w") as out,
            subprocess.Popen(
                command, cwd=self.folder, user=self.user, stdout=out, stderr=out
            ) as process,
        ):
            try:
                _wait(process, ready, log)
                yield
            finally:
                process.send_signal(stop)


@contextmanager
def _home(*, drop_root=False):
    """The databases refuse to run as root."""
    user = "nobody" if drop_root and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="calfair-", ignore_cleanup_errors=True) as folder:
        if user:
            shutil.chown(folder, user)
        yield _Home(Path(folder), user)


def _wait(process, ready, log):
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return ready()
        except Exception as error:
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{process.args[0]} did not start: {error}\n{log.read_text()[-3000:]}")
            time.sleep(0.1)


def _get(url):
    httpx.get(url, verify=False, trust_env=False).raise_for_status()


def _query(url):
    from sqlalchemy import NullPool, create_engine

    create_engine(url, poolclass=NullPool).connect().close()
