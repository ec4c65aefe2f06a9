"""Read dates and times as people write them. A time with no zone is in the monitor's."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone, tzinfo
from itertools import product
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from calfair.errors import DataError
from calfair.sources.parsing.text import (
    AmbiguousError,
    by_distinct,
    cast_or_none,
    mask,
    matches,
    only_where,
)

# Outside these years a date is a placeholder, such as 1970-01-01 or 9999-12-31.
_EARLIEST, _LATEST = np.datetime64("1971-01-01", "us"), np.datetime64("2200-01-01", "us")
_NO_TIME = np.datetime64("NaT", "us")
_PARTS = (
    r"(?i)^(?P<day>[^:]*?)(?:(?:T|,? +(?:at )?)(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))?\pZ*(?P<half>[ap]\.?m\b\.?)? *(?P<zone>.*))?$"
)
_COMPACT = r"^((?:19[7-9]|20\d)\d(?:0[1-9]|1[0-2])[0-3]\d)[T_ -]?([0-2]\d)"
_TO_THE_MINUTE = _COMPACT + r"([0-5]\d)(Z|[+-]\d{2,4})?$"
_TO_THE_SECOND = _COMPACT + r"([0-5]\d)([0-5]\d)(?:\.?(\d{1,6}))?(Z|[+-]\d{2,4})?$"
# Days since 1900, or Unix time from 2001 in any unit. Other lengths are dates without separators.
_COUNT = r"^(\d{5}([.,]\d+)?|(\d{9,10}|\d{13}|\d{16}|\d{19})(\.\d+)?)$"
_PLACEHOLDER = (
    r"^((0001|1753|1900|1970)-01-01|1899-12-3[01]|9999-12-31|0?1[/.]0?1[/.](1900|1970))($|[T ])"
)
_FEW_DATES = 4
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)\.?")
_YEAR_FIRST = re.compile(r"(\d{4})([/.-]?)(\d{1,2})\2(\d{1,2})")
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(\d{1,2}):?(\d\d)?(?: ?[(\[].*[)\]]| [A-Z]+)?")
# CST, IST and BST each name several zones, so they are read only as the monitor's own.
_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9}
_SHEET_EPOCH = np.datetime64("1899-12-30", "us")


@dataclass
class TimeColumn:
    name: str
    zone: tzinfo
    date_order: str | None
    """The setting, which wins over what the cells show."""
    memory: dict[str, str]

    def parse(self, text: pa.Array) -> np.ndarray:
        """UTC times, as `datetime64[us]`."""
        # Some databases write nine decimals of a second, which Arrow reads only as nanoseconds.
        for unit, zone in product(("us", "ns"), (None, "UTC")):
            cast = cast_or_none(text, pa.timestamp(unit, zone), pa.timestamp("us", zone))
            if cast is not None:
                times = cast.to_numpy(zero_copy_only=False)
                return plausible(times) if zone else to_utc(times, self.zone)
        return by_distinct(text, self._parse_distinct)

    def _parse_distinct(self, text: pa.Array) -> np.ndarray:
        text, times = _spaced_out(text), np.full(len(text), _NO_TIME)
        counted = matches(text, _COUNT)
        times[counted] = self._from_counts(text.filter(counted))
        times[~counted] = self._from_words(text.filter(~counted))
        return times

    def _from_counts(self, text: pa.Array) -> np.ndarray:
        """A spreadsheet's days, or Unix time in seconds down to nanoseconds."""
        count = _numbers(pc.replace_substring(text, ",", "."))
        days = count < 1e5
        unit = 1000.0 ** np.searchsorted([1e10, 1e13, 1e16], count)
        times = plausible(np.round(count * (1e6 / unit)).astype("datetime64[us]"))
        seconds = np.round(count[days] * 86_400).astype("timedelta64[s]")
        times[days] = to_utc(_SHEET_EPOCH + seconds, self.zone)
        return times

    def _from_words(self, text: pa.Array) -> np.ndarray:
        parts = pc.extract_regex(text, _PARTS)
        day, hour, minute, second, half, zone = parts.flatten()
        local = by_distinct(day, self._days) + _clock(hour, minute, second, half)
        times = np.full(len(text), _NO_TIME)
        for name in pc.unique(zone.filter(~np.isnat(local))).to_pylist():
            if found := _zone(name, self.zone):
                here = mask(pc.equal(zone, name))
                times[here] = to_utc(local[here], found)
        return times

    def _days(self, text: pa.Array) -> np.ndarray:
        cells = text.to_pylist()
        dates = [found for cell in cells if (found := _YEAR_LAST.fullmatch(cell))]
        order = self.date_order or self._order(dates)
        self._refuse_turned(dates, order)
        self._refuse_half_swapped(dates, cells, order)
        return np.array([_day(cell, order) for cell in cells], "datetime64[us]")

    def _order(self, dates: list[re.Match[str]]) -> str:
        self._refuse_year_first([found for found in dates if len(found[4]) == 2])
        readable = [(found, _day(found[0], "dmy"), _day(found[0], "mdy")) for found in dates]
        shown = Counter("dmy" if d else "mdy" for _, d, m in readable if bool(d) != bool(m))
        unclear = [found for found, d, m in readable if d and m and d != m]
        if unclear and len(shown) == 2 and min(shown.values()) > 0.1 * shown.total():
            raise self._ambiguous(unclear[0][0], "the column has dates in both orders")
        if shown:
            self.memory["date_order"] = shown.most_common(1)[0][0]
        # No convention puts the month first in a date with dots.
        if "date_order" not in self.memory and any(found[2] != "." for found in unclear):
            raise self._ambiguous(unclear[0][0], "no other date tells which")
        return self.memory.get("date_order", "dmy")

    def _refuse_turned(self, dates: list[re.Match[str]], order: str) -> None:
        """Read in the wrong order, the first days of a month are one day of many months."""
        days = {day for found in dates if (day := _day(found[0], order))}
        key = f"late_days:{self.name}"
        if any(day.day > 12 for day in days):
            self.memory[key] = "yes"
        elif key in self.memory and len(days) >= _FEW_DATES * len({day.day for day in days}) > 0:
            first, other = ("day", "month") if order == "dmy" else ("month", "day")
            raise AmbiguousError(
                f"Column {self.name!r} has had the {first} first, but {dates[0][0]} and the dates "
                f"beside it seem to have the {other} first. Export them in the earlier order, or "
                "as in 2025-02-28. If every file has the new order, change `source.date_order`."
            )

    def _refuse_year_first(self, dates: list[re.Match[str]]) -> None:
        """Read with the year last, `26-01-05` and its neighbours are one day of many years."""
        firsts, lasts = ({int(found[at]) for found in dates} for at in (1, 4))
        if len(lasts) > 2 * len(firsts) > 0 and min(firsts) > 12 and max(lasts) <= 31:
            raise AmbiguousError(
                f"In column {self.name!r}, {dates[0][0]} and the dates beside it seem to have the "
                "year first. Export them as in 2025-02-28. If the year is last, set "
                "`source.date_order` (or --date-order)."
            )

    def _refuse_half_swapped(
        self, dates: list[re.Match[str]], cells: list[str], order: str
    ) -> None:
        """A spreadsheet that expects the other order swaps days up to 12, and leaves the rest."""
        left = [day for found in dates if (day := _day(found[0], order))]
        if len(left) < _FEW_DATES or any(day.day <= 12 for day in left):
            return
        typed = [day for c in cells if _YEAR_FIRST.fullmatch(c) and (day := _day(c, order))]
        if len({day.month for day in typed}) >= _FEW_DATES and all(day.day <= 12 for day in typed):
            raise DataError(
                f"Column {self.name!r} has days past the 12th as text, such as {dates[0][0]}, and "
                f"all others as dates, such as {typed[0]}. A spreadsheet has probably swapped the "
                "day and month of those. Use the export as it was before it was opened."
            )

    def _ambiguous(self, example: str, why: str) -> AmbiguousError:
        return AmbiguousError(
            f"In column {self.name!r}, {example} could be day first or month first, and {why}. "
            "Set `source.date_order` (or --date-order) to dmy or mdy."
        )


def to_utc(local: np.ndarray, zone: tzinfo) -> np.ndarray:
    """A time that the clocks repeat is the first of the two; one that they skip is an hour on."""
    zoned = pd.DatetimeIndex(plausible(local)).tz_localize(
        zone, ambiguous=np.ones(len(local), bool), nonexistent=timedelta(hours=1)
    )
    return zoned.tz_convert(None).to_numpy("datetime64[us]")


def is_placeholder(text: pa.Array) -> np.ndarray:
    """Where a cell is a date that databases write for none, such as 1900-01-01."""
    return matches(text, _PLACEHOLDER)


def plausible(times: np.ndarray) -> np.ndarray:
    times = times.astype("datetime64[us]")
    return np.where((times >= _EARLIEST) & (times < _LATEST), times, _NO_TIME)


def _spaced_out(text: pa.Array) -> pa.Array:
    """Write `202603020600` as a date and a time, so that it is not taken for Unix time."""
    # A column of such numbers is written as floats once it has a blank.
    text = pc.replace_substring_regex(text, r"^(\d{8,14})[.,]0+$", r"\1")
    if not matches(text, _COMPACT).any():
        return text
    # Ten digits can be seconds since 1970, so they are hours only if all of them could be.
    if matches(text.filter(matches(text, r"^\d{10}$")), _COMPACT).all():
        text = pc.replace_substring_regex(text, _COMPACT + "$", r"\1 \2:00")
    text = pc.replace_substring_regex(text, _TO_THE_MINUTE, r"\1 \2:\3\4")
    spaced = pc.replace_substring_regex(text, _TO_THE_SECOND, r"\1 \2:\3:\4.\50\6")
    # These lengths are microseconds and nanoseconds since 1970.
    return pc.if_else(matches(text, r"^\d{16}$|^\d{19}$"), text, spaced)


def _day(text: str, order: str) -> date | None:
    with suppress(ValueError, OverflowError):
        if (found := _YEAR_FIRST.fullmatch(text)) and (found[2] or len(text) == 8):
            return date(int(found[1]), int(found[3]), int(found[4]))
        if found := _YEAR_LAST.fullmatch(text):
            day, month = (found[1], found[3]) if order == "dmy" else (found[3], found[1])
            return date(_year(int(found[4])), int(month), int(day))
        if len(text) < 40 and re.search(
            r"(?i)jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec", text
        ):
            return _day_with_month_name(text)
    return None


def _year(written: int) -> int:
    return written if written > 99 else written + (1900 if written > 68 else 2000)


def _day_with_month_name(text: str) -> date | None:
    """dateutil fills a missing day or year from its default, which two defaults give away."""
    one, other = (
        parser.parse(text, default=datetime(2000 + 4 * n, n, n), ignoretz=True)  # noqa: DTZ001
        for n in (1, 3)
    )
    return one.date() if one == other else None


def _clock(hour: pa.Array, minute: pa.Array, second: pa.Array, half: pa.Array) -> np.ndarray:
    hours, afternoon = _numbers(hour), matches(half, "^[pP]")
    hours = np.where(matches(half, "."), hours % 12 + 12 * afternoon, hours)
    seconds = np.where(hours < 24, hours * 3600 + _numbers(minute) * 60 + _numbers(second), np.nan)
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def _numbers(text: pa.Array) -> np.ndarray:
    filled = only_where(text, mask(pc.not_equal(text, "")))
    return filled.cast(pa.float64()).fill_null(0).to_numpy()


def _zone(name: str, own: tzinfo) -> tzinfo | None:
    if not name:
        return own
    seasons = [datetime(2025, month, 1, tzinfo=own) for month in (1, 7)]
    offsets = {short: timedelta(hours=hours) for short, hours in _HOURS.items()}
    offsets |= {str(day.tzname()): day.utcoffset() or timedelta() for day in seasons}
    with suppress(ValueError, OSError, ZoneInfoNotFoundError):
        if found := _OFFSET.fullmatch(name):
            offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
            return timezone(-offset if found[1] == "-" else offset)
        return timezone(offsets[name.upper()]) if name.upper() in offsets else ZoneInfo(name)
    return None
