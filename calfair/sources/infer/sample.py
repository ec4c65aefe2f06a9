"""Read the first rows of a file, folder, table or query, with every column."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from calfair.config.source import Source
from calfair.connections import from_environment
from calfair.sources.feed import Feed
from calfair.sources.parsing.files import read_table

ROWS_READ = 500_000


class _EveryColumn(Feed):
    def reading(self, *args: Any, **kwargs: Any) -> Any:
        reading = super().reading(*args, **kwargs)
        return replace(reading, columns=None, optional=list(reading.implied))


def name_of(source: Source) -> str:
    return Path(source.path).name if source.path else source.table or "the query"


def read_sample(source: Source, encoding: str | None, sheet: str | None) -> pd.DataFrame:
    """`attrs["notes"]` says what was skipped."""
    if source.path and not Path(source.path).is_dir():
        return read_table(source.path, encoding=encoding, sheet=sheet, limit=ROWS_READ)
    from calfair.sources.database import database_parts
    from calfair.sources.folder import folder_parts

    source = source.model_copy(update={"encoding": encoding, "sheet": sheet})
    feed, frames = _EveryColumn(source, Path.cwd(), (), {}, from_environment), []
    for reading, block in (folder_parts if source.path else database_parts)(feed):
        frames.append(reading.frame(block.cells))
        if sum(map(len, frames)) >= ROWS_READ:
            break
    table = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    table.attrs["notes"] = feed.notes
    return table
