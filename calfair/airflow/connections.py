"""Look up a Connection wherever Airflow keeps it."""

from airflow.providers.common.compat.sdk import AirflowNotFoundException
from airflow.sdk import Connection as AirflowConnection

from calfair.connections import Connection
from calfair.errors import ConfigError


def from_airflow(conn_id: str) -> Connection:
    try:
        found = AirflowConnection.get(conn_id)
    except AirflowNotFoundException:
        raise ConfigError(
            f"Connection {conn_id!r} is not defined. Add it in Airflow, under Admin > Connections."
        ) from None
    return Connection(
        conn_type=found.conn_type or "",
        host=found.host or None,
        port=found.port,
        login=found.login or None,
        password=found.password or None,
        schema=found.schema or None,
        extra=found.extra_dejson,
        conn_id=conn_id,
    )
