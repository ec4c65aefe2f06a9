"""A small export, and ways to read one."""

import os
import time

import pandas as pd
import yaml

from calfair.config import load_monitor
from calfair.dtypes import TEXT
from calfair.memory.cursor import Cursor
from calfair.sources.reader import LeadReader

HEADER = ["lead_id", "created_at", "country", "won", "score"]
COLUMNS = {
    "id": "lead_id",
    "time": "created_at",
    "group": "country",
    "outcome": "won",
    "score": "score",
}
ROWS = [
    ["007", "2026-01-05 09:30:00", "NA", "1", "0.7"],
    ["7", "2026-01-14 23:59:00", "NO", "0", "0.25"],
    ["L3", "2026-02-03 00:00:00", "Türkiye", "", "0.125"],
    ["L4", "2026-02-25 12:00:00", "", "0", "1"],
]
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "7", "L3", "L4"],
        "time": pd.to_datetime([row[1] for row in ROWS], utc=True).as_unit("us"),
        "group": ["NA", "NO", "Türkiye", "(missing)"],
        "outcome": [1, 0, None, 0],
        "score": [0.7, 0.25, 0.125, 1.0],
    }
).astype({"id": TEXT, "group": TEXT})


def csv(rows=ROWS, header=HEADER, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in [header, *rows])


def save(file, content, *, age=0):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    if age:
        os.utime(file, (time.time() - age,) * 2)
    return file


def monitor(folder, source=None, columns=None, **sections):
    settings = {"name": "leads", "source": source or {"path": "leads.csv"}} | sections
    settings["columns"] = {role: name for role, name in (COLUMNS | (columns or {})).items() if name}
    return load_monitor(save(folder / "monitor.yml", yaml.safe_dump(settings)))


class Read:
    """One pass of a reader. Its cursor has been through JSON, as it would in the store."""

    def __init__(self, monitor, after=None, reader=LeadReader, **options):
        reading = reader(monitor, cursor=after.cursor if after else None, **options)
        self.chunks = list(reading)
        self.cursor = Cursor.model_validate_json(reading.cursor.model_dump_json())
        self.notes = " ".join(reading.notes)
        good = [chunk.rows.drop(chunk.problems.index) for chunk in self.chunks]
        self.rows = pd.concat(good, ignore_index=True) if good else pd.DataFrame({"id": []})
        self.ids = list(self.rows["id"])
        self.problems = [
            (chunk.rows["line"][at], reason, value)
            for chunk in self.chunks
            for at, reason, value in chunk.problems.itertuples()
        ]

    def assert_is_the_export(self):
        assert self.problems == []
        pd.testing.assert_frame_equal(self.rows[list(EXPECTED)], EXPECTED)
