"""Whether a run costs what is new, on generated leads with random ids. Times are CPU seconds.

python -m benchmarks.store [JOB ...]    Jobs: hourly, random_ids, years. Default: all.
"""

import time
from pathlib import Path
from unittest import mock
from uuid import UUID

import numpy as np
import pandas as pd
import yaml

from benchmarks.harness import run_jobs
from calfair.config import Monitor, load_monitor
from calfair.monitor.operations.rebuild import rebuild
from calfair.monitor.run import run
from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.rows import RowLog

START = pd.Timestamp("2020-01-06T06:00Z")
SECOND, DAY, WEEK = (pd.Timedelta(1, unit) for unit in ("s", "D", "W"))


def write_leads(file: Path, size: int, after: pd.Timestamp, span: pd.Timedelta) -> None:
    rng = np.random.default_rng([size, after.value])
    score = rng.beta(1, 4, size).round(6)
    leads = {
        "id": [str(UUID(bytes=rng.bytes(16), version=4)) for _ in range(size)],
        "time": after + pd.to_timedelta(np.sort(rng.integers(1, span // SECOND, size)), unit="s"),
        "country": rng.choice(["DE", "FR", "IT", "RS"], size),
        "score": score,
        "won": (rng.random(size) < score).astype(int),
    }
    pd.DataFrame(leads).to_parquet(file)


def monitor_in(folder: Path, **sections: object) -> Monitor:
    folder.mkdir()
    columns = {"id": "id", "time": "time", "group": "country", "outcome": "won", "score": "score"}
    settings = {"name": "bench", "source": {"path": "*.parquet"}, "columns": columns}
    settings |= {"decision": {"threshold": 0.3}} | sections
    (folder / "monitor.yml").write_text(yaml.safe_dump(settings))
    return load_monitor(folder / "monitor.yml")


def cpu_seconds(job, *arguments, **options) -> float:
    start = time.process_time()
    job(*arguments, **options)
    return time.process_time() - start


def stored_files(monitor: Monitor) -> int:
    return len(list(Path(monitor.store_path, "rows").iterdir()))


def hourly(folder: Path) -> None:
    """The first is a warm-up, so that no import is counted."""
    costs = {}
    for days in (0.2, 3, 30):
        sections = {"schedule": "0 * * * *", "outcomes": {"matures_after": "6h"}}
        monitor = monitor_in(folder / str(days), **sections)
        write_leads(monitor.file.with_name("leads.parquet"), int(480 * days), START, days * DAY)
        costs[days] = cpu_seconds(run, monitor, as_of=START + days * DAY), stored_files(monitor)
    (short, few), (long, many) = costs[3], costs[30]
    print(f"hourly runs: 3 days {short:.1f} s and {few} files, 30 days {long:.1f} s and {many}")
    print(f"ten times the history costs {long / short:.1f} times as much")


def random_ids(folder: Path) -> None:
    """One history grows by 10,000 leads a week, and one new week is measured at each length."""
    monitor, loaded = monitor_in(folder / "weekly", calibration={"holdout": "28d"}), 0

    def add(weeks: int) -> float:
        nonlocal loaded
        file, after = monitor.file.with_name(f"{loaded}.parquet"), START + loaded * WEEK
        write_leads(file, 10_000 * weeks, after, weeks * WEEK)
        loaded += weeks
        return cpu_seconds(run, monitor, as_of=START + loaded * WEEK)

    for weeks in (10, 50, 110, 150):
        add(weeks - loaded)
        with mock.patch.object(parquet, "load", wraps=parquet.load) as spy:
            week = add(1)
        read = {call.args[1] for call in spy.call_args_list}
        of_rows = sum(file.kind != "counts" for file in read)
        print(
            f"after {weeks} weeks, a new one takes {week:.2f} s and reads {of_rows} files of leads "
            f"and their index, and {len(read) - of_rows} of counts; {stored_files(monitor)} in all"
        )
    print(
        f"rebuilding {10_000 * loaded:,} leads: {cpu_seconds(rebuild, monitor, by='bench'):.1f} s"
    )


def years(folder: Path) -> None:
    """Five years of hourly commits of five leads each, through the log of rows, in memory."""
    files, size = Files(f"memory://{folder.name}", {}), 5 * 5 * 365 * 24
    log, most = RowLog(files, "leads", []), 0
    at = START + pd.to_timedelta(np.arange(size) // 5, unit="h")
    keys = np.random.default_rng(0).integers(-(2**63), 2**63, size)
    leads = pd.DataFrame({"key": keys, "time": at, "outcome_time": at, "live": True})
    for hour in range(size // 5):
        log.append(leads[5 * hour : 5 * hour + 5])
        for old, _ in log.save(hour):
            if old:
                files.remove(old.name)
        log.release()
        most = max(most, len(log.stored) + len(log.index.stored))
    print(f"five years of hourly commits: at most {most} files of leads and their index")


if __name__ == "__main__":
    run_jobs(hourly, random_ids, years)
