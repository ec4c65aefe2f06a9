from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calfair.errors import DataError
from calfair.sources.parsing.cells import to_flags, to_ids, to_numbers, to_times, unreadable

BERLIN = ZoneInfo("Europe/Berlin")


def column(*values, separator=",", dtype=None):
    series = pd.Series(values, name="c", dtype=dtype)
    series.attrs["separator"] = separator
    return series


def utc(*texts):
    return [pd.Timestamp(text, tz="UTC") for text in texts]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (" 0.5 ", 0.5),
        ("0,5", 0.5),
        ("0,125", 0.125),
        (",5", 0.5),
        ("7E-1", 0.7),
        ("7,5E-1", 0.75),
        ("45%", 0.45),
        ("0,7 %", 0.007),
        ("1,234.50", 1234.5),
        ("1.234,50", 1234.5),
        ("1\u00a0234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("1,234,567", 1234567),
        ("€ 12", 12),
        ("−3", -3),
        ("+3", 3),
        ("０.５", 0.5),
    ],
)
def test_numbers_are_read_as_people_write_them(text, number):
    assert list(to_numbers(column(text))) == [number]
    assert to_numbers(column(text, "junk"))[0] == number


@pytest.mark.parametrize(
    "text", ["inf", "-Infinity", "1e999", "about 3", "#DIV/0!", "1.2.3", "1 2"]
)
def test_what_is_no_finite_number_is_unreadable(text):
    values = column(text, "0.5", "", "n/a", None)
    assert list(unreadable(values, to_numbers(values))) == [True, False, False, False, False]


@pytest.mark.parametrize("values", [column("1,234", "800"), column("2.500", "800", separator=";")])
def test_a_mark_that_could_be_either_names_the_column_and_the_setting(values):
    with pytest.raises(DataError, match=r"'c', \d.\d{3} could.*source.decimal"):
        to_numbers(values)


def test_the_setting_another_cell_or_the_scale_settles_the_decimal_mark():
    assert to_numbers(column("1,234"), decimal=".")[0] == 1234
    assert to_numbers(column("2.500"), decimal=",")[0] == 2500
    assert to_numbers(column("2.500", "0,5"))[0] == 2500
    assert to_numbers(column("2.500", "0.5", separator=";"))[0] == 2.5
    assert to_numbers(column("1,000"), highest=1)[0] == 1


def test_a_decimal_mark_is_remembered_for_a_batch_that_cannot_show_it():
    memory = {}
    to_numbers(column("12,5"), memory=memory)
    assert to_numbers(column("2.500"), memory=memory)[0] == 2500


def test_a_percentage_on_a_scale_to_100_keeps_its_number():
    assert to_numbers(column("45%"), highest=100)[0] == 45


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]", "category", "object"])
def test_a_float32_score_at_the_threshold_stays_at_it(dtype):
    scores = column(0.7, None, dtype="float32")
    values = pd.Series([np.float32(0.7), None], dtype=object) if dtype == "object" else scores
    values = values.astype(dtype)
    assert to_numbers(values)[0] == 0.7
    assert np.isnan(to_numbers(values)[1])


@given(st.lists(st.floats(0, 0.999), min_size=1), st.sampled_from(".,"))
def test_numbers_survive_either_decimal_mark(numbers, mark):
    assert list(to_numbers(column(*(repr(n).replace(".", mark) for n in numbers)))) == numbers


def test_mixed_objects_and_a_duplicate_index_are_converted_in_place():
    values = pd.Series([Decimal("0.5"), "0,25", 1, None], index=[3, 3, 0, 1])
    expected = pd.Series([0.5, 0.25, 1, None], index=[3, 3, 0, 1])
    pd.testing.assert_series_equal(to_numbers(values), expected)


def test_flags_are_read_from_the_usual_words():
    assert set(to_flags(column("1", "1.0", " YES", "True", "Closed Won", "closed_won"))) == {1}
    assert set(to_flags(column("0", "0,0", "no", "FALSE", "Closed - Lost"))) == {0}


def test_an_open_lead_has_no_outcome_and_an_unknown_word_is_unreadable():
    values = column("open", "", "NULL", "maybe", "2", "-1")
    assert to_flags(values).isna().all()
    assert list(unreadable(values, to_flags(values))) == [False] * 3 + [True] * 3


@pytest.mark.parametrize(
    ("positive", "values", "flags"),
    [
        ("Customer", ["customer ", "Disqualified", "yes", "open", ""], [1, 0, 0, -1, -1]),
        ("0", [0.0, 1.0, None], [1, 0, -1]),
        ("yes", [True, False], [1, 0]),
        ("pending", ["Pending", "done"], [1, 0]),
    ],
)
def test_with_a_positive_value_every_other_is_a_no(positive, values, flags):
    assert list(to_flags(column(*values), positive=positive).fillna(-1)) == flags


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14 15:09",
        "2026-03-14T15:09:00.000",
        "2026-03-14T15:09:00Z",
        "2026-03-14 16:09:00+01",
        "2026-03-14T20:39:00+0530",
        "2026-03-14 16:09 CET",
        "2026-03-14 15:09:00 UTC",
        "2026-03-14 11:09 America/New_York",
        "2026-03-14T15:09:00.000000000Z",
        "2026/3/14 15:09",
        "14/03/2026 15:09",
        "14.03.26, 15:09",
        "3/14/2026 3:09 PM",
        "3/14/26 3:09:00\u202fpm",
        "14 Mar 2026 15:09",
        "14-Mar-26 15:09",
        "March 14th, 2026 at 3:09 p.m.",
        "Sat, 14 Mar 2026 10:09:00 -0500",
        "Sat Mar 14 2026 16:09:00 GMT+0100 (Central European Standard Time)",
        "46095.63125",
        "1773500940",
        "1773500940000",
    ],
)
def test_the_usual_spellings_of_a_time_are_one_moment(text):
    assert list(to_times(column(text))) == utc("2026-03-14 15:09")
    assert to_times(column(text, "junk", None))[0] == utc("2026-03-14 15:09")[0]


@pytest.mark.parametrize(
    "text",
    [
        "March 2026",
        "14 Mar",
        "2026-02-30",
        "12:30",
        "2026",
        "9999-12-31",
        "0001-01-01",
        "1970-01-01",
        "2026-03-14 25:00",
        "2026-03-14 15:09 IST",
        "99999999999999999999",
    ],
)
def test_a_partial_impossible_or_placeholder_date_is_unreadable(text):
    values = column(text, "2026-03-14")
    assert list(unreadable(values, to_times(values))) == [True, False]


def test_midnight_and_noon_on_a_twelve_hour_clock():
    times = to_times(column("3/14/2026 12:05 AM", "3/14/2026 12:05 PM"))
    assert list(times) == utc("2026-03-14 00:05", "2026-03-14 12:05")


def test_zones_may_differ_from_row_to_row_and_a_time_without_one_is_local():
    values = column("2026-07-01 12:00", "2026-07-01T10:00Z", "2026-07-01 06:00-04:00", "2026-07-01")
    assert list(to_times(values, zone=BERLIN)) == utc(*["2026-07-01 10:00"] * 3, "2026-06-30 22:00")


@pytest.mark.parametrize("convert", [str, datetime.fromisoformat, lambda t: t.replace("-", "/")])
def test_no_lead_is_lost_when_the_clocks_change(convert):
    values = column(*map(convert, ["2026-03-29 02:30", "2026-10-25 02:30", "2026-10-25 03:30"]))
    expected = utc("2026-03-29 01:30", "2026-10-25 00:30", "2026-10-25 02:30")
    assert list(to_times(values, zone=BERLIN)) == expected


def test_python_objects_keep_their_own_zones():
    values = column(datetime(2026, 1, 5, 9, tzinfo=UTC), date(2026, 1, 6), None, dtype=object)
    assert list(to_times(values, zone=BERLIN)[:2]) == utc("2026-01-05 09:00", "2026-01-05 23:00")


def test_dates_that_could_be_either_order_name_the_column_and_the_setting():
    with pytest.raises(DataError, match=r"'c', 03/04/2026 could be.*source.date_order"):
        to_times(column("03/04/2026", "05/04/2026"))


def test_the_setting_another_date_or_dots_settle_the_order():
    assert to_times(column("03/04/2026"), date_order="mdy")[0].month == 3
    assert to_times(column("03/04/2026", "13/04/2026"))[0].month == 4
    assert to_times(column("03/04/2026", "04/13/2026"))[0].month == 3
    assert to_times(column("03.04.2026"))[0].month == 4


def test_a_column_with_both_orders_is_refused():
    with pytest.raises(DataError, match="both orders"):
        to_times(column("03/04/2026", "13/04/2026", "04/14/2026"))


@given(
    st.lists(st.integers(0, 10**9), min_size=1),
    st.sampled_from(["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d %B %Y %H:%M:%S%z"]),
)
def test_times_agree_with_the_standard_librarys_formatting(seconds, style):
    times = [datetime(2001, 1, 31, tzinfo=UTC) + timedelta(seconds=n) for n in [0, *seconds]]
    assert list(to_times(column(*(time.strftime(style) for time in times)))) == times


def test_ids_are_text_and_whole_numbers_are_the_same_id_however_stored():
    assert list(to_ids(column("007", " 7 ", "7.0", "aB", "NA"))) == ["007", "7", "7", "aB", "NA"]
    assert list(to_ids(column(7.0, 1e15))) == ["7", "1000000000000000"]
    assert to_ids(column("", "NULL", None)).isna().all()


def test_an_id_that_is_an_email_address_becomes_a_digest():
    ids = to_ids(column("Ana@Example.com", "L2", None, "ana@example.com ", "bo@example.com"))
    assert ids[0] == ids[3] != ids[4]
    assert ids[1] == "L2"
    assert not ids.str.contains("example", case=False).any()
    assert to_ids(ids).equals(ids)


@pytest.mark.parametrize("zone", ["", "Z", "+02:00"])
@pytest.mark.parametrize("decimals", ["123456000", "1234567", "123456789"])
def test_nanoseconds_are_read_alike_beside_any_other_cell(decimals, zone):
    text = f"2026-03-14 15:09:26.{decimals}{zone}"
    alone = to_times(column(text))[0]
    assert alone == to_times(column(text, "junk"))[0]
    assert alone.microsecond == round(float(f"0.{decimals}") * 1e6)
