import pandas as pd
import pytest

from calfair.config.model import Feature
from calfair.errors import ConfigError, DataError
from calfair.memory.cursor import Cursor
from calfair.sources.parsing.files import read_table
from calfair.sources.reader import OutcomeReader, to_leads
from tests.sources.exports import HEADER, ROWS, Read, csv, monitor, save

TIME = "2026-01-05"


@pytest.mark.parametrize(
    ("row", "reason", "value"),
    [
        (["", TIME, "DE", "1", "0.5"], "lead_id is blank", ""),
        (["x", "", "DE", "1", "0.5"], "created_at is blank", ""),
        (["x", "soon", "DE", "1", "0.5"], "created_at is not a date", "soon"),
        (["x", TIME, "DE", "maybe", "0.5"], "won is not won or lost", "maybe"),
        (["x", TIME, "DE", "1", "n/a"], "score is blank", ""),
        (["x", TIME, "DE", "1", "inf"], "score is not a number", "inf"),
        (["x", TIME, "DE", "1", "1.01"], "score is outside 0 to 1", "1.01"),
        (["x", TIME, "DE", "1", "-0.1"], "score is outside 0 to 1", "-0.1"),
        (["x", TIME, "D" * 201, "1", "0.5"], "country is longer than 200", ""),
    ],
)
def test_an_unusable_row_has_its_line_reason_and_value(tmp_path, row, reason, value):
    save(tmp_path / "leads.csv", csv([*ROWS, row]))
    read = Read(monitor(tmp_path))
    [(line, found, shown)] = read.problems
    assert (len(read.ids), line, shown) == (4, 6, value)
    assert found.startswith(reason)


def test_no_address_leaves_the_reader_whichever_column_it_is_in(tmp_path):
    good = ["x", TIME, "DE", "1", "0.5", "web", "3", "bo@firm.org"]
    rows = [[*good[:at], "ana@example.com", *good[at + 1 :]] for at in range(len(good))]
    save(tmp_path / "leads.csv", csv(rows, [*HEADER, "form", "visits", "email"]))
    kinds = {"form": "category", "visits": "number", "email": "email"}
    features = {name: Feature(encoding=kind) for name, kind in kinds.items()}
    read = Read(monitor(tmp_path), features=features)
    everything = read.chunks[0].rows.to_csv() + str(read.problems) + read.cursor.model_dump_json()
    assert "@" not in everything
    assert (len(read.ids), list(read.rows["x:email"])) == (2, [1, 1])


def test_only_declared_columns_are_read_each_under_its_role(tmp_path):
    header = [*HEADER, "called", "model", "sex", "phone"]
    save(tmp_path / "leads.csv", csv([[*ROWS[0], "Yes", "v2", "F", "555"]], header))
    declared = monitor(
        tmp_path,
        columns={"decision": "called", "model_version": "model"},
        fairness={"also": ["sex"]},
    )
    row = Read(declared).rows.iloc[0].drop(["id", "time", "group", "outcome_time", "line"])
    assert dict(row) == {"outcome": 1, "score": 0.7, "decision": 1, "model": "v2", "group:sex": "F"}


def test_a_renamed_header_is_read_under_the_old_name(tmp_path):
    save(tmp_path / "leads.csv", csv(header=[*HEADER[:2], "Land", *HEADER[3:]]))
    renamed = monitor(tmp_path, {"path": "leads.csv", "rename": {"land": "country"}})
    Read(renamed).assert_is_the_export()


def test_times_without_a_zone_are_in_the_monitors(tmp_path):
    save(tmp_path / "leads.csv", csv())
    first = Read(monitor(tmp_path, timezone="Asia/Tokyo")).rows["time"][0]
    assert first == pd.Timestamp("2026-01-05 00:30Z")


def dated(*days):
    return csv([[day, day, "DE", "", "0.5"] for day in days])


def test_a_date_order_that_the_data_settled_is_remembered(tmp_path):
    save(tmp_path / "leads.csv", dated("30/03/2026"))
    first = Read(monitor(tmp_path))
    save(tmp_path / "leads.csv", dated("03/04/2026"))
    assert Read(monitor(tmp_path), first).rows["time"][0].month == 4
    with pytest.raises(DataError, match=r"source\.date_order"):
        Read(monitor(tmp_path))


def test_a_later_file_settles_the_date_order_of_an_earlier_one(tmp_path):
    save(tmp_path / "a.csv", dated("04/03/2026"), age=60)
    save(tmp_path / "b.csv", dated("04/13/2026"))
    read = Read(monitor(tmp_path, {"path": "*.csv"}))
    assert list(read.rows["time"].dt.month) == [4, 4]


def test_another_column_settles_the_date_order(tmp_path):
    row = ["x", "03/04/2026", "DE", "1", "0.5", "20/04/2026"]
    save(tmp_path / "leads.csv", csv([row], [*HEADER, "closed"]))
    assert Read(monitor(tmp_path, columns={"outcome_time": "closed"})).rows["time"][0].month == 4


def test_a_country_keeps_its_spelling_between_runs_and_a_new_one_appears(tmp_path):
    save(tmp_path / "leads.csv", csv())
    first = Read(monitor(tmp_path))
    save(tmp_path / "leads.csv", csv([[c, TIME, c, "", "0.5"] for c in ("Norway", "Peru")]))
    assert list(Read(monitor(tmp_path), first).rows["group"]) == ["NO", "Peru"]


def test_everything_is_read_again_when_the_suite_or_a_reading_setting_changes(tmp_path):
    save(tmp_path / "leads.csv", csv())
    save(tmp_path / "suite.json", '{"expectations": []}')
    first = Read(monitor(tmp_path))
    assert Read(monitor(tmp_path, {"path": "leads.csv", "stale_after": "3d"}), first).ids == []
    assert Read(monitor(tmp_path, validation={"suite": "suite.json"}), first).ids == first.ids
    assert Read(monitor(tmp_path, {"path": "leads.csv", "decimal": "."}), first).ids == first.ids


def test_each_row_of_a_table_of_wins_is_a_win(tmp_path):
    save(tmp_path / "leads.csv", csv())
    save(tmp_path / "wins.csv", "lead_id,deal_lead,closed\nD1,007,2026-01-20\nD2,,2026-01-21\n")
    wins = {"path": "wins.csv", "rename": {"deal_lead": "lead_id"}}
    columns = {"outcome": None, "outcome_time": "closed"}
    both = monitor(tmp_path, columns=columns, outcomes={"source": wins})
    read = Read(both, reader=OutcomeReader)
    assert read.rows.to_dict("records") == [
        {"id": "007", "outcome_time": pd.Timestamp("2026-01-20 00:00Z"), "outcome": 1, "line": 2}
    ]
    assert read.problems == [(3, "lead_id is blank", "")]
    assert Read(both).rows["outcome"].isna().all()


def test_a_table_of_wins_may_be_one_column_of_ids(tmp_path):
    save(tmp_path / "wins.csv", "lead_id\n007\n\nL3\n")
    both = monitor(tmp_path, columns={"outcome": None}, outcomes={"source": {"path": "wins.csv"}})
    assert Read(both, reader=OutcomeReader).ids == ["007", "L3"]


def test_a_second_table_with_an_outcome_column_also_holds_losses(tmp_path):
    save(tmp_path / "deals.csv", "lead_id,won\n007,Signed\n7,Gone\nL3,\n")
    both = monitor(tmp_path, outcomes={"source": {"path": "deals.csv"}, "positive": "signed"})
    assert list(Read(both, reader=OutcomeReader).rows["outcome"].fillna(-1)) == [1, 0, -1]


def test_a_file_to_score_needs_only_the_given_roles(tmp_path):
    table = read_table(save(tmp_path / "new.csv", "Country;Score\nnorway;0,5\nDE;high\n"))
    cursor = Cursor(spellings={"country": {"no": "NO"}})
    rows, problems = to_leads(table, monitor(tmp_path), cursor=cursor, roles=["group", "score"])
    assert dict(rows.iloc[0]) == {"group": "NO", "score": 0.5}
    assert list(problems.index) == [1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"url": "sqlite:///a.db"}, "set one of"),
        ({"path": "a.csv", "table": "t"}, "not `path` and `table`"),
        ({"table": "t"}, "needs either `url` or `conn_id`"),
        ({"path": "a.csv", "updated_at": "u"}, "go with `table` or `query`"),
        ({"path": "a.csv", "encoding": "ansi-ish"}, "not an encoding"),
    ],
)
def test_settings_that_clash_are_named(tmp_path, source, message):
    with pytest.raises(ConfigError, match=message):
        monitor(tmp_path, source)
