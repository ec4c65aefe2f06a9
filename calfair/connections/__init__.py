"""Airflow Connections, and the database engines and file systems that they open."""

from calfair.connections.databases import database_engine, database_url
from calfair.connections.record import Connect, Connection, from_environment
from calfair.connections.storage import locate, options_for, storage_options

__all__ = [
    "Connect",
    "Connection",
    "database_engine",
    "database_url",
    "from_environment",
    "locate",
    "options_for",
    "storage_options",
]
