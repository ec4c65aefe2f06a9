"""Convert one monitor's files from format 1, whose files have no checksum and are never merged."""

from dataclasses import replace
from zlib import crc32

import pandas as pd
import pyarrow as pa

from calfair.config import Monitor
from calfair.metrics.counting import count_outcomes
from calfair.schedule import now
from calfair.store import parquet
from calfair.store.counts import StoredCounts
from calfair.store.damage import damaged
from calfair.store.files import Files
from calfair.store.manifest import DERIVED, StoredFile, Swap
from calfair.store.rows import FULL_FILE, RowLog
from calfair.store.state import State


def convert_files(
    monitor: Monitor, files: Files, stored: list[StoredFile], state: State
) -> list[Swap]:
    """Write the rows again in the order of their commits, and give the other files checksums."""
    revision = state.revision
    logs = {"leads": RowLog(files, "leads", []), "outcomes": RowLog(files, "outcomes", [])}
    swaps: list[Swap] = []
    for file in stored:
        try:
            table = parquet.read(files, file.name)
        except (OSError, pa.ArrowException) as error:
            if not isinstance(error, FileNotFoundError) and getattr(error, "errno", None):
                raise
            if file.kind in DERIVED:
                continue  # With no checksum it stays damaged, until a rebuild replaces it.
            raise damaged(files, {file: "cannot be read"}) from None
        if log := logs.get(file.kind):
            unknown = pd.Series(pd.NaT, range(len(table)), "datetime64[us, UTC]")
            # Outcomes were stored with their line in the source, which nothing read.
            rows = parquet.to_frame([table]).drop(columns=["line", "facts"], errors="ignore")
            log.append(rows.assign(received=unknown, outcome_received=unknown))
            swaps += [(file, None), *(log.save(revision) if log.unsaved_rows >= FULL_FILE else ())]
            log.release()
        else:
            content = files.read(file.name)
            checked = replace(file, size=len(content), checksum=crc32(content), rows=len(table))
            swaps.append((file, checked))
    swaps += [swap for log in logs.values() for swap in log.save(revision)]
    checked_files = [new for _, new in swaps if new and new.kind == "counts"]
    if monitor.has_outcomes and len(checked_files) == sum(file.kind == "counts" for file in stored):
        # Format 1 did not count outcomes by their day, which shows how far they are complete.
        counts = StoredCounts(files, checked_files)
        for _, rows, current in logs["leads"].by_file():
            for cells in count_outcomes(monitor, rows[current], state.head or now()):
                counts.add(cells)
        swaps += counts.save(revision)
    return swaps
