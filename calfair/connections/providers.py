"""Let an Airflow provider open its own kind of Connection, with its roles, key files and TLS.

A provider looks the Connection up again by its id: in Airflow, or else in `AIRFLOW_CONN_<ID>`.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pkgutil import resolve_name
from typing import Any

from calfair.connections.network import is_network_error, with_hosts_only
from calfair.connections.record import Connection
from calfair.errors import CalfairError, UnreachableSourceError


def provided(connection: Connection, provider: str, name: str) -> Any:
    """Import `module:name` from a provider such as `microsoft.azure`."""
    try:
        # Outside Airflow, this import sets up Airflow's logging, which would spoil `--json`.
        with redirect_stdout(sys.stdout if "airflow" in sys.modules else sys.stderr):
            return resolve_name(f"airflow.providers.{provider}.{name}")
    except ImportError as error:
        package = f"apache-airflow-providers-{provider.replace('.', '-')}"
        raise connection.refusal(f"it needs the package {package} ({error})") from None


@contextmanager
def provider_errors(connection: Connection) -> Iterator[None]:
    """Reword what a provider or its client raises, leaving out the secrets it may quote."""
    try:
        yield
    except CalfairError:
        raise
    except ImportError as error:
        raise connection.refusal(f"a package is missing ({error})") from None
    except Exception as error:
        kind = type(error).__name__
        if is_network_error(error):
            why = f"Cannot reach the server of connection {connection.conn_id!r}: {kind}."
            raise UnreachableSourceError(why) from None
        said = _without_secrets(str(error), connection).strip().partition("\n")[0][:200]
        raise connection.refusal(f"its provider raised {kind}: {said.rstrip('.')}") from None


def _without_secrets(text: str, connection: Connection) -> str:
    """Any extra may be a secret, and so may all of a URL but its host."""
    for value in filter(None, [connection.password, *connection.extra.values()]):
        for word in re.findall(r"[^\s\"']{6,}", str(value)):
            text = text.replace(word, "***")
    text = text.replace(connection.password, "***") if connection.password else text
    return with_hosts_only(text)
