"""Write and read the store's Parquet files: stored ones with a checksum, and staged ones."""

from collections.abc import Container, Iterator, Sequence
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from calfair.dtypes import from_arrow
from calfair.store.damage import damaged
from calfair.store.files import Files, new_name
from calfair.store.manifest import FileKind, StoredFile

Columns = Container[str] | None
_BATCH_ROWS = 8192
_REPEATED = ["group", "model", "source"]


def to_table(rows: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(rows, preserve_index=False, nthreads=1).replace_schema_metadata()


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    """Stack tables. A column that only some of them have is null in the others' rows."""
    return pa.concat_tables(tables, promote_options="permissive")


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Add columns, or replace those of the same name."""
    return pa.table(dict(zip(table.schema.names, table.columns, strict=True)) | columns)


def by_time(table: pa.Table) -> pa.Table:
    """Rows of the same time keep their order."""
    times = table["time"].to_numpy()
    return (
        table if (times[1:] >= times[:-1]).all() else table.take(np.argsort(times, kind="stable"))
    )


def to_frame(tables: Sequence[pa.Table]) -> pd.DataFrame:
    return from_arrow(concat(tables))


def save(files: Files, kind: FileKind, revision: int, table: pa.Table, **bounds: Any) -> StoredFile:
    """Write a file made from this revision of the ledger. It counts once the ledger names it."""
    name = f"{new_name('rows', revision)}.parquet"
    content = write(files, name, table)
    return StoredFile(kind, name, len(content), crc32(content), len(table), **bounds)


def load(files: Files, file: StoredFile, columns: Sequence[str] | None = None) -> pa.Table:
    """Read a stored file, or raise `DamagedStoreError` if it is not as it was written."""
    content = _content(files, file)
    if found := _fault(file, content):
        raise damaged(files, {file: found})
    return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)


def load_frame(files: Files, file: StoredFile) -> pd.DataFrame:
    return to_frame([load(files, file)])


def fault(files: Files, file: StoredFile) -> str | None:
    """What is wrong with a stored file, if anything is."""
    return _fault(file, _content(files, file))


def _content(files: Files, file: StoredFile) -> bytes | None:
    try:
        return files.read(file.name)
    except FileNotFoundError:
        return None


def _fault(file: StoredFile, content: bytes | None) -> str | None:
    if content is None:
        return "is missing"
    return None if crc32(content) == file.checksum else "has changed since it was written"


def write(files: Files, name: str, table: pa.Table) -> memoryview:
    """Write a table under this name, and return the file's content."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="lz4", write_statistics=False, use_dictionary=_REPEATED)
    files.write(name, content := memoryview(sink.getvalue()))
    return content


def read(files: Files, name: str, columns: Columns = None) -> pa.Table:
    """Read a file that has no checksum, such as a staged one: all of it, or the wanted columns."""
    with files.reader(name) as file:
        reader = pq.ParquetFile(file)
        wanted = [name for name in reader.schema_arrow.names if columns is None or name in columns]
        return reader.read(wanted, use_threads=False)


def read_frame(files: Files, name: str, columns: Columns = None) -> pd.DataFrame:
    return to_frame([read(files, name, columns)])


def stream(files: Files, name: str) -> Iterator[pa.Table]:
    with files.reader(name) as file:
        reader = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        for batch in reader.iter_batches(_BATCH_ROWS, use_threads=False):
            yield pa.Table.from_batches([batch])
