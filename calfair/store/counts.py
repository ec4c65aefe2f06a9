"""Keep the count table in blocks of days, so that a run rewrites only the blocks it changes."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from calfair.metrics.count_table import CountTable
from calfair.schema import COUNT_KEYS
from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.manifest import StoredFile, Swap

_BLOCK_DAYS = 32
"""Part of the store's format: the ledger knows each file by its block."""
_KEY_TYPES = dict.fromkeys(COUNT_KEYS, pa.large_string()) | {"day": pa.int64()}


class StoredCounts:
    def __init__(self, files: Files, stored: Iterable[StoredFile]) -> None:
        self._files = files
        self._stored = {file.block or 0: file for file in stored if file.kind == "counts"}
        self._blocks: dict[int, CountTable] = {}
        self._changed: set[int] = set()

    @staticmethod
    def first_day_of(file: StoredFile) -> int:
        return (file.block or 0) * _BLOCK_DAYS

    def add(self, delta: CountTable) -> None:
        """Add a table of signed counts, which this object reads at once and `save` writes."""
        changed = np.unique(delta.keys["day"] // _BLOCK_DAYS).tolist()
        before = [cells for block in changed for cells in self._block(block)]
        cells = CountTable.stack([*before, delta]).added_up()
        blocks = cells.keys["day"] // _BLOCK_DAYS
        self._blocks |= {block: cells.where(blocks == block) for block in changed}
        self._changed.update(changed)

    def since(self, day: int) -> CountTable | None:
        blocks = sorted(
            each for each in {*self._stored, *self._blocks} if each >= day // _BLOCK_DAYS
        )
        tables = [cells for block in blocks for cells in self._block(block)]
        tables[:1] = [cells.where(cells.keys["day"] >= day) for cells in tables[:1]]
        return CountTable.stack(tables) if any(cells.size for cells in tables) else None

    def save(self, revision: int) -> list[Swap]:
        """Write the changed blocks, and return the changes for the ledger."""
        swaps: list[Swap] = []
        for block in sorted(self._changed):
            cells = self._blocks[block]
            keys = [pa.array(cells.keys[name], kind) for name, kind in _KEY_TYPES.items()]
            sums = np.ascontiguousarray(cells.values)
            table = pa.table([*keys, *sums], [*_KEY_TYPES, *cells.names])
            file = parquet.save(self._files, "counts", revision, table, block=block)
            swaps.append((self._stored.get(block), file))
            self._stored[block] = file
        self._changed.clear()
        return swaps

    def _block(self, block: int) -> list[CountTable]:
        if block not in self._blocks and block in self._stored:
            self._blocks[block] = CountTable.of(
                parquet.load_frame(self._files, self._stored[block])
            )
        return [self._blocks[block]] if block in self._blocks else []
