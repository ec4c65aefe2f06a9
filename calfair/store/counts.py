"""The stored count table, in blocks of days so that a run rewrites only the blocks it changes."""

from collections.abc import Iterable

import pandas as pd

from calfair.store import parquet
from calfair.store.files import Files, new_name
from calfair.store.records import StoredFile

KEYS = ["view", "day", "group", "model"]
_BLOCK_DAYS = 64


class Counts:
    def __init__(self, files: Files, stored: Iterable[StoredFile]) -> None:
        self._files = files
        self._stored = {file.block: file for file in stored if file.kind == "counts"}
        self._blocks: dict[int, pd.DataFrame] = {}
        self._changed: set[int] = set()

    def add(self, delta: pd.DataFrame) -> None:
        """Add a table of signed counts."""
        for block, cells in delta.groupby(delta["day"] // _BLOCK_DAYS):
            total = pd.concat([*self._block(block), cells]).groupby(KEYS).sum()
            # Rounding removes what is left of a float that was added and taken away again.
            self._blocks[block] = total[total["n"] > 0].round(9).reset_index()
            self._changed.add(block)

    def since(self, day: int) -> pd.DataFrame:
        """The cells from `day` on. Empty has no columns."""
        blocks = sorted(block for block in {*self._stored, *self._blocks} if block is not None)
        tables = [
            table for block in blocks if block >= day // _BLOCK_DAYS for table in self._block(block)
        ]
        if not tables:
            return pd.DataFrame()
        cells = pd.concat(tables, ignore_index=True)
        if len({tuple(table.columns) for table in tables}) > 1:
            cells = cells.fillna(0)
        return cells[cells["day"] >= day].reset_index(drop=True)

    def write(self, revision: int) -> list[tuple[StoredFile | None, StoredFile]]:
        """Write the changed blocks, and give each old file with the one that replaces it."""
        swaps = []
        for block in sorted(self._changed):
            file = StoredFile("counts", f"{new_name('rows', revision)}.parquet", block=int(block))
            parquet.write(self._files, file.name, parquet.to_table(self._blocks[block]))
            swaps.append((self._stored.get(block), file))
            self._stored[block] = file
        self._changed.clear()
        return swaps

    def _block(self, block: int) -> list[pd.DataFrame]:
        if block not in self._blocks and block in self._stored:
            table = parquet.read(self._files, self._stored[block].name)
            self._blocks[block] = parquet.to_frame([table])
        return [self._blocks[block]] if block in self._blocks else []
