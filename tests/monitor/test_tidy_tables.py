import re
import sqlite3
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sql
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.config.export import ExportSettings
from calfair.errors import ConfigError, StoreError
from calfair.monitor.operations.export import export
from calfair.monitor.operations.waive import waive
from tests import servers
from tests.monitor.shop import CELLS, Shop, leads, recount, week

FRAME = leads(weeks=4).replace({"Italy": "=1+1", "Germany": "Ω🙂"})
SERVER = pytest.mark.services


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"), FRAME)
    shop.run(4)
    return shop


def test_the_tables_equal_a_recount_and_have_the_documented_columns(shop, tmp_path):
    arguments = ["export", str(shop.file), "--to", str(tmp_path), "--parquet", "--leads"]
    assert "leads: 600 rows" in CliRunner().invoke(app, arguments, catch_exceptions=False).output
    tables = {file.stem: pd.read_parquet(file) for file in (tmp_path / "shop").iterdir()}
    assert list(tables["runs"]["as_of"]) == [week(number) for number in range(1, 5)]
    for as_of, rows in tables["metrics"].groupby("as_of"):
        wide = rows.pivot(index="group", columns="metric", values="value")
        assert wide[list(CELLS)].to_dict("index") == recount(FRAME, as_of)
        assert set(rows["is_latest"]) == {as_of == week(4)}
    assert wide["ppv"].tolist() == pytest.approx(list(wide["tp"] / (wide["tp"] + wide["fp"])))
    served = tables["leads"].set_index("id").loc[FRAME["id"]]
    assert list(served["selected"]) == list(FRAME["score"] >= 0.5)
    manual = (Path(__file__).parents[2] / "docs/export.md").read_text()
    documented = set(re.findall(r"`(\w+)`", manual))
    assert {column for table in tables.values() for column in table} <= documented
    assert set(tables["metrics"]["metric"]) <= documented


def test_a_name_that_looks_like_a_formula_stays_text_in_a_csv(shop, tmp_path):
    export(shop.monitor, ExportSettings(path=str(tmp_path)))
    assert sorted(file.stem for file in tmp_path.rglob("*.csv")) == ["incidents", "metrics", "runs"]
    assert "'=1+1" in set(pd.read_csv(tmp_path / "shop/metrics.csv")["group"])


@pytest.mark.parametrize(
    "kind",
    ["sqlite", pytest.param("postgres", marks=SERVER), pytest.param("mariadb", marks=SERVER)],
)
def test_a_database_keeps_other_monitors_rows_and_views(shop, tmp_path, kind):
    file = nullcontext(f"sqlite:///{tmp_path}/bi.db")
    with file if kind == "sqlite" else getattr(servers, kind)() as url:
        to, engine = ExportSettings(url=url, leads=True), sql.create_engine(url)
        if kind == "mariadb":
            with engine.begin() as bi:
                bi.execute(sql.text("ALTER DATABASE calfair CHARACTER SET latin1"))
        rows = export(shop.monitor, to)
        with engine.begin() as bi:
            bi.execute(sql.text("INSERT INTO fairness_runs (monitor) VALUES ('SHOP')"))
            bi.execute(sql.text("CREATE VIEW mine AS SELECT * FROM fairness_metrics"))
        export(shop.monitor, to)
        assert len(pd.read_sql("SELECT * FROM fairness_runs", engine)) == rows["runs"] + 1
        metrics = pd.read_sql("SELECT * FROM mine", engine, parse_dates=["as_of"])
        engine.dispose()
    assert (len(metrics), metrics["as_of"].max()) == (rows["metrics"], week(4).replace(tzinfo=None))


def test_each_run_keeps_the_tables_current_and_a_failure_holds_up_no_alert(tmp_path):
    with servers.webhook() as hook, servers.webhook() as ping:
        notify = [{"type": "webhook", "url": hook.url}, {"type": "heartbeat", "url": ping.url}]
        shop = Shop(tmp_path, FRAME, export={"url": "sqlite:///bi/tables.db"}, notify=notify)
        with pytest.raises(StoreError, match="export's tables cannot be written"):
            shop.run(2)
        assert ping.requests == []
        assert "export's tables" in hook.requests[-1].json["incidents"][0]["summary"]
        (tmp_path / "bi").mkdir()
        shop.run(3)
        shop.export(FRAME.drop(columns="score"))
        shop.run(4)
    with sqlite3.connect(tmp_path / "bi/tables.db") as bi:
        runs = bi.execute("SELECT status FROM fairness_runs ORDER BY as_of").fetchall()
        assert (len(runs), runs[-1]) == (4, ("invalid_data",))
        (key,) = bi.execute("SELECT key FROM fairness_incidents WHERE kind = 'data'").fetchone()
        (latest,) = bi.execute("SELECT max(as_of) FROM fairness_metrics WHERE is_latest").fetchone()
        assert latest.startswith(f"{week(3):%Y-%m-%d}")
        waive(shop.monitor, "silence", key, by="ana", reason="Known", until=week(999))
        waived = "SELECT key, state FROM fairness_incidents WHERE silenced_by = 'ana'"
        assert bi.execute(waived).fetchall() == [(key, "open")]


def test_no_table_of_the_ledger_or_another_program_is_touched(shop, tmp_path):
    with pytest.raises(ValueError, match="the ledger's tables"):
        ExportSettings(url="sqlite:///bi.db", prefix="public.calfair_")
    with sqlite3.connect(tmp_path / "bi.db") as bi:
        bi.execute("CREATE TABLE fairness_metrics (monitor)")
    with pytest.raises(ConfigError, match="fairness_metrics exists, and has no column as_of"):
        export(shop.monitor, ExportSettings(url=f"sqlite:///{tmp_path}/bi.db"))


def test_a_result_gives_a_frame_and_a_group_by_name(shop):
    result = shop.history()[-1]
    frame = result.to_frame().set_index(["group", "metric"])
    assert frame.loc[("Serbia", "ppv"), "low"] == result.group("Serbia").metrics["ppv"].low
    with pytest.raises(KeyError, match="Did you mean 'Serbia'"):
        result.group("serbia")


def test_an_export_needs_one_destination(shop):
    with pytest.raises(ConfigError, match="--to"):
        export(shop.monitor)
    with pytest.raises(ValueError, match="set `path`"):
        ExportSettings(path="a", url="sqlite:///b")
