"""Read the layout of a data lake: Hive partitions, and which files of a Delta table are live."""

import json
import posixpath
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from fsspec import AbstractFileSystem

from calfair.connections.network import is_network_error
from calfair.errors import ConfigError, DataError, MissingSourceError

_LOG = "_delta_log"
_OTHER_FORMATS = {
    "metadata": ("an Iceberg table", r".*\.metadata\.json(\.gz)?"),
    ".hoodie": ("a Hudi table", r"hoodie\.properties"),
    "snapshot": ("a Paimon table", r"snapshot-\d+"),
    "_versions": ("a Lance table", r"\d+\.manifest"),
    "_spark_metadata": ("the output of a Spark stream", r"\d+(\.compact)?"),
}
"""By the folder that holds its log: the format, and the name of a file in that folder."""
_HIVE_TRANSACTION = re.compile(r"/(base_\d{7,}|(delete_)?delta_\d{7,}_\d{7,})[^/]*/")
_NEVER_IN_A_TABLE = re.compile(r"(?i)\.(csv|tsv|txt|jsonl|ndjson|xls.?|ods)(\.\w+)?$")
_PARTITIONS = re.compile(r"(/[^/]+=[^/]*)+$")
_DEPTH = 5
"""How far above its files a table's log is looked for, not counting partitions."""
_READABLE_FEATURES = {"timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck"}


@dataclass(frozen=True)
class LiveFile:
    path: str
    modified: float
    implied: dict[str, pa.Scalar]
    """Each column of the table, with its value in case the file lacks it."""
    version: int
    """Of the table. A restore makes an old file live again, under a new version."""


def partition_values(path: str) -> dict[str, pa.Scalar]:
    """The columns that folders such as `country=RS` give a file."""
    pairs = re.findall(r"([^/=]+)=([^/]*)(?=/)", path)
    return {
        unquote(name): pa.scalar(None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text))
        for name, text in pairs
    }


def delta_table_of(fs: AbstractFileSystem, paths: Collection[str], root: str) -> str | None:
    """The folder of the Delta table that these files are in, if any. Other formats are refused.

    Such a folder keeps replaced and deleted rows, so reading it as loose files would count them.
    """
    folders: set[str] = set()
    for path in paths:
        if _HIVE_TRANSACTION.search(path):
            raise _refusal("a transactional Hive table")
        if not _NEVER_IN_A_TABLE.search(path):
            folder = _PARTITIONS.sub("", posixpath.dirname(path))
            folders.update(map(str, [folder, *PurePosixPath(folder).parents[:_DEPTH]]))
    folders -= {"", ".", "/"}
    tables = []
    for folder in sorted(folders):
        entries = _logs(fs, folder, is_listed=f"{folder}/".startswith(root))
        if _LOG in entries:  # It may have Iceberg's log as well, for other readers.
            tables.append(folder)
            continue
        for log in entries & _OTHER_FORMATS.keys():
            name, pattern = _OTHER_FORMATS[log]
            if any(re.fullmatch(pattern, file) for file in _names(fs, f"{folder}/{log}")):
                raise _refusal(name)
    if tables and not all(path.startswith(f"{tables[0]}/") for path in paths):
        raise ConfigError("`source.path` matches a Delta table and other files. Name the table.")
    return tables[0] if tables else None


def live_files(fs: AbstractFileSystem, table: str) -> list[LiveFile]:
    """The files of a Delta table's newest version, oldest first."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise ConfigError("`source.path` is a Delta table. Install calfair[delta].") from None

    # Given a copy of the log, the library needs no credentials of its own.
    with TemporaryDirectory() as copy:
        _copy_log(fs, f"{table}/{_LOG}", Path(copy, _LOG))
        try:
            delta = DeltaTable(copy)
            _refuse_unreadable(delta)
            blanks = {column.name: pa.scalar(None) for column in delta.schema().fields}
            added, version = pa.table(delta.get_add_actions()), delta.version()
        except DeltaError as error:
            why = str(error).partition("\n")[0].replace(copy, "")
            raise DataError(f"Cannot read the Delta table's log: {why}") from None
    if not len(added):
        raise MissingSourceError(f"Version {version} of the Delta table has no rows.")
    files = []
    for at, path in enumerate(added["path"].to_pylist()):
        if "://" in path or path.startswith(("/", "file:")):
            raise _refusal("a shallow clone of a Delta table")
        partition = added["partition"][at] if "partition" in added.column_names else {}
        modified = added["modification_time"][at].cast(pa.int64()).as_py() / 1000
        implied = blanks | dict(partition)
        files.append(LiveFile(f"{table}/{unquote(path)}", modified, implied, version))
    return sorted(files, key=lambda file: (file.modified, file.path))


def _copy_log(fs: AbstractFileSystem, log: str, target: Path) -> None:
    """Copy the last checkpoint and the commits since."""
    start = 0
    with suppress(FileNotFoundError, ValueError):
        start = json.loads(fs.cat_file(f"{log}/_last_checkpoint"))["version"]
    names = _names(fs, log)
    wanted = [name for name in names if re.match(r"\d{20}\.", name) and int(name[:20]) >= start]
    if "_sidecars" in names:
        wanted += [f"_sidecars/{name}" for name in _names(fs, f"{log}/_sidecars")]
    (target / "_sidecars").mkdir(parents=True)
    for name in wanted:
        fs.get_file(f"{log}/{name}", str(target / name))


def _refuse_unreadable(delta: Any) -> None:
    features = set(delta.protocol().reader_features or ()) - _READABLE_FEATURES - {"columnMapping"}
    if delta.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    if features:
        raise _refusal(f"a Delta table with {' and '.join(sorted(features))}")


def _logs(fs: AbstractFileSystem, folder: str, *, is_listed: bool) -> set[str]:
    """The log folders in a folder. One above the source may be vast, or closed to its login."""
    logs = {_LOG, *_OTHER_FORMATS}
    if is_listed:
        return logs.intersection(_names(fs, folder))
    try:
        return {log for log in logs if _names(fs, f"{folder}/{log}")}
    except Exception as error:  # Each store's client has its own for "forbidden".
        if is_network_error(error):
            raise
        return set()


def _names(fs: AbstractFileSystem, folder: str) -> list[str]:
    try:
        paths = fs.ls(folder, detail=False)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [posixpath.basename(path.rstrip("/")) for path in paths if path != folder]


def _refusal(what: str) -> ConfigError:
    return ConfigError(
        f"`source.path` is {what}, whose files do not say which rows count. "
        "Read it through its engine, with `source.table` and `source.conn_id`."
    )
