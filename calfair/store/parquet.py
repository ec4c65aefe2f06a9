"""Frames to and from the store's Parquet files."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from calfair.store.files import Files, new_name

_BATCH_ROWS = 8192


def new_file(revision: int) -> str:
    """The name for a file of rows or counts made from this revision of the ledger."""
    return f"{new_name('rows', revision)}.parquet"


def to_table(rows: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(rows, preserve_index=False, nthreads=1).replace_schema_metadata()


def to_frame(tables: Sequence[pa.Table]) -> pd.DataFrame:
    """A column that only some of the tables have is null in the others' rows."""
    return pa.concat_tables(tables, promote_options="permissive").to_pandas(use_threads=False)


def write(files: Files, name: str, table: pa.Table) -> None:
    buffer = BytesIO()
    pq.write_table(table, buffer, write_statistics=False, use_dictionary=["group", "model"])
    files.write(name, buffer.getvalue())


def read(files: Files, name: str, columns: Sequence[str] | None = None) -> pa.Table:
    with files.reader(name) as file:
        return pq.ParquetFile(file).read(columns, use_threads=False)


def read_frame(files: Files, name: str) -> pd.DataFrame:
    return to_frame([read(files, name)])


def stream(files: Files, name: str) -> Iterator[pa.Table]:
    with files.reader(name) as file:
        reader = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        for batch in reader.iter_batches(_BATCH_ROWS, use_threads=False):
            yield pa.Table.from_batches([batch])
