"""Cells and files that invite a wrong reading are read rightly, or refused with the cause."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from calfair.config.model import Feature
from calfair.errors import DataError
from calfair.sources.parsing.cells import to_numbers, to_times
from calfair.sources.parsing.files import read_table
from calfair.spelling import Spellings
from tests.sources.exports import HEADER, ROWS, Read, csv, monitor, save


def with_feature(folder, encoding, values):
    rows = [[*row, value] for row, value in zip(ROWS, values, strict=True)]
    save(folder / "leads.csv", csv(rows, [*HEADER, "opt"]))
    return Read(monitor(folder), features={"opt": Feature(encoding=encoding)})


@pytest.mark.parametrize(
    ("encoding", "yes", "no", "expected"),
    [("flag", "ja", "Nein", "yes or no"), ("number", "True", "FALSE", "a number")],
)
def test_a_feature_of_words_is_read_or_set_aside_and_never_blank(
    tmp_path, encoding, yes, no, expected
):
    read = with_feature(tmp_path, encoding, [yes, no, "", "perhaps"])
    assert list(read.rows["x:opt"].fillna(-1)) == [1, 0, -1]
    assert read.problems == [(5, f"opt is not {expected}", "perhaps")]


def test_an_error_in_a_workbook_is_no_blank(tmp_path):
    table = pd.DataFrame(ROWS, columns=HEADER).assign(won=["#REF!", 0, None, 1])
    table.to_excel(tmp_path / "leads.xlsx", index=False, engine="openpyxl")
    [(line, _, value)] = Read(monitor(tmp_path, {"path": "leads.xlsx"})).problems
    assert (line, value) == (2, "#REF!")


@pytest.mark.parametrize(
    "text",
    ["2026030206", "202603020600", "20260302060000", "20260302T060000Z", "20260302060000000"],
)
def test_a_time_without_separators_is_not_unix_time(text):
    assert to_times(pd.Series([text, None]))[0] == pd.Timestamp("2026-03-02 06:00Z")


def test_unix_times_stay_so_when_one_looks_like_a_date():
    times = to_times(pd.Series(["2026030206", "2026039999"]))
    assert list(times) == list(pd.to_datetime([2026030206, 2026039999], unit="s", utc=True))


def test_a_stray_byte_does_not_garble_a_utf8_file(tmp_path):
    rows = [[*row, "NOTE" * (at == 0)] for at, row in enumerate(ROWS)]
    save(tmp_path / "leads.csv", csv(rows, [*HEADER, "note"]).encode().replace(b"NOTE", b"\x92"))
    Read(monitor(tmp_path)).assert_is_the_export()


def dated(*days):
    return csv([[day, day, "DE", "", "0.5"] for day in days])


@pytest.mark.parametrize("setting", [{}, {"date_order": "dmy"}])
def test_a_file_that_turns_to_month_first_is_refused(tmp_path, setting):
    settings = monitor(tmp_path, {"path": "leads.csv"} | setting)
    save(tmp_path / "leads.csv", dated("30/01/2026", "31/01/2026"))
    first = Read(settings)
    save(tmp_path / "leads.csv", dated(*(f"0{day}/02/2026" for day in range(1, 8))))
    assert set(Read(settings, first).rows["time"].dt.month) == {2}
    save(tmp_path / "leads.csv", dated(*(f"02/0{day}/2026" for day in range(1, 8))))
    with pytest.raises(DataError, match="seem to have the month first"):
        Read(settings, first)


def test_dates_that_are_always_the_first_of_a_month_are_read():
    firsts = pd.Series([f"01/0{month}/2026" for month in range(1, 8)])
    assert list(to_times(firsts, date_order="dmy").dt.month) == list(range(1, 8))


@pytest.mark.parametrize(
    ("values", "highest"), [(["3.474", "12"], 10_000), (["3.474", "1.250", "972"], None)]
)
def test_a_point_that_may_mark_thousands_is_asked_about(values, highest):
    with pytest.raises(DataError, match=r"source\.decimal"):
        to_numbers(pd.Series(values), highest=highest)
    assert to_numbers(pd.Series(values), highest=highest, decimal=",")[0] == 3474
    assert to_numbers(pd.Series([*values, "2.5"]), highest=highest)[0] == 3.474


def test_parquet_needs_no_suffix_and_int96_times_are_utc(tmp_path):
    table = pd.DataFrame(ROWS[:1], columns=HEADER)
    table["created_at"] = datetime.fromisoformat("2026-01-05 09:30")
    pq.write_table(pa.table(table), tmp_path / "000000_0", use_deprecated_int96_timestamps=True)
    read = Read(monitor(tmp_path, {"path": "000000_0"}, timezone="Asia/Tokyo"))
    assert list(read.rows["time"]) == [pd.Timestamp("2026-01-05 09:30Z")]


def test_a_sheet_for_a_file_that_has_none_is_pointed_out(tmp_path):
    table = read_table(save(tmp_path / "leads.csv", csv()), sheet="Leads")
    assert "no sheet" in table.attrs["notes"][0]


def test_several_values_can_win_and_those_that_match_nothing_are_named(tmp_path):
    stages = ["Closed Won", "renewal", "Lost", ""]
    rows = [[*row[:3], stage, row[4]] for row, stage in zip(ROWS, stages, strict=True)]
    save(tmp_path / "leads.csv", csv(rows))
    settings = monitor(
        tmp_path,
        outcomes={"positive": ["closed won", "Renewal", "Upsel"]},
        fairness={"regions": {"North": ["Norway", "Sweeden"]}},
    )
    read = Read(settings)
    np.testing.assert_array_equal(read.rows["outcome"], [1, 1, 0, np.nan])
    assert [word in read.notes for word in ("Upsel", "Sweeden")] == [True, True]
    assert [word in read.notes for word in ("Renewal", "Norway")] == [False, False]


@pytest.mark.parametrize("positive", ["Won", ["Won"]])
def test_one_winning_value_is_recorded_as_text(tmp_path, positive):
    assert monitor(tmp_path, outcomes={"positive": positive}).outcomes.positive == "Won"


def test_a_country_is_spelled_like_the_others_and_el_is_greece():
    values = pd.Series(["CN", "CN", "CHN", "PRT", "ESP", "EL", "GRC"])
    assert list(Spellings().unify(values)) == [*["CHN"] * 3, "PRT", "ESP", "GRC", "GRC"]


def test_groups_that_a_store_has_named_keep_their_names():
    stored = {"cn": "CN", "chn": "CN", "prt": "PRT", "el": "EL", "grc": "GRC"}
    values = pd.Series(["CHN", "China", "EL", "GRC", "ESP"])
    assert list(Spellings(stored).unify(values)) == ["CN", "CN", "EL", "GRC", "ESP"]


def test_a_json_array_with_a_mistake_names_its_line(tmp_path):
    with pytest.raises(DataError, match="not valid JSON at line 2"):
        read_table(save(tmp_path / "leads.json", '[{"id": 1},\n{"id": 2,}]'))
