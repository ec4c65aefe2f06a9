"""Cells and files that invite a wrong reading are read rightly, or refused with the cause."""

import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from calfair.config.model import Feature
from calfair.errors import ConfigError, DataError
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
    [
        *("2026030206", "202603020600", "202603020600.0", "20260302060000"),
        *("20260302T060000Z", "20260302060000000"),
    ],
)
def test_a_time_without_separators_is_not_unix_time(text):
    assert to_times(pd.Series([text, None]))[0] == pd.Timestamp("2026-03-02 06:00Z")


def test_unix_times_stay_so_when_one_looks_like_a_date():
    times = to_times(pd.Series(["2026030206", "2026039999"]))
    assert list(times) == list(pd.to_datetime([2026030206, 2026039999], unit="s", utc=True))


def test_twelve_digits_that_are_no_date_are_no_unix_time_either():
    assert to_times(pd.Series(["250320260600", "202613020600"])).isna().all()


def test_short_dates_with_the_year_first_are_refused():
    with pytest.raises(DataError, match="year first"):
        to_times(pd.Series([f"26-01-{day:02}" for day in range(1, 9)]))
    month_ends = pd.Series([f"31/12/{year}" for year in range(20, 26)])
    assert list(to_times(month_ends, date_order="dmy").dt.year) == list(range(2020, 2026))


def test_dates_that_a_spreadsheet_half_swapped_are_refused():
    days = pd.date_range("2026-01-01", "2026-01-31")

    def opened(early):
        return pd.Series([day.strftime("%d/%m/%Y" if day.day > 12 else early) for day in days])

    with pytest.raises(DataError, match="swapped the day and month"):
        to_times(opened("%Y-%d-%m"))
    assert list(to_times(opened("%Y-%m-%d")).dt.tz_localize(None)) == list(days)


def with_outcome_times(folder, times, **columns):
    rows = [[*row, time] for row, time in zip(ROWS, times, strict=True)]
    save(folder / "leads.csv", csv(rows, [*HEADER, "closed"]))
    return Read(monitor(folder, columns={"outcome_time": "closed"} | columns))


def test_a_placeholder_is_a_blank_outcome_time_and_a_typo_is_not(tmp_path):
    times = ["2026-01-09", "1900-01-01 00:00:00", "9999-12-31", "1026-02-27"]
    read = with_outcome_times(tmp_path, times)
    assert list(read.rows["outcome_time"].isna()) == [False, True, True]
    assert read.problems == [(5, "closed is not a date", "1026-02-27")]


def test_a_date_can_be_the_win_and_is_pointed_out_where_it_has_no_effect(tmp_path):
    times = ["2026-01-09", "", "1900-01-01", "2026-02-27"]
    read = with_outcome_times(tmp_path, times, outcome="closed")
    np.testing.assert_array_equal(read.rows["outcome"], [1, np.nan, np.nan, 1])
    assert "no effect without an outcome" in with_outcome_times(tmp_path, times, outcome=None).notes


@pytest.mark.parametrize("error", ["#REF!", "#WERT!", "#DIV/0!", "#NAME?", "#####"])
def test_a_spreadsheets_error_is_no_id_group_or_feature(tmp_path, error):
    features = {
        "plan": Feature(encoding="category"),
        "tags": Feature(encoding="count"),
        "form": Feature(encoding="flag", equals="#1"),
    }
    damaged = ["lead_id", "country", *features]
    table = pd.DataFrame([ROWS[0]] * 6, columns=HEADER).assign(**dict.fromkeys(features, "#1"))
    for at, name in enumerate(damaged):
        table.loc[at, name] = error
    table.to_csv(tmp_path / "leads.csv", index=False)
    read = Read(monitor(tmp_path), features=features)
    assert [why for _, why, _ in read.problems] == [
        f"{name} holds a spreadsheet's error" for name in damaged
    ]
    assert read.rows[["x:plan", "x:tags", "x:form"]].to_numpy().tolist() == [["#1", 1, 1]]


def test_a_cell_that_is_no_address_is_set_aside_and_not_shown(tmp_path):
    read = with_feature(tmp_path, "email", ["a@gmail.com", "a@example.com", "n/a", "ana at work"])
    np.testing.assert_array_equal(read.rows["x:opt"], [0, 1, np.nan])
    assert read.problems == [(5, "opt is not an email address", "")]


def test_merged_cells_are_filled_and_formulas_without_a_result_are_no_blanks(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "=1+1"
    sheet = book.create_sheet("Leads")
    for row in [[], HEADER, *ROWS]:
        sheet.append([None, *row])
    sheet.merge_cells("D3:D4")
    sheet["E5"], sheet["G6"] = "=IF(1<2,1,0)", '=HYPERLINK("x")'
    book.save(tmp_path / "leads.xlsx")
    read = Read(monitor(tmp_path, {"path": "leads.xlsx"}))
    assert list(read.rows["group"]) == ["NA", "NA", "(missing)"]
    assert [(line, value) for line, _, value in read.problems] == [(5, "#UNCALCULATED!")]


def test_an_ods_sheet_is_read_though_its_merged_cells_cannot_be(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = ("".join(map(cell.format, row)) for row in [HEADER, *ROWS])
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "leads.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Leads">{table}</table:table>')
    Read(monitor(tmp_path, {"path": "leads.ods"})).assert_is_the_export()


def test_an_archive_is_read_only_if_it_holds_one_file(tmp_path):
    settings = monitor(tmp_path, {"path": "leads.zip"})
    with zipfile.ZipFile(tmp_path / "leads.zip", "w") as archive:
        archive.writestr("__MACOSX/._january.csv", "x")
        archive.writestr("january.csv", csv())
    Read(settings).assert_is_the_export()
    with zipfile.ZipFile(tmp_path / "leads.zip", "a") as archive:
        archive.writestr("february.csv", csv())
    with pytest.raises(DataError, match="holds 2 files"):
        Read(settings)


@pytest.mark.parametrize("strays", [1, 50])
def test_stray_bytes_never_garble_a_utf8_file(tmp_path, strays):
    rows = [[*row, "NOTE" * strays * (at == 0)] for at, row in enumerate(ROWS)]
    text = csv(rows, [*HEADER, "note"]).encode().replace(b"NOTE", b"\x92")
    save(tmp_path / "leads.csv", text)
    with pytest.raises(DataError, match="UTF-8 with stray bytes"):
        Read(monitor(tmp_path))
    Read(monitor(tmp_path, {"path": "leads.csv", "encoding": "utf-8"})).assert_is_the_export()
    save(tmp_path / "leads.csv", text.replace("ü".encode(), b"u"))
    assert len(Read(monitor(tmp_path)).ids) == 4


def test_settings_that_match_nothing_are_named(tmp_path):
    save(tmp_path / "leads.csv", csv([[*row, "a", "3"] for row in ROWS], [*HEADER, "p", "p_age"]))
    source = {"path": "leads.csv", "rename": {"Land": "country", "Won": "won"}, "overlap": "3d"}
    features = {
        "p": Feature(encoding="category", categories=["a", "b", "age"]),
        "won": Feature(encoding="flag", equals="maybe"),
        "score": Feature(encoding="flag", equals="1.0"),
    }
    notes = Read(monitor(tmp_path, source), features=features).notes
    assert all(word in notes for word in ("'Land'", "`source.overlap`", "'maybe'", "input p_age"))
    assert not any(word in notes for word in ("'Won'", "'1.0'"))


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ({"North": ["NO"], "West": ["Norway"]}, "two regions"),
        ({"North": ["NO"], "north": ["NA"]}, "given twice"),
        ({"North": []}, "lists no group"),
    ],
)
def test_regions_that_clash_are_refused_when_the_source_is_read(tmp_path, regions, message):
    save(tmp_path / "leads.csv", csv())
    with pytest.raises(ConfigError, match=message):
        Read(monitor(tmp_path, fairness={"regions": regions}))


def test_a_note_names_a_merged_country_under_each_spelling(tmp_path):
    codes = ["CN", "CHN", "EL", "EL", "GR", "PT", "pt"]
    save(tmp_path / "leads.csv", csv([[*ROWS[0][:2], code, "1", "1"] for code in codes]))
    note = "In country, CN (China) includes CHN; EL (Greece) includes GR."
    assert Read(monitor(tmp_path)).notes == note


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
