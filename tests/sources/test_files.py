import bz2
import csv as stdlib_csv
import gzip
import io
import json
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calfair.dtypes import TEXT
from calfair.errors import DataError
from calfair.sources.parsing import files
from calfair.sources.parsing.files import read_table, typed
from tests.sources.exports import HEADER, ROWS, Read, csv, monitor, save

CLEAN = csv()
GERMAN = [
    [i, f"{t[8:10]}.{t[5:7]}.{t[:4]}{t[10:]}", c, w, s.replace(".", ",")] for i, t, c, w, s in ROWS
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def zipped(text):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("leads.csv", text)
    return packed.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(packed := io.BytesIO())
    return packed.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), packed := io.BytesIO())
    return packed.getvalue()


TYPED = [
    [i, datetime.fromisoformat(t), c, int(w) if w else None, float(s)] for i, t, c, w, s in ROWS
]
ID, TIME, COUNTRY, WON, SCORE = zip(*TYPED, strict=True)
SAVED = {
    "clean.csv": CLEAN,
    "tabs.TSV": csv(separator="\t"),
    "pipes.txt": csv(separator="|"),
    "german.csv": csv(GERMAN, separator=";"),
    "windows.csv": "\ufeff" + csv(end="\r\n") + "\x1a",
    "quoted with a mark.csv": '\ufeff"' + csv(separator='","', end='"\n"')[:-1],
    "old mac.csv": csv(end="\r"),
    "no last line end.csv": CLEAN[:-1],
    "title.csv": "Leads, by country; Q1\nExported: 2026-03-01,\n\n" + CLEAN,
    "sep.csv": "sep=;\n" + csv(separator=";"),
    "empty rows.csv": csv([ROWS[0], [""], ["  "], [""] * 5, *ROWS[1:], [" "] * 5, [""]]),
    "totals.csv": csv([*ROWS, [""], ["Total", "", "", "1", "2.075"]]),
    "short totals.csv": csv([*ROWS, ["Grand Total (4 records)"]]),
    "header words.csv": csv(header=["Lead ID", " Created At", "COUNTRY ", "Won", "Score"]),
    "padded.csv": csv(separator=" , "),
    "percent.csv": csv([[*row[:4], f"{float(row[4]):.1%}"] for row in ROWS]),
    "trailing separator.csv": csv(end=",\n"),
    "trailing in rows only.csv": csv([[*row, ""] for row in ROWS]),
    "notes.csv": csv([[*row, '"a, ""b""\nc"'] for row in ROWS], [*HEADER, "notes"]),
    "excel.csv": csv(end="\r\n").encode("cp1252"),
    "unicode text.txt": csv(separator="\t", end="\r\n").encode("utf-16"),
    "excel.zip": zipped(CLEAN.encode("cp1252")),
    "packed.csv.GZ": gzip.compress(CLEAN.encode()),
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "packed.zip": zipped(CLEAN),
    "lines.jsonl": "\ufeff" + "\r\n\n".join(map(json.dumps, RECORDS)),
    "typed.jsonl.gz": gzip.compress(
        "\n".join(
            json.dumps(
                {k: v for k, v in zip(HEADER, row, strict=True) if v is not None}, default=str
            )
            for row in TYPED
        ).encode()
    ),
    "old mac.jsonl": "\r".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS, indent=1),
    "book.xlsx": workbook(
        About=[["Made for the board"]],
        Leads=[
            [],
            [None, "Leads"],
            [],
            *([None, *row] for row in [HEADER, *TYPED, ["Total", None, None, 1]]),
        ],
    ),
    "typed.parquet": parquet(
        lead_id=ID,
        created_at=pa.array(TIME, pa.timestamp("ns", "UTC")),
        country=pa.array(COUNTRY).dictionary_encode(),
        won=pa.array([True, False, None, False]),
        score=pa.array(SCORE, pa.float32()),
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_leads(tmp_path, name):
    save(tmp_path / name, SAVED[name], age=60)
    Read(monitor(tmp_path, {"path": name})).assert_is_the_export()


@pytest.mark.parametrize("name", SAVED)
def test_the_header_is_found_without_knowing_its_names(tmp_path, name):
    table = read_table(save(tmp_path / name, SAVED[name]))
    assert list(table.iloc[:, 0].str.strip()) == ["007", "7", "L3", "L4"]


def test_a_file_read_as_cp1252_says_so_and_the_setting_overrules_it(tmp_path):
    save(tmp_path / "leads.csv", CLEAN.encode("cp850").replace(b"\x81", b"\x82"))
    assert "read as Windows' cp1252" in Read(monitor(tmp_path)).notes
    told = Read(monitor(tmp_path, {"path": "leads.csv", "encoding": "cp850"}))
    assert (told.rows["group"][2], told.notes) == ("Térkiye", "")


@pytest.mark.parametrize("encoding", ["cp850", "utf-16-le"])
def test_text_that_does_not_decode_names_the_setting_that_reads_it(tmp_path, encoding):
    save(tmp_path / "leads.csv", CLEAN.encode(encoding))
    with pytest.raises(DataError, match=r"not UTF-8 text.*source.encoding"):
        Read(monitor(tmp_path))
    Read(monitor(tmp_path, {"path": "leads.csv", "encoding": encoding})).assert_is_the_export()


@given(st.text("ab1 éüß€ÃЖ中😀™±§", min_size=1), st.integers(20, 60))
def test_utf8_stays_utf8_wherever_its_first_piece_ends(tmp_path_factory, name, size):
    file = save(tmp_path_factory.getbasetemp() / "utf8.csv", "n,name\n" + f"1,{name}\n" * 9)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "PIECE_BYTES", size)
        assert set(read_table(file, columns=["n", "name"])["name"]) == {name}


def test_a_ragged_line_is_set_aside_under_its_number_without_its_text(tmp_path):
    ragged = [["L8", "Acme", " Inc", "a@b.org", "NO", "1"], ["L9", "2026"]]
    save(tmp_path / "leads.csv", "Title\n\n" + csv([ROWS[0], ragged[0], *ROWS[1:], ragged[1]]))
    read = Read(monitor(tmp_path))
    assert [(line, value) for line, _, value in read.problems] == [(5, ""), (9, "")]
    assert list(read.rows["line"]) == [4, 6, 7, 8]
    table = read_table(tmp_path / "leads.csv")
    assert (len(table), table.isna().all(axis="columns").sum()) == (6, 2)
    assert "line 5" in table.attrs["notes"][0]


def test_a_broken_json_line_is_set_aside(tmp_path):
    save(tmp_path / "a.jsonl", f"{json.dumps(RECORDS[0])}\n{{oops\n3\n{json.dumps(RECORDS[1])}\n")
    read = Read(monitor(tmp_path, {"path": "a.jsonl"}))
    assert (read.ids, [line for line, *_ in read.problems]) == (["007", "7"], [2, 3])


def test_lines_in_a_workbook_are_its_row_numbers(tmp_path):
    save(tmp_path / "book.xlsx", SAVED["book.xlsx"])
    assert list(Read(monitor(tmp_path, {"path": "book.xlsx"})).rows["line"]) == [5, 6, 7, 8]


def test_sheets_with_the_same_columns_must_be_chosen_between(tmp_path):
    save(tmp_path / "a.xlsx", workbook(Old=[HEADER, TYPED[0]], New=[HEADER, *TYPED], Blank=[]))
    with pytest.raises(DataError, match=r"'Old' and 'New'.*source.sheet"):
        Read(monitor(tmp_path, {"path": "a.xlsx"}))
    Read(monitor(tmp_path, {"path": "a.xlsx", "sheet": "new"})).assert_is_the_export()


def test_a_group_that_is_called_total_is_not_a_totals_row(tmp_path):
    file = save(tmp_path / "a.csv", "brand,won\nTotal,1\nShell,0\nTotal,0\n")
    assert list(read_table(file)["brand"]) == ["Total", "Shell", "Total"]


def test_a_quote_that_would_swallow_the_rest_is_refused_with_its_line(tmp_path):
    rows = [[*row, '"oops' if row is ROWS[1] else "x"] for row in ROWS]
    with pytest.raises(DataError, match=r"quote on line 3 of a.csv is never closed"):
        read_table(save(tmp_path / "a.csv", csv(rows, [*HEADER, "notes"])), columns=["score"])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("below", "second"), [(1, '"big'), (2, '5" pipe'), (4, '12"'), (20, '"')])
@pytest.mark.parametrize("columns", [(0, 0), (1, 1), (2, 2), (2, 1)])
def test_two_stray_quotes_do_not_hide_the_rows_between(tmp_path, columns, below, second, end):
    rows = [[str(at), "a", "b"] for at in range(40)]
    rows[10][columns[0]], rows[10 + below][columns[1]] = '"urgent', second
    text = "".join(",".join(row) + end for row in [["n", "x", "y"], *rows])
    with pytest.raises(DataError, match=r"quote on line 12 of a.csv is closed only in a later"):
        read_table(save(tmp_path / "a.csv", text), columns=["n"])


def test_a_remark_of_several_lines_may_hold_as_many_commas_as_a_row(tmp_path):
    remark = "Dear Ann,\nred, green, blue\nyours, Bo"
    file = save(tmp_path / "a.csv", f'n,x,y\n1,"{remark}",b\n2,a,b\n')
    assert list(read_table(file)["x"]) == [remark, "a"]


@given(
    st.lists(st.lists(st.text('ab,;"\n é', max_size=6), min_size=2, max_size=2), min_size=30),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(150, 300),
)
def test_pieces_may_end_anywhere_and_agree_with_the_csv_module(tmp_path_factory, rows, end, size):
    rows = [[str(at), *row] for at, row in enumerate(rows)]
    text = io.StringIO()
    stdlib_csv.writer(text, lineterminator=end, quoting=stdlib_csv.QUOTE_ALL).writerows(
        [["n", "x", "y"], *rows]
    )
    file = save(tmp_path_factory.getbasetemp() / "pieces.csv", text.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "PIECE_BYTES", size)
        assert read_table(file, columns=["n", "x", "y"]).to_numpy().tolist() == rows


def test_line_numbers_run_on_from_piece_to_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "PIECE_BYTES", 256)
    rows = [[str(line), *ROWS[0][1:], '5" disk'] for line in range(2, 100)]
    rows[70].pop()
    save(tmp_path / "leads.csv", csv(rows, [*HEADER, "notes"], end="\r\n"))
    read = Read(monitor(tmp_path))
    assert len(read.chunks) > 5
    assert read.ids == [str(line) for line in read.rows["line"]]
    assert (len(read.ids), [line for line, *_ in read.problems]) == (97, [72])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", csv([])),
        ("a.xlsx", workbook(A=[HEADER])),
        ("a.parquet", parquet(**{name: [] for name in HEADER})),
    ],
    ids=["csv", "xlsx", "parquet"],
)
def test_only_a_header_is_a_table_with_no_rows(tmp_path, name, content):
    assert read_table(save(tmp_path / name, content), columns=HEADER).shape == (0, 5)
    assert Read(monitor(tmp_path, {"path": name})).ids == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", CLEAN.replace("score", "scores"), "no column 'score'. Did you mean 'scores'"),
        ("a.csv", CLEAN.replace("won", "score"), "2 columns named 'score'"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cut short"),
        ("a.csv.gz", CLEAN, "Cannot read a.csv.gz|cut short"),
        ("a.xlsx", SAVED["book.xlsx"][:999], "cut short"),
        ("a.parquet", SAVED["typed.parquet"][:-9], "cut short"),
        ("a.json", "[{", "cut short"),
        ("a.csv", "score" + ",x" * 5_000 + "\n", "5,001 columns, and the limit is 5,000"),
        ("a.csv", "score,b\n" + "9" * 1_000_001 + ",1\n", "'score' of a.csv has a cell over"),
    ],
    ids=lambda value: value if len(value) < 50 and isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        read_table(save(tmp_path / name, content), columns=["score"])


def test_an_endless_line_is_refused(tmp_path):
    file = save(tmp_path / "a.csv", b"score,b\n1,2\n" + b"x" * 40_000_000)
    with pytest.raises(DataError, match="row over the limit"):
        read_table(file)


def test_a_file_that_unpacks_absurdly_is_refused(tmp_path):
    member = gzip.compress(b"1" * 999 + b"\n" + (b"2" * 999 + b"\n") * 20_000)
    with pytest.raises(DataError, match="more than 200 times its size"):
        read_table(save(tmp_path / "a.csv.gz", member * 500))


def test_a_message_about_a_missing_header_shows_no_address(tmp_path):
    with pytest.raises(DataError) as caught:
        read_table(save(tmp_path / "a.csv", "ana@example.com,DE\n"), columns=["score"])
    assert "example" not in str(caught.value)


def test_large_whole_numbers_with_gaps_keep_every_digit(tmp_path):
    file = save(tmp_path / "a.parquet", parquet(id=[2**60 + 1, None]))
    assert read_table(file)["id"][0] == str(2**60 + 1)


def test_features_are_numbers_or_text_and_codes_stay_text(tmp_path):
    file = save(tmp_path / "a.csv", "Won;zip;spend;land\n1;01067;1.200,5;NO\n0;80331;n/a;NA\n")
    expected = {"Won": [1.0, 0.0], "zip": ["01067", "80331"], "spend": [1200.5, np.nan]}
    expected = pd.DataFrame(expected | {"land": ["NO", "NA"]}).astype({"zip": TEXT, "land": TEXT})
    pd.testing.assert_frame_equal(read_table(file).apply(typed), expected)


def test_the_hotel_bookings_agree_with_pandas(real_data):
    file = real_data / "hotel-bookings.csv.gz"
    pd.testing.assert_frame_equal(read_table(file), pd.read_csv(file, dtype=TEXT, na_filter=False))


FOOTER = ["Open leads by country", "Confidential", "Generated by: Ana, 5 March", "Acme"]


@pytest.mark.parametrize("gap", ["", "\n\n"])
@pytest.mark.parametrize("end", ["", "\r\n"])
def test_a_reports_footer_is_skipped_with_a_note(tmp_path, gap, end):
    save(tmp_path / "leads.csv", CLEAN + gap + "\n".join(f'"{line}"' for line in FOOTER) + end)
    read = Read(monitor(tmp_path))
    read.assert_is_the_export()
    assert read.notes == f"From line {6 + len(gap)}, leads.csv holds a footer: skipped."


@pytest.mark.parametrize("name", ["leads.xlsx", "leads.csv"])
def test_a_footer_is_skipped_in_a_sheet_too(tmp_path, name):
    sheet = pd.DataFrame(
        [*ROWS, *([line, "", "", "", ""] for line in ["", *FOOTER])], columns=HEADER
    )
    (sheet.to_csv if name.endswith("csv") else sheet.to_excel)(tmp_path / name, index=False)
    Read(monitor(tmp_path, {"path": name})).assert_is_the_export()


@pytest.mark.parametrize(
    "end",
    [
        "L5\nL6\n",
        "L 5\n",
        "L 5,,,,\nL 6,,,,\n",
        "L5;2026-03-01 09:00;DE;1;0.5\nL6;2026-03-01 10:00;DE;1;0.5\n",
    ],
)
def test_damaged_last_rows_are_not_taken_for_a_footer(tmp_path, end):
    save(tmp_path / "leads.csv", CLEAN + end)
    assert len(Read(monitor(tmp_path)).problems) == end.count("\n")


def test_a_last_cell_of_several_lines_is_not_taken_for_a_footer(tmp_path):
    file = save(tmp_path / "a.csv", 'id,note\n1,short\n2,"Call back\n\nnext week\nat noon"\n')
    assert list(read_table(file)["id"]) == ["1", "2"]
