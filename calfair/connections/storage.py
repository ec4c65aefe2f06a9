"""Build the fsspec file system of a Connection."""

from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from calfair.connections.providers import provided, provider_errors
from calfair.connections.record import Connect, Connection
from calfair.errors import ConfigError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


class _Kind(NamedTuple):
    """A kind of file system."""

    schemes: tuple[str, ...]
    get_fs: tuple[str, str] | None = None
    """The Airflow provider that opens it, and its function."""


_S3 = _Kind(("s3", "s3a"), ("amazon", "aws.fs.s3:get_fs"))
_GCS = _Kind(("gs", "gcs"), ("google", "cloud.fs.gcs:get_fs"))
_AZURE = _Kind(("abfs", "abfss", "az", "adl"), ("microsoft.azure", "fs.adls:get_fs"))
_SFTP = _Kind(("sftp", "ssh"))
_KINDS = {
    **dict.fromkeys(("aws", "s3"), _S3),
    "google_cloud_platform": _GCS,
    **dict.fromkeys(("wasb", "adls", "azure", "azure_data_lake"), _AZURE),
    **dict.fromkeys(("sftp", "ssh"), _SFTP),
    "ftp": _Kind(("ftp",)),
    "smb": _Kind(("smb",)),
}
"""By connection type."""
_PLAIN_AWS = {
    *("aws_access_key_id", "aws_secret_access_key", "aws_session_token"),
    *("endpoint_url", "region_name", "verify"),
}
"""The extras of an `aws` connection that need no provider."""


def options_for(location: str, conn_id: str | None, connect: Connect) -> dict[str, Any]:
    """The options for `locate`, from a connection that must be of the location's kind."""
    if not conn_id:
        return {}
    connection = connect(conn_id)
    kind = _KINDS.get(connection.conn_type)
    # fsspec chains URLs, as in `zip://*.csv::s3://bucket/a.zip`.
    if kind and urlsplit(location.rpartition("::")[2]).scheme not in kind.schemes:
        raise connection.refusal(
            f"its type {connection.conn_type} needs a path that starts with {kind.schemes[0]}://"
        )
    return storage_options(connection)


def storage_options(connection: Connection) -> dict[str, Any]:
    """The options for `locate`. A type that no provider knows gives its extras as they are."""
    kind = _KINDS.get(connection.conn_type)
    if kind is _S3:
        return _s3(connection)
    if kind in (_GCS, _AZURE):
        return _of_provider(connection, _azure(connection) if kind is _AZURE else {})
    if kind is _SFTP:
        hook_class = provided(connection, "ssh", "hooks.ssh:SSHHook")
        with provider_errors(connection):
            return {"ssh_client": hook_class(ssh_conn_id=connection.conn_id).get_conn()}
    login = {"username": connection.login, "password": connection.password}
    if kind:
        fields = login | {"host": connection.host, "port": connection.port}
        return {name: value for name, value in fields.items() if value} | connection.filled
    if any(login.values()):
        raise connection.refusal(
            f"no file system takes a login from the type {connection.conn_type!r}. Use one of "
            f"{', '.join(_KINDS)}, or put fsspec's options in extras"
        )
    return connection.filled


def locate(location: str, options: dict[str, Any]) -> tuple["AbstractFileSystem", str]:
    """The file system of a path or URL, and the path within it."""
    import fsspec

    if "ssh_client" in options:
        from calfair.connections.sftp import OpenSFTP

        return OpenSFTP(options["ssh_client"]), OpenSFTP._strip_protocol(location)
    try:
        return fsspec.url_to_fs(location, **options)
    except TypeError as error:  # Also when the URL names another host or account.
        raise ConfigError(f"The path and its connection do not fit together: {error}.") from None


def _s3(connection: Connection) -> dict[str, Any]:
    extra = connection.filled
    verify = extra.get("verify")
    client = {"verify": {"true": True, "false": False}.get(str(verify).lower(), verify)}
    if extra.keys() - _PLAIN_AWS:
        if (connection.nested("service_config") or {}).get("s3", {}).get("signer"):
            raise connection.refusal("a remote `signer` is not supported")
        options = _of_provider(connection, {}) | {"client_kwargs": client}
        # The provider's hook knows this word, and its file system does not.
        config = dict(options["config_kwargs"])
        if config.get("signature_version") == "unsigned":
            del config["signature_version"]
            options |= {"anon": True, "config_kwargs": config}
        return options
    key, secret = connection.login, connection.password
    if not (key and secret):
        key = key or extra.get("aws_access_key_id")
        secret = secret or extra.get("aws_secret_access_key")
    if bool(key) != bool(secret):
        raise connection.refusal("it has only one of an access key id and its secret")
    return {
        "key": key,
        "secret": secret,
        "token": extra.get("aws_session_token"),
        "endpoint_url": extra.get("endpoint_url"),
        "client_kwargs": client | {"region_name": extra.get("region_name")},
    }


def _azure(connection: Connection) -> dict[str, Any]:
    """The account, server and login as Azure's hooks find them, which its file system does not."""
    extra, address = connection.filled, connection.host or ""
    options = {"account_key": extra["shared_access_key"]} if "shared_access_key" in extra else {}
    if str(extra.get("sas_token")).startswith("https://"):
        address, _, options["sas_token"] = extra["sas_token"].partition("?")
    if "anon" in extra:
        options["anon"] = connection.is_set("anon")
    if tenant := extra.get("tenant_id") or extra.get("tenantId") or extra.get("tenant"):
        options |= {"tenant_id": tenant, "account_key": extra.get("account_key")}
        options |= {"client_id": connection.login, "client_secret": connection.password}
    server = urlsplit(address if "://" in address else f"https://{address}")
    if server.scheme != "https" and "connection_string" not in extra:
        raise connection.refusal("a host without TLS needs the extra `connection_string`")
    account, _, domain = server.netloc.partition(".")
    if domain and "account_host" not in extra:
        options["account_host"] = server.netloc.replace(".dfs.", ".blob.", 1)
    # A service principal's login is not the account. Otherwise a host without dots is not.
    name = account if domain or tenant else connection.login or account
    return options | {"account_name": extra.get("account_name") or name or None}


def _of_provider(connection: Connection, options: dict[str, Any]) -> dict[str, Any]:
    home = _KINDS[connection.conn_type].get_fs
    assert home
    get_fs = provided(connection, *home)
    with provider_errors(connection):
        return dict(get_fs(connection.conn_id, options).storage_options)
