"""What the kinds of source have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from calfair.config.source import Source
from calfair.connections import Connect
from calfair.intake.failures import emptied
from calfair.sources.parsing.blocks import Block, Reading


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

    def reading(self, name: str) -> Reading:
        source = self.source
        return Reading(
            name,
            self.columns,
            rename=source.rename,
            encoding=source.encoding,
            sheet=source.sheet,
            notes=self.notes,
            lists_columns=False,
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
