"""Hold what every kind of source needs for one pass over it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from calfair.config.source import Source
from calfair.connections import Connect
from calfair.sources.failures import emptied
from calfair.sources.parsing.blocks import Block, Reading, header_key

HEADER = "header"
"""Where a position keeps the column names of the last file or table, for a suite's rules."""


@dataclass
class SourceReading(Reading):
    implied: Mapping[str, pa.Scalar] = field(default_factory=dict)
    """The values of columns that a file need not hold, such as its partition's."""
    position: dict[str, Any] = field(default_factory=dict)

    def positions(self, header: Sequence[str]) -> dict[str, int]:
        found = super().positions(header)
        held = set(map(header_key, header))
        names = [*header, *(name for name in self.implied if header_key(name) not in held)]
        self.position[HEADER] = [name.strip() for name in names if name.strip()]
        return found

    def completed(self, block: Block) -> Block:
        """The block with the implied columns that it lacks."""
        cells, values = block.cells, list(self.implied.values())
        wanted = Reading(self.name, (), self.optional, self.rename).positions(list(self.implied))
        for name, at in wanted.items():
            if name not in cells.column_names:
                cells = cells.append_column(name, pa.repeat(values[at], len(block.lines)))
        return replace(block, cells=cells)


@dataclass
class Feed:
    """One pass over what changed in a source since `position`, which it moves on."""

    source: Source
    folder: Path
    """Where relative paths start."""
    columns: Sequence[str]
    position: dict[str, Any]
    connect: Connect
    notes: list[str] = field(default_factory=list)
    now: datetime = field(default_factory=lambda: datetime.now(UTC))

    def reading(self, name: str, implied: Mapping[str, pa.Scalar] | None = None) -> SourceReading:
        """How to read one file or table, which may lack the `implied` columns."""
        source, given = self.source, list(implied or ())
        found = Reading(name, (), self.columns, source.rename).positions(given)
        return SourceReading(
            name,
            [column for column in self.columns if column not in found],
            list(found),
            rename=source.rename,
            encoding=source.encoding,
            sheet=source.sheet,
            notes=self.notes,
            lists_columns=False,
            implied=implied or {},
            position=self.position,
        )

    def refuse_emptied(self, name: str, *, has_rows: bool) -> None:
        """Record whether the source as a whole has rows, and raise if it has lost them all."""
        if self.position.get("has_rows") and not has_rows:
            raise emptied(name)
        self.position["has_rows"] = has_rows

    @property
    def full_read_is_due(self) -> bool:
        """Now and then everything is read, for rows that changed without saying so."""
        last = self.position.get("read_all_at")
        return not last or self.now - datetime.fromisoformat(last) >= self.source.read_all_every

    def record_full_read(self) -> None:
        self.position["read_all_at"] = self.now.isoformat()


Parts = Iterator[tuple[Reading, Block]]
"""Blocks in order. Each file or table has its own `Reading`."""
