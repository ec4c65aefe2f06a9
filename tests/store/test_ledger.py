import shutil
import sqlite3
from contextlib import closing, suppress
from itertools import count

import pandas as pd
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import Engine, event

from calfair.dtypes import TEXT
from calfair.errors import LedgerMovedError, StoreError
from calfair.results.run import Event
from calfair.store import database, schema
from calfair.store.ledger import Ledger
from calfair.store.rows import keys_of
from tests.monitor.shop import Shop, leads, week

EVENT = Event(at=week(0), kind="cut", summary="a change")


def test_the_migrations_build_exactly_the_tables_that_the_code_uses(tmp_path):
    with Ledger.open(Shop(tmp_path).monitor, create=True) as ledger, ledger.engine.connect() as db:
        context = MigrationContext.configure(db, opts={"version_table": schema.FORMAT_TABLE})
        assert context.get_current_revision() == schema.FORMAT
        assert compare_metadata(context, schema.metadata) == []


@pytest.mark.parametrize("last_step", ["pass", "raise RuntimeError"])
def test_an_older_store_is_upgraded_whole_or_not_at_all(tmp_path, monkeypatch, last_step):
    shop = Shop(tmp_path, leads())
    shop.run(3)
    before = shop.findings()
    later = shutil.copytree(database._MIGRATIONS, tmp_path / "migrations")
    (later / "versions/next.py").write_text(
        f"from alembic import op\nrevision, down_revision = '77', {schema.FORMAT!r}\n"
        "def upgrade():\n    op.execute('ALTER TABLE calfair_runs ADD extra TEXT')\n"
        f"    {last_step}"
    )
    with monkeypatch.context() as later_release, suppress(RuntimeError):
        later_release.setattr(database, "_MIGRATIONS", later)
        later_release.setattr(database, "FORMAT", "77")
        assert shop.findings() == before
    with closing(sqlite3.connect(shop.store / "ledger.sqlite")) as db:
        columns = [row[1] for row in db.execute("PRAGMA table_info(calfair_runs)")]
        [(version,)] = db.execute(f"SELECT version_num FROM {schema.FORMAT_TABLE}")
    upgraded = last_step == "pass"
    assert ("extra" in columns, version) == (upgraded, "77" if upgraded else schema.FORMAT)


def test_a_connection_lost_at_any_statement_of_the_migrations_loses_nothing(tmp_path):
    monitor, left = Shop(tmp_path).monitor, [0]

    def close(connection, *_):
        left[0] -= 1
        if not left[0]:
            connection.connection.dbapi_connection.close()

    event.listen(Engine, "before_cursor_execute", close)
    try:
        for at in count(1):
            left[0] = at
            with suppress(StoreError), Ledger.open(monitor, create=True):
                break
    finally:
        event.remove(Engine, "before_cursor_execute", close)
    assert at > 20
    with Ledger.open(monitor) as ledger, ledger.engine.connect() as db:
        context = MigrationContext.configure(db, opts={"version_table": schema.FORMAT_TABLE})
        assert compare_metadata(context, schema.metadata) == []


def test_a_newer_format_is_refused(tmp_path):
    shop = Shop(tmp_path)
    with Ledger.open(shop.monitor, create=True):
        pass
    with closing(sqlite3.connect(shop.store / "ledger.sqlite")) as db, db:
        db.execute(f"UPDATE {schema.FORMAT_TABLE} SET version_num = '99'")
    with pytest.raises(StoreError, match=r"format 99.*Upgrade calfair"):
        shop.history()


def test_a_damaged_ledger_gets_one_message(tmp_path):
    shop = Shop(tmp_path)
    shop.store.mkdir(parents=True)
    (shop.store / "ledger.sqlite").write_text("not a database, but long enough to be looked at")
    with pytest.raises(StoreError, match="not a database"):
        shop.history()


def test_reading_creates_no_store(tmp_path):
    shop = Shop(tmp_path)
    assert shop.history() == []
    assert not shop.store.exists()


@pytest.mark.parametrize("commits_before", [0, 1])
def test_a_commit_from_an_outdated_state_is_refused(tmp_path, commits_before):
    with Ledger.open(Shop(tmp_path).monitor, create=True) as ledger:
        for _ in range(commits_before + 1):
            outdated = ledger.state()
            with ledger.change(outdated):
                pass
        with pytest.raises(LedgerMovedError), ledger.change(outdated) as change:
            change.record(EVENT)
        assert ledger.events() == []


def test_a_commit_that_fails_leaves_nothing(tmp_path):
    with Ledger.open(Shop(tmp_path).monitor, create=True) as ledger:
        with pytest.raises(ZeroDivisionError), ledger.change(ledger.state()) as change:
            change.record(EVENT)
            raise ZeroDivisionError
        assert (ledger.events(), ledger.state().revision) == ([], 0)


def test_the_hash_of_an_id_is_the_one_that_stores_hold():
    assert keys_of(pd.Series(["007", "Müller"], dtype=TEXT)).tolist() == [
        4175678020806771434,
        -6071847559381105560,
    ]
