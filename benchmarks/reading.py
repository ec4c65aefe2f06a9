"""Reading generated leads into typed rows, beside pandas on the same file.

Run as `python -m benchmarks.reading [ROWS]`. Each reader has its own process, for its peak memory.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from calfair.config import Monitor
from calfair.sources.reader import LeadReader

COLUMNS = {"id": "id", "time": "time", "group": "country", "score": "score", "outcome": "won"}
STYLES = {
    "ISO dates, commas": ("%Y-%m-%d %H:%M:%S", ",", "."),
    "day first, semicolons": ("%d.%m.%Y %H:%M", ";", ","),
}
BATCH = 500_000


def write(file, rows, style):
    dates, separator, decimal = STYLES[style]
    rng = np.random.default_rng(0)
    with file.open("wb") as out:
        for start in range(0, rows, BATCH):
            size = min(BATCH, rows - start)
            times = pa.array(np.datetime64("2025-01-01", "s") + rng.integers(0, 30_000_000, size))
            scores = pa.array(rng.random(size).round(6)).cast(pa.string())
            table = {
                "id": start + np.arange(size),
                "time": pc.strftime(times, dates),
                "country": rng.choice(["DE", "Serbia", "NO", "France", "Italy", "ES"], size),
                "score": pc.replace_substring(scores, ".", decimal),
                "won": (rng.random(size) < 0.02).astype(int),
            }
            options = csv.WriteOptions(
                include_header=not start, delimiter=separator, quoting_style="none"
            )
            csv.write_csv(pa.table(table), out, options)


def with_calfair(file, style):
    monitor = Monitor(name="bench", source={"path": str(file)}, columns=COLUMNS)
    return sum(chunk.rows["score"].sum() for chunk in LeadReader(monitor))


def with_pandas(file, style):
    """Told every format, which calfair has to work out."""
    dates, separator, decimal = STYLES[style]
    leads = pd.read_csv(file, sep=separator, decimal=decimal, dtype={"id": str})
    leads["time"] = pd.to_datetime(leads["time"], format=dates, utc=True)
    return leads["score"].sum()


def measure(read, file, style):
    start = time.process_time()
    total = read(file, style)
    return total, time.process_time() - start, resource.getrusage(0).ru_maxrss / 1024


def alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main(rows=1_000_000):
    for style in STYLES:
        with TemporaryDirectory() as folder:
            file = Path(folder) / "leads.csv"
            alone(write, file, rows, style)
            ours, theirs = (alone(measure, r, file, style) for r in (with_calfair, with_pandas))
        assert np.isclose(ours[0], theirs[0], rtol=1e-9)
        print(
            f"{rows:,} rows, {style}: calfair {ours[1]:.2f} CPU s and {ours[2]:.0f} MB, "
            f"pandas {theirs[1]:.2f} CPU s and {theirs[2]:.0f} MB; {theirs[1] / ours[1]:.1f}×"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
