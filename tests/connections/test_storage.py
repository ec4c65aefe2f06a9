import asyncio
import json
import sys
from contextlib import contextmanager
from threading import Thread

import pytest

from calfair.connections import locate, options_for, storage_options
from calfair.demo.receivers import Reply
from calfair.errors import ConfigError
from tests import servers
from tests.sources.exports import Read, csv, monitor, save

ASSUMED = """<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
<AssumeRoleResult><Credentials><AccessKeyId>the-roles-key</AccessKeyId>
<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>
<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult>
</AssumeRoleResponse>"""
KEYS = {"aws_access_key_id": "our-key", "aws_secret_access_key": "our-secret"}
ROLE = {"role_arn": "arn:aws:iam::123456789012:role/reader", "region_name": "eu-west-1"}


def signers(define, **extra):
    """The access keys that signed the requests of one upload, in order."""
    pytest.importorskip("s3fs")
    with servers.webhook(lambda request: Reply(200, ASSUMED)) as aws:
        extra["endpoint_url"] = aws.url
        if "role_arn" in extra:  # The provider does not send STS to the common endpoint.
            extra["service_config"] = {"sts": {"endpoint_url": aws.url}}
        connection = define(conn_type="aws", extra=extra)
        fs, _ = locate("s3://lake/a", storage_options(connection))
        fs.call_s3("get_object", Bucket="lake", Key="a")
    signatures = [request.headers.get("Authorization", "") for request in aws.requests]
    return list(dict.fromkeys(each.partition("=")[2].partition("/")[0] for each in signatures))


def test_s3_requests_are_signed_with_the_keys_in_the_extras(define):
    assert signers(define, **KEYS) == ["our-key"]


@pytest.mark.parametrize("path", ["gs://lake/leads.csv", "lake/leads.csv"])
def test_a_connection_for_another_kind_of_path_is_refused(define, path):
    connection = define(conn_type="aws", extra=KEYS)
    assert options_for("s3://lake/leads.csv", "lake", lambda _: connection)["key"] == "our-key"
    with pytest.raises(ConfigError, match="starts with s3://"):
        options_for(path, "lake", lambda _: connection)


def test_s3_requests_are_signed_as_the_role(define):
    pytest.importorskip("airflow.providers.amazon")
    assert signers(define, **KEYS, **ROLE) == ["our-key", "the-roles-key"]


def test_s3_requests_go_unsigned_if_the_connection_says_so(define):
    pytest.importorskip("airflow.providers.amazon")
    assert signers(define, config_kwargs={"signature_version": "unsigned"}) == [""]


def test_a_role_without_its_provider_is_refused_and_never_ignored(define, monkeypatch):
    monkeypatch.setitem(sys.modules, "airflow.providers.amazon.aws.fs.s3", None)
    monkeypatch.setitem(sys.modules, "airflow.providers.amazon", None)
    with pytest.raises(ConfigError, match="apache-airflow-providers-amazon"):
        storage_options(define(conn_type="aws", extra=ROLE))


@pytest.mark.parametrize("conn_type", ["aws", "generic"])
def test_a_login_that_cannot_be_used_is_refused(define, conn_type):
    with pytest.raises(ConfigError, match="'ours' cannot be used"):
        storage_options(define(conn_type=conn_type, login="only-a-name"))


def test_google_storage_gets_the_key_file(define, google_key, tmp_path):
    key = save(tmp_path / "key.json", json.dumps(google_key))
    connection = define(conn_type="google_cloud_platform", extra={"key_path": str(key)})
    pytest.importorskip("airflow.providers.google")
    pytest.importorskip("gcsfs")
    fs, _ = locate("gs://lake/leads", storage_options(connection))
    assert fs.credentials.credentials.service_account_email == google_key["client_email"]


@pytest.mark.parametrize(
    "fields",
    [
        {"login": "firm", "password": "dGVzdA=="},
        {"host": "https://firm.blob.core.windows.net", "extra": {"shared_access_key": "dGVzdA=="}},
    ],
)
def test_azure_storage_gets_the_login(define, fields):
    connection = define(conn_type="wasb", **fields)
    pytest.importorskip("airflow.providers.microsoft.azure.fs.adls")
    pytest.importorskip("adlfs")
    fs, _ = locate("abfs://lake@firm.dfs.core.windows.net/leads", storage_options(connection))
    assert (fs.account_name, fs.account_key) == ("firm", "dGVzdA==")


@pytest.mark.parametrize(
    "fields",
    [
        {"host": "firm.blob.core.usgovcloudapi.net", "login": "firm", "password": "dGVzdA=="},
        {"host": "a-directory-id", "login": "firm", "password": "dGVzdA=="},
        {"extra": {"sas_token": "https://firm.blob.core.windows.net/?sv=1&sig=a"}},
        {
            "host": "https://firm.blob.core.chinacloudapi.cn",
            "login": "app",
            "password": "secret",
            "extra": {"tenant_id": "tenant"},
        },
    ],
)
def test_azure_storage_has_the_server_that_the_providers_hook_has(define, fields):
    connection = define(conn_type="wasb", **fields)
    wasb = pytest.importorskip("airflow.providers.microsoft.azure.hooks.wasb")
    pytest.importorskip("adlfs")
    fs, _ = locate("abfs://lake/leads", storage_options(connection))
    assert fs.service_client.url == wasb.WasbHook("ours").get_conn().url


@contextmanager
def sftp(folder):
    """The port and public host key of an SFTP server, which serves only that folder."""
    asyncssh = pytest.importorskip("asyncssh")

    class Logins(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == ("calfair", servers.PASSWORD)

    async def start():
        return await asyncssh.listen(
            "127.0.0.1",
            port=0,
            server_factory=Logins,
            server_host_keys=[key],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(folder)),
        )

    key, loop = asyncssh.generate_private_key("ssh-ed25519"), asyncio.new_event_loop()
    server = loop.run_until_complete(start())
    Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield server.get_port(), key.export_public_key().decode()
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)


def test_sftp_logs_in_checks_the_host_key_and_reads_a_file_once(define, tmp_path):
    pytest.importorskip("airflow.providers.ssh")
    save(tmp_path / "served/in/leads.csv", csv(), age=10**6)
    leads = monitor(tmp_path, {"path": "sftp://127.0.0.1/in/*.csv", "conn_id": "ours"})
    login = {"conn_type": "sftp", "login": "calfair", "password": servers.PASSWORD}
    with sftp(tmp_path / "served") as (port, key), sftp(tmp_path / "served") as (other, _):
        extra = {"host_key": key, "look_for_keys": False}
        define(**login, host="127.0.0.1", port=port, extra=extra)
        (first := Read(leads)).assert_is_the_export()
        assert Read(leads, first).ids == []
        define(**login, host="127.0.0.1", port=other, extra=extra)
        with pytest.raises(ConfigError, match="BadHostKey"):
            Read(leads)
