from contextlib import nullcontext
from datetime import datetime

import pytest
import sqlalchemy as sql

from calfair.errors import ConfigError, DataError, MissingSourceError, UnreachableSourceError
from calfair.sources import database
from tests import servers
from tests.sources.exports import ROWS, Read, monitor

SERVER = pytest.mark.services
NAME = "Open leads"
TABLE = sql.Table(
    NAME,
    sql.MetaData(),
    sql.Column("lead_id", sql.String(20), primary_key=True),
    sql.Column("Created At", sql.DateTime, key="created"),
    sql.Column("country", sql.String(50)),
    sql.Column("won", sql.Boolean),
    sql.Column("score", sql.Float(24)),
    sql.Column("updated", sql.DateTime),
    sql.Column("phone", sql.String(20)),
)
at = datetime.fromisoformat


@pytest.fixture(
    scope="module",
    params=[
        "sqlite",
        pytest.param("postgres", marks=SERVER),
        pytest.param("mariadb", marks=SERVER),
    ],
)
def url(request, tmp_path_factory):
    file = nullcontext(f"sqlite:///{tmp_path_factory.mktemp('crm')}/crm.db")
    with file if request.param == "sqlite" else getattr(servers, request.param)() as url:
        yield url


@pytest.fixture
def crm(url):
    engine = sql.create_engine(url)
    TABLE.create(engine)
    with engine.begin() as connection:
        for lead, time, country, won, score in ROWS:
            values = [
                lead,
                at(time),
                country,
                bool(int(won)) if won else None,
                float(score),
                at(time),
            ]
            connection.execute(TABLE.insert().values(values))
    yield engine
    TABLE.drop(engine)
    engine.dispose()


@pytest.fixture
def incremental(tmp_path, url):
    return monitor(tmp_path, {"url": url, "table": NAME, "updated_at": "updated"})


def insert(lead, updated):
    values = {"lead_id": lead, "created": at("2026-01-01"), "score": 0.5}
    return TABLE.insert().values(values | {"updated": updated and at(updated)})


def commit(crm, *statements):
    with crm.begin() as connection:
        for statement in statements:
            connection.execute(statement)


def in_order(read):
    read.rows = read.rows.sort_values("time", ignore_index=True)
    return read


def test_a_table_gives_the_same_leads_as_a_file(crm, incremental):
    in_order(Read(incremental)).assert_is_the_export()


def test_a_query_may_hold_colons_percent_signs_and_a_closing_comment(crm, url, tmp_path):
    table = crm.dialect.identifier_preparer.format_table(TABLE)
    query = f"SELECT * FROM {table} WHERE lead_id NOT LIKE 'x%' AND lead_id <> ' :id' -- all\n;"
    leads = monitor(tmp_path, {"url": url, "query": query, "updated_at": "updated"})
    first = in_order(Read(leads))
    first.assert_is_the_export()
    assert Read(leads, first).ids == ["L4"]


def test_a_connection_in_airflows_form_is_enough(crm, tmp_path, monkeypatch):
    kind = crm.url.get_backend_name().replace("postgresql", "postgres")
    monkeypatch.setenv("AIRFLOW_CONN_CRM", crm.url.set(drivername=kind).render_as_string(False))
    in_order(Read(monitor(tmp_path, {"conn_id": "crm", "table": NAME}))).assert_is_the_export()


def test_without_updated_at_every_row_is_read_so_that_none_is_missed(crm, url, tmp_path):
    leads = monitor(tmp_path, {"url": url, "table": NAME})
    assert len(Read(leads, Read(leads)).ids) == 4


def test_a_later_read_has_filled_outcomes_shared_timestamps_and_rows_without_one(crm, incremental):
    first = Read(incremental)
    won = TABLE.update().filter_by(lead_id="L3").values(won=True, updated=at("2026-03-01"))
    commit(crm, won, insert("same", ROWS[-1][1]), insert("null time", None))
    second = Read(incremental, first)
    assert sorted(second.ids) == ["L3", "L4", "null time", "same"]
    assert second.rows.set_index("id")["outcome"]["L3"] == 1


@pytest.mark.parametrize("stamped", ["2026-02-25 11:00", "2026-01-20"])
def test_a_row_that_commits_after_a_read_went_past_its_timestamp_is_found(
    crm, incremental, stamped
):
    with crm.begin() as slow:
        slow.execute(insert("slow", stamped))
        first = Read(incremental)
    assert "slow" not in first.ids
    assert "slow" in Read(incremental, first).ids


def test_a_timestamp_in_the_far_future_hides_no_later_change(crm, incremental):
    commit(crm, insert("typo", "2099-01-01"))
    first = Read(incremental)
    commit(crm, insert("today", f"{datetime.now().astimezone():%Y-%m-%d %H:%M}"))
    assert sorted(Read(incremental, first).ids) == ["today", "typo"]


def test_a_change_that_left_updated_at_alone_is_found_by_the_next_full_read(crm, incremental):
    first = Read(incremental)
    commit(crm, TABLE.update().filter_by(lead_id="7").values(won=True))
    assert "7" not in Read(incremental, first).ids
    first.cursor.position["read_all_at"] = "2026-01-01T00:00:00+00:00"
    assert Read(incremental, first).rows.set_index("id")["outcome"]["7"] == 1


def test_rows_are_streamed_and_only_declared_columns_are_asked_for(crm, incremental, monkeypatch):
    monkeypatch.setattr(database, "RECORD_ROWS", 3)
    first, sent = Read(incremental), []
    assert [(chunk.origin, len(chunk.rows)) for chunk in first.chunks] == [(0, 3), (0, 1)]

    def listen(connection, cursor, statement, parameters, context, many):
        sent.append((statement, context.execution_options.get("stream_results")))

    sql.event.listen(sql.Engine, "before_cursor_execute", listen)
    Read(incremental, first)
    sql.event.remove(sql.Engine, "before_cursor_execute", listen)
    statement, streamed = sent[-1]
    assert streamed
    assert "WHERE" in statement
    assert "phone" not in statement
    assert "2026" not in statement


def test_a_missing_table_or_column_is_named(crm, url, tmp_path):
    with pytest.raises(MissingSourceError, match=r"Cannot read nowhere: .*nowhere"):
        Read(monitor(tmp_path, {"url": url, "table": "nowhere"}))
    with pytest.raises(DataError, match="has no column 'p'"):
        Read(monitor(tmp_path, {"url": url, "table": NAME}, {"score": "p"}))
    with pytest.raises(ConfigError, match="neither timestamps"):
        Read(monitor(tmp_path, {"url": url, "table": NAME, "updated_at": "score"}))


@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
def test_a_server_that_is_down_shows_no_password(tmp_path, scheme):
    url = f"{scheme}://crm:s3cret@127.0.0.1:{servers.free_port()}/crm"
    with pytest.raises(UnreachableSourceError, match="Cannot read leads") as caught:
        Read(monitor(tmp_path, {"url": url, "table": "leads"}))
    assert "s3cret" not in str(caught.value)


def test_a_sqlite_path_starts_at_the_monitor_file_and_is_never_created(tmp_path):
    with pytest.raises(MissingSourceError, match=f"{tmp_path}/crm.db: there is no such file"):
        Read(monitor(tmp_path, {"url": "sqlite:///crm.db", "table": "leads"}))
    assert not (tmp_path / "crm.db").exists()


@pytest.mark.parametrize("options", [{}, {"updated_at": "updated"}])
def test_a_table_that_lost_its_rows_is_missing(crm, url, tmp_path, options):
    leads = monitor(tmp_path, {"url": url, "table": NAME} | options)
    second = Read(leads, Read(leads))
    with crm.begin() as connection:
        connection.execute(TABLE.delete())
    with pytest.raises(MissingSourceError, match="held rows"):
        Read(leads, second)


def test_a_query_that_fails_on_a_cell_does_not_quote_it(crm, url, tmp_path):
    failing = {
        "sqlite": "json_extract('{}', phone)",
        "postgresql": "CAST(phone AS integer)",
    }.get(crm.dialect.name, "exp(1000 * length(phone))")
    with crm.begin() as connection:
        connection.execute(TABLE.update().values(phone="~555 0199"))
    table = crm.dialect.identifier_preparer.quote(NAME)
    query = f"SELECT * FROM {table} WHERE {failing} IS NOT NULL"
    with pytest.raises(DataError, match="among its rows") as caught:
        Read(monitor(tmp_path, {"url": url, "query": query}))
    assert "0199" not in str(caught.value)
