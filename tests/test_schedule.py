from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from calfair.schedule import period_around, scheduled
from tests.notify.scenes import monitor_with

CHANGES = [
    ("Europe/Berlin", "2026-03-29T01:00"),
    ("Europe/Berlin", "2026-10-25T01:00"),
    ("America/Santiago", "2026-09-06T04:00"),  # At midnight.
    ("America/Santiago", "2026-04-05T03:00"),
    ("Australia/Lord_Howe", "2026-10-03T15:30"),  # By half an hour.
    ("Australia/Lord_Howe", "2026-04-04T15:00"),
]
DAILY = ["30 2 * * *", "0 2 * * *", "@daily", "45 23 * * *", "0,30 1-3 * * *", "15 */2 * * *"]
HOURLY = ["@hourly", "*/20 * * * *", "40 * * * 0"]


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@pytest.mark.parametrize("cron", [*DAILY, *HOURLY])
def test_runs_are_airflows_when_the_clocks_change(tmp_path, monkeypatch, cron, zone, change):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    if cron in HOURLY:
        pytest.importorskip("airflow", "3.4", reason="older releases slip in the changed hour")
    import pendulum
    from airflow.timetables.trigger import CronTriggerTimetable

    monitor = monitor_with(tmp_path, schedule=cron, timezone=zone)
    timetable, change = CronTriggerTimetable(cron, timezone=zone), pendulum.parse(change)
    ticks = [timetable._get_next(change.subtract(days=2))]
    while ticks[-1] < change.add(days=2):
        ticks.append(timetable._get_next(ticks[-1]))
    ticks = [datetime.fromtimestamp(tick.timestamp(), UTC) for tick in ticks]

    assert list(scheduled(monitor, ticks[0], ticks[-1])) == ticks[1:]
    for start, end in pairwise(ticks):
        if abs(start - change) < timedelta(hours=5) or start < change < end:
            for moment in start, start + (end - start) / 2, end - timedelta(microseconds=1):
                assert period_around(monitor, moment) == (start, end)
