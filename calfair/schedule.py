"""Moments, days and scheduled runs in a monitor's own time zone."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta

from croniter import croniter

from calfair.config import Monitor
from calfair.errors import ConfigError

Moment = datetime | date | str
TICK = timedelta(microseconds=1)
BEGINNING = datetime(1, 1, 2, tzinfo=UTC)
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
    clock = _clock(monitor, after)
    while (moment := clock.get_next(datetime).astimezone(UTC)) <= through:
        yield moment


def period_around(monitor: Monitor, moment: datetime) -> tuple[datetime, datetime]:
    """The last scheduled run at or before `moment`, and the one after it."""
    clock = _clock(monitor, moment + timedelta(seconds=1))
    start = clock.get_prev(datetime)
    return start.astimezone(UTC), clock.get_next(datetime).astimezone(UTC)


def _clock(monitor: Monitor, moment: datetime) -> croniter:
    return croniter(monitor.schedule, moment.replace(microsecond=0).astimezone(monitor.zone))


def day_of(monitor: Monitor, moment: datetime) -> int:
    return (moment.astimezone(monitor.zone).date() - _EPOCH).days


def start_of(monitor: Monitor, day: int) -> datetime:
    return to_moment(monitor, _EPOCH + timedelta(days=int(day)))
