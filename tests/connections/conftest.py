import json
import socket

import pytest

from calfair.connections import from_environment
from calfair.demo.receivers import Reply
from tests import servers


@pytest.fixture
def define(monkeypatch, tmp_path):
    """Define a connection, where no client can find other credentials or leave this machine."""
    for name in ("AWS_PROFILE", "GOOGLE_APPLICATION_CREDENTIALS", "SSH_AUTH_SOCK"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "AIRFLOW_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-workers-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-workers-secret")
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **options):
        if host not in ("127.0.0.1", "localhost", socket.gethostname()):
            pytest.fail(f"A client looked for {host}.")
        return resolve(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)

    def define(uri=None, **fields):
        monkeypatch.setenv("AIRFLOW_CONN_OURS", uri or json.dumps(fields))
        return from_environment("ours")

    return define


@pytest.fixture
def google_key(tmp_path):
    """A service account's key file, whose tokens come from a server on this machine."""
    servers.certificate(tmp_path)
    token = json.dumps({"access_token": "test-only", "expires_in": 3600})
    with servers.webhook(lambda request: Reply(200, token)) as authority:
        yield {
            "type": "service_account",
            "project_id": "firm",
            "client_email": "calfair@firm.iam.gserviceaccount.com",
            "private_key": (tmp_path / "key.pem").read_text(),
            "token_uri": authority.url,
        }
