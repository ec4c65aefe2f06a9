"""Bound the folders that gain a file with each run: `reports/` and `calibrators/`."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from calfair.store.files import Files

NEWEST = 500
"""So many of each always stay as they are, which is over nine years of weekly runs."""
_REPORT = re.compile(r"reports/((\d{4}-\d\d)-\d\dT\d{4}(?:\d\d)?)(-[a-z_]+)?\.html")
_CALIBRATOR = re.compile(r"calibrators/(\d+)\.json")


def thin_reports(files: Files, linked: Iterable[str]) -> None:
    """Delete old reports, which `calfair report` can write again.

    The newest stay, with the first of each month, and those at or next after each `linked` time,
    which is spelled as in their names.
    """
    reports = [found for name in files.sizes("reports") if (found := _REPORT.fullmatch(name))]
    times = sorted({report[1] for report in reports})
    if len(times) <= NEWEST:
        return
    starts = {*linked, *(report[2] for report in reports)}
    kept = {bisect_left(times, start) for start in starts}
    gone = {time for place, time in enumerate(times[:-NEWEST]) if place not in kept}
    for report in reports:
        if report[1] in gone:
            files.remove(report[0])


def pack_calibrators(files: Files) -> None:
    """Move the old calibrators into one archive, once there are as many as new ones."""
    names = map(_CALIBRATOR.fullmatch, files.sizes("calibrators"))
    old = sorted(int(found[1]) for found in names if found)[:-NEWEST]
    if len(old) < NEWEST:
        return
    # A file that is missing has been packed by another process.
    with suppress(FileNotFoundError):
        live, packed = files.read("calibrator.json"), BytesIO()
        contents = {version: files.read(f"calibrators/{version}.json") for version in old}
        with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
            for version, content in contents.items():
                archive.writestr(f"{version}.json", content)
        files.write(f"calibrators/{old[0]}-{old[-1]}.zip", packed.getvalue())
        for version, content in contents.items():
            if content != live:
                files.remove(f"calibrators/{version}.json")
