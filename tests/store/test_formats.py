"""Stores as each format wrote them, on generated leads. Once released, none is made again.

Each archive has `expected.json`: what the release that wrote it read back, and counted next.
`1.zip` holds a monitor with a model as of week 5, with set-aside, waiting and forgotten rows.
Each `N-alerts.zip` holds one as of week 12, with wins in a second table, an accepted incident,
a forgotten lead and messages that its webhook has not taken.
"""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from zipfile import ZipFile

import pytest
import sqlalchemy as sql
import yaml
from alembic import command
from alembic.config import Config

from calfair.errors import DamagedStoreError
from calfair.monitor.operations.check import check_monitor
from calfair.monitor.operations.lookup import set_aside
from calfair.monitor.operations.rebuild import rebuild
from calfair.store import database
from calfair.store.ledger import Ledger
from calfair.store.schema import FORMAT, FORMAT_TABLE
from tests import servers
from tests.monitor.shop import Shop, counts, report_html


def holds(found, expected):
    """Equal, but for keys that a later release has added."""
    if isinstance(expected, dict):
        return all(holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def dumped(records):
    return [each.model_dump(mode="json") for each in records]


def unpack(name, folder):
    shop = Shop(folder)
    with ZipFile(Path(__file__).parent / "formats" / name) as archive:
        archive.extractall(folder)
    shop.settings = yaml.safe_load(shop.file.read_text())
    return shop, json.loads((folder / "expected.json").read_text())


def move_ledger(shop, url, version):
    """Copy the archive's rows into tables of its own format."""
    file = shop.store / "ledger.sqlite"
    old, new = (
        sql.create_engine(each, poolclass=sql.NullPool) for each in (f"sqlite:///{file}", url)
    )
    tables = sql.MetaData()
    tables.reflect(old)
    with old.connect() as source, new.begin() as target:
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", str(database._MIGRATIONS))
        command.upgrade(config, str(version))
        for table in (each for each in tables.sorted_tables if each.name != FORMAT_TABLE):
            for row in source.execute(sql.select(table).order_by(*table.primary_key)).mappings():
                target.execute(table.insert(), {name: row[name] for name in row if name != "id"})
    file.unlink()


def test_a_store_with_a_model_opens_whole_and_goes_on(tmp_path):
    shop, expected = unpack("1.zip", tmp_path)
    assert holds(dumped(shop.history()), expected["history"])
    assert sorted(shop.leads().index) == expected["leads"]
    assert set_aside(shop.monitor)["value"].tolist() == ["many"]
    assert "Serbia" in report_html(shop.monitor)
    assert counts(shop.run(8)) == expected["counts_in_week_8"]


@pytest.mark.parametrize("version", range(1, int(FORMAT) + 1))
@pytest.mark.parametrize(
    "place",
    ["folder", *(pytest.param(each, marks=pytest.mark.services) for each in ("postgres", "s3"))],
)
def test_a_store_of_each_format_opens_whole_and_goes_on(tmp_path, monkeypatch, version, place):
    shop, expected = unpack(f"{version}-alerts.zip", tmp_path)
    with ExitStack() as running:
        hook = running.enter_context(servers.webhook())
        monkeypatch.setenv("AIRFLOW_CONN_HOOK", json.dumps({"password": hook.url}))
        if place != "folder":
            url = sql.make_url(running.enter_context(servers.postgres()))
            move_ledger(shop, url, version)
            uri = url.set(drivername="postgres").render_as_string(hide_password=False)
            monkeypatch.setenv("AIRFLOW_CONN_LEDGER", uri)
            shop.configure(store={"conn_id": "ledger"})
        if place == "s3":
            bucket = running.enter_context(servers.s3())
            from s3fs import S3FileSystem

            S3FileSystem(**bucket.options).put(
                f"{shop.store}/", f"{bucket.url}/shop", recursive=True
            )
            shutil.rmtree(shop.store)
            monkeypatch.setenv("AIRFLOW_CONN_BUCKET", bucket.connection)
            shop.configure(store={"path": f"{bucket.url}/shop", "storage_conn_id": "bucket"})

        assert sorted(shop.leads().index) == expected["leads"]
        assert holds(dumped(shop.history()), expected["history"])
        with Ledger.open(shop.monitor) as ledger:
            assert holds(dumped(ledger.open_incidents()), expected["incidents"])
            assert holds(dumped(ledger.events()), expected["events"])
            assert [ledger.calibrators()[-1].body] == expected["calibrators"]
        assert not [each for each in check_monitor(shop.monitor) if each.state == "FAILED"]

        result = shop.run(13)
        assert counts(result) == expected["counts_in_week_13"]
        assert not [each for each in result.incidents if each.kind == "data"]
        assert {request.json["key"] for request in hook.requests} >= {*expected["waiting_messages"]}
        assert rebuild(shop.monitor, by="owner").leads == len(shop.leads()) == 1298


def test_an_upgrade_that_meets_a_damaged_file_loses_nothing(tmp_path):
    shop, expected = unpack("1-alerts.zip", tmp_path)
    with Ledger.open(shop.monitor) as ledger:
        names = {file.kind: file.name for file in ledger.files()}
    sound = (shop.store / names["leads"]).read_bytes()
    for kind in ("leads", "counts"):
        (shop.store / names[kind]).write_bytes(sound[:100])

    with pytest.raises(DamagedStoreError, match=names["leads"]):
        shop.leads()
    (shop.store / names["leads"]).write_bytes(sound)
    with pytest.raises(DamagedStoreError, match="calfair rebuild"):
        shop.leads()
    rebuild(shop.monitor, by="owner")
    assert sorted(shop.leads().index) == expected["leads"]
