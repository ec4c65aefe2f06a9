"""Build the SQLAlchemy engine of a Connection.

PostgreSQL, MySQL and SQLite need no provider. For the others, the provider's hook opens the
driver's connection, as it does for Airflow's operators: the URLs that hooks give leave out TLS
settings, tokens and impersonation.
"""

import ssl
from typing import TYPE_CHECKING, Any

from calfair.connections.providers import provided, provider_errors
from calfair.connections.record import Connection
from calfair.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
_HOOKS = {
    "snowflake": ("snowflake", "hooks.snowflake:SnowflakeHook", "snowflake"),
    "databricks": ("databricks", "hooks.databricks_sql:DatabricksSqlHook", "databricks"),
    "trino": ("trino", "hooks.trino:TrinoHook", "trino"),
    "mssql": ("microsoft.mssql", "hooks.mssql:MsSqlHook", "mssql+pymssql"),
    "redshift": ("amazon", "aws.hooks.redshift_sql:RedshiftSQLHook", "redshift+redshift_connector"),
    "oracle": ("oracle", "hooks.oracle:OracleHook", "oracle+oracledb"),
    "mysql": ("mysql", "hooks.mysql:MySqlHook", "mysql+mysqldb"),
}
"""By connection type: the provider, its hook, and the dialect of the driver that the hook uses."""
_BIGQUERY = ("gcpbigquery", "google_cloud_platform")
_NOT_FOR_DRIVERS = {
    *("sqlalchemy_scheme", "sqlalchemy_query", "cursor", "client", "iam", "aws_conn_id"),
    *("azure_conn_id", "redshift", "redshift-serverless", "cluster-identifier", "workgroup-name"),
}
"""Extras that Airflow's hooks read themselves."""
_MYSQL_TLS = ("ssl", "ssl_mode")


def database_engine(database: "Connection | URL", **options: Any) -> "Engine":
    """The engine of a Connection or a URL. `options` go to `create_engine`."""
    from sqlalchemy import create_engine, event
    from sqlalchemy.exc import NoSuchModuleError

    try:
        if isinstance(database, Connection):
            url, more = _arguments(database)
        else:
            url = database.set(drivername=_DRIVERS.get(database.drivername, database.drivername))
            more = {"connect_args": _driver_arguments(url)}
        engine = create_engine(url, hide_parameters=True, **more | options)
    except (ImportError, NoSuchModuleError) as error:
        raise ConfigError(
            f"The database's driver is not installed ({error}). "
            "Install calfair[postgres], calfair[mysql] or its SQLAlchemy dialect."
        ) from None
    if isinstance(database, Connection) and "ssl" in more.get("connect_args", {}):
        event.listen(engine, "connect", lambda opened, _: _require_tls(opened, database))
    return engine


def database_url(connection: Connection) -> "URL":
    """The URL of a Connection's own fields. Extras go to the driver, which refuses unknown ones."""
    from sqlalchemy import URL

    extra, kind = connection.filled, connection.conn_type
    if kind == "sqlite":
        return URL.create("sqlite", database=connection.host or connection.schema)
    driver = extra.get("sqlalchemy_scheme") or _DRIVERS.get(kind, kind)
    apart = {*_NOT_FOR_DRIVERS, *(_MYSQL_TLS if driver.endswith("+pymysql") else ())}
    query = {name: value for name, value in extra.items() if name not in apart}
    query |= connection.nested("sqlalchemy_query") or {}
    return URL.create(
        driver,
        username=connection.login or None,
        password=connection.password or None,
        host=connection.host or None,
        port=connection.port,
        database=connection.schema or None,
        query={name: str(value) for name, value in query.items()},
    )


def _driver_arguments(url: "URL") -> dict[str, Any]:
    """The `connect_args` for a URL. Prepared statements collide behind PgBouncer."""
    return {"prepare_threshold": None} if url.get_driver_name() == "psycopg" else {}


def _arguments(connection: Connection) -> tuple["URL | str", dict[str, Any]]:
    kind, has_token = connection.conn_type, connection.is_set("iam")
    if kind in _BIGQUERY:
        return _bigquery(connection)
    names_driver = "sqlalchemy_scheme" in connection.filled
    if kind in _HOOKS and (has_token or not (names_driver or kind in _DRIVERS)):
        return _through_hook(connection, *_HOOKS[kind])
    url = database_url(connection)
    if has_token:
        url = _with_postgres_token(url, connection)
    arguments = _driver_arguments(url)
    if url.get_driver_name() == "pymysql":
        arguments |= _mysql_tls(connection)
    return url, {"connect_args": arguments}


def _through_hook(
    connection: Connection, provider: str, hook: str, dialect: str
) -> tuple[str, dict[str, Any]]:
    hook_class = provided(connection, provider, hook)

    def connect() -> Any:
        with provider_errors(connection):
            return hook_class(**{hook_class.conn_name_attr: connection.conn_id}).get_conn()

    # The URL only picks the dialect. Some dialects insist on a host in it, and none calls it.
    return f"{dialect}://unused.invalid", {"creator": connect}


def _bigquery(connection: Connection) -> tuple[str, dict[str, Any]]:
    hook_class = provided(connection, "google", "cloud.hooks.bigquery:BigQueryHook")
    with provider_errors(connection):
        hook = hook_class(gcp_conn_id=connection.conn_id, use_legacy_sql=False)
        client = hook.get_client(project_id=hook.project_id, location=hook.location)
    url = f"bigquery://{client.project}?user_supplied_client=true"
    return url, {"connect_args": {"client": client}}


def _with_postgres_token(url: "URL", connection: Connection) -> "URL":
    if url.get_backend_name() != "postgresql":
        raise connection.refusal("`iam` goes with the connection types postgres and mysql")
    hook_class = provided(connection, "postgres", "hooks.postgres:PostgresHook")
    with provider_errors(connection):
        hook = hook_class(postgres_conn_id=connection.conn_id)
        login, token, port = hook.get_iam_token(hook.get_connection(connection.conn_id))
    return url.set(username=login, password=token, port=port)


def _mysql_tls(connection: Connection) -> dict[str, Any]:
    """Say to PyMySQL what `ssl` and `ssl_mode` say to MySQL's own client."""
    files = connection.nested("ssl") or {}
    if not isinstance(files, dict) or set(files) - {"ca", "capath", "cert", "key", "cipher"}:
        raise connection.refusal("its extra `ssl` may hold ca, capath, cert, key and cipher")
    implied = "VERIFY_CA" if files.keys() & {"ca", "capath"} else "REQUIRED" if files else None
    mode = str(connection.filled.get("ssl_mode", implied or "PREFERRED")).upper()
    if mode == "DISABLED":
        return {"ssl_disabled": True}
    if mode == "PREFERRED" and not files:
        return {}
    if mode not in ("PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"):
        raise connection.refusal(f"MySQL has no `ssl_mode` {mode}")
    try:
        context = ssl.create_default_context(cafile=files.get("ca"), capath=files.get("capath"))
        if "cert" in files:
            context.load_cert_chain(files["cert"], files.get("key"))
        if "cipher" in files:
            context.set_ciphers(files["cipher"])
    except OSError as error:
        raise connection.refusal(f"its extra `ssl` cannot be loaded ({error.strerror})") from None
    # The certificates that MySQL makes for itself fail the strict checks of Python 3.13.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = mode == "VERIFY_IDENTITY"
    if not mode.startswith("VERIFY"):
        context.verify_mode = ssl.CERT_NONE
    return {"ssl": context}


def _require_tls(opened: Any, connection: Connection) -> None:
    """Before 1.2, PyMySQL goes on unencrypted when a server offers no TLS."""
    with opened.cursor() as cursor:
        cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
        if not any(cipher for _, cipher in cursor.fetchall()):
            raise connection.refusal("it asks for TLS, which the server does not offer")
