"""Work out moments, days and scheduled runs in a monitor's own time zone."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise, takewhile

from croniter import croniter

from calfair.config import Monitor
from calfair.errors import ConfigError

Moment = datetime | date | str
TICK = timedelta(microseconds=1)
BEGINNING = datetime(1, 1, 2, tzinfo=UTC)
_CLOCK_CHANGE = timedelta(hours=3)
"""More than any zone moves its clocks by."""
_EPOCH = date(1970, 1, 1)


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def to_moment(monitor: Monitor, given: Moment, *, end_of_day: bool = False) -> datetime:
    """A date is the start of that day, or its end. With no offset, the monitor's zone applies."""
    if isinstance(given, str):
        try:
            parse = date.fromisoformat if len(given) <= 10 else datetime.fromisoformat
            given = parse(given)
        except ValueError:
            raise ConfigError(
                f"{given!r} is not a date. Write it like 2026-03-02 or 2026-03-02T06:00."
            ) from None
    if not isinstance(given, datetime):
        given = datetime.combine(given, time.max if end_of_day else time.min)
    moment = given if given.tzinfo else given.replace(tzinfo=monitor.zone)
    # Airflow passes a subclass of datetime whose arithmetic differs.
    return datetime.fromisoformat(moment.astimezone(UTC).isoformat())


def refuse_future(as_of: datetime) -> None:
    if as_of > datetime.now(UTC):
        raise ConfigError(
            f"{as_of:%Y-%m-%d %H:%M} UTC is in the future, so no run can be as of it."
        )


def scheduled(monitor: Monitor, after: datetime, through: datetime) -> Iterator[datetime]:
    """The schedule's runs after one moment and up to another."""
    return takewhile(lambda run: run <= through, runs_after(monitor, after))


def runs_after(monitor: Monitor, moment: datetime) -> Iterator[datetime]:
    """The schedule's runs after a moment, without end."""
    return (run for run in _runs_around(monitor, moment) if run > moment)


def period_around(monitor: Monitor, moment: datetime) -> tuple[datetime, datetime]:
    """The last scheduled run at or before `moment`, and the one after it."""
    return next(pair for pair in pairwise(_runs_around(monitor, moment)) if pair[1] > moment)


def _runs_around(monitor: Monitor, moment: datetime) -> Iterator[datetime]:
    """The runs in order, from one before `moment`, as Airflow has them when the clocks change.

    A schedule that runs in every hour follows real time: twice in a repeated hour, and never in
    a skipped one. Any other runs at the second of a repeated time, and late for a skipped one.
    """
    zone = monitor.zone
    before, after = ((moment + side * _CLOCK_CHANGE).astimezone(zone) for side in (-1, 1))
    start = moment.astimezone(zone) if before.utcoffset() == after.utcoffset() else before
    clock = croniter(monitor.schedule, start.replace(microsecond=0, tzinfo=None))
    # Two runs back, since the first may be one that the clocks skipped or put off.
    for _ in range(2):
        tick = clock.get_prev(datetime)
    is_hourly, repeats = clock.expanded[1] == ["*"], []
    while True:
        first, second = (tick.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        if not is_hourly:
            yield (run := max(first, second))
            tick = run.astimezone(zone).replace(tzinfo=None)
        elif first < second:
            yield first
            repeats.append(second)
        elif first == second:
            yield from (*repeats, first)
            repeats = []
        tick = clock.get_next(datetime, start_time=tick)


def day_of(monitor: Monitor, moment: datetime) -> int:
    return (moment.astimezone(monitor.zone).date() - _EPOCH).days


def start_of(monitor: Monitor, day: int) -> datetime:
    return to_moment(monitor, _EPOCH + timedelta(days=int(day)))
