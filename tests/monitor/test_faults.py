"""Whatever breaks, the next run ends where an undisturbed one does, with the same alerts.

CALFAIR_FAULT_POINTS sets how many random points each kind of fault strikes at.
"""

import os
import random
import signal
from datetime import UTC, datetime
from itertools import count
from unittest import mock

import pytest
from sqlalchemy import NullPool, create_engine, make_url, text

from calfair.demo.receivers import Reply
from calfair.errors import DeliveryError
from calfair.monitor import steps
from calfair.monitor.operations.lookup import set_aside
from calfair.monitor.period import advance
from calfair.monitor.run import run
from calfair.store.ledger import Ledger
from tests import servers
from tests.monitor import mishaps
from tests.monitor.shop import Shop, as_exported, counts, leads
from tests.store import test_formats

POINTS = int(os.environ.get("CALFAIR_FAULT_POINTS", 3))
FEBRUARY, MARCH, APRIL = (datetime(2026, month, 1, 6, tzinfo=UTC) for month in (2, 3, 4))
FRAME = leads(3000, weeks=14, overconfidence=2)
FRAME.loc[FRAME["country"] == "Serbia", "score"] *= 0.4
FRAME.loc[::300, "score"] = 9
_databases = count()


@pytest.fixture(
    scope="module", params=["sqlite", pytest.param("postgres", marks=pytest.mark.services)]
)
def server(request):
    if request.param == "sqlite":
        yield None
        return
    with servers.postgres() as url:
        yield url


@pytest.fixture(scope="module")
def hook():
    with servers.webhook() as receiver:
        yield receiver


@pytest.fixture
def new_shop(server, hook, tmp_path, monkeypatch):
    monkeypatch.setattr("calfair.store.rows.FULL_FILE", mishaps.FULL_FILE)

    def make():
        name = f"shop{next(_databases)}"
        channel = {"type": "webhook", "url": f"{hook.url}/{name}", "name": "hook"}
        # April's run makes up three periods, which share a commit.
        shop = Shop(tmp_path / name, schedule="0 6 1,15 * *", notify=[channel])
        # Great Expectations touches no store, and would take a third of each run.
        (shop.folder / "suite.json").write_text('{"expectations": []}')
        shop.configure(validation={"suite": "suite.json"})
        if server:
            engine = create_engine(server, isolation_level="AUTOCOMMIT", poolclass=NullPool)
            with engine.connect() as connection:
                connection.execute(text(f"CREATE DATABASE {name}"))
            url = make_url(server).set(drivername="postgres", database=name)
            monkeypatch.setenv("AIRFLOW_CONN_LEDGER", url.render_as_string(hide_password=False))
            shop.configure(store={"conn_id": "ledger"})
        return shop

    return make


def export(shop, as_of):
    """With a few leads that are not due yet."""
    shop.export(as_exported(FRAME, as_of.replace(day=2)))


def end_state(shop, hook):
    """Alerts are by their key, as a receiver that drops repeats has them."""
    sent = [each for each in hook.requests if each.path == f"/{shop.folder.name}"]
    alerts = {
        request.headers["Idempotency-Key"]: [each["key"] for each in request.json["incidents"]]
        for request in sent
        if "/failure" not in request.json["key"]
    }
    with Ledger.open(shop.monitor) as ledger:
        named = {file.name for file in ledger.files()}
    assert {f"rows/{file.name}" for file in (shop.store / "rows").iterdir()} == named
    assert not list(shop.store.glob("staging/*"))
    assert "Serbia" in (shop.store / "reports/2026-04-01T0600.html").read_text()
    return shop.findings(), shop.published(), sorted(set_aside(shop.monitor)["id"]), alerts


def finished(process):
    process.join()
    return process.exitcode


@pytest.fixture
def undisturbed(new_shop, hook):
    shop = new_shop()
    for as_of in (FEBRUARY, APRIL):
        export(shop, as_of)
        run(shop.monitor, as_of=as_of)
    state = end_state(shop, hook)
    assert any("Serbia" in key for keys in state[-1].values() for key in keys)
    return state


@pytest.mark.parametrize("mishap", [mishaps.kill, mishaps.full_disk, mishaps.lost_database])
def test_a_run_struck_anywhere_is_made_good_by_the_next(new_shop, hook, undisturbed, mishap):
    shop, points = new_shop(), []
    for as_of in (FEBRUARY, APRIL):
        export(shop, as_of)
        process, chances = mishaps.start(shop.file, as_of, mishap)
        assert finished(process) == 0
        points += [(as_of, at) for at in range(1, chances.value + 1)]
    expected = -signal.SIGKILL if mishap is mishaps.kill else mishaps.CLEAN_FAILURE
    for struck, at in random.Random(0).sample(points, min(POINTS, len(points))):
        shop = new_shop()
        for as_of in (FEBRUARY, APRIL):
            export(shop, as_of)
            if as_of == struck:
                assert finished(mishaps.start(shop.file, as_of, mishap, at)[0]) == expected, at
            run(shop.monitor, as_of=as_of)
        assert end_state(shop, hook) == undisturbed, (struck, at)


def test_a_killed_upgrade_and_rebuild_is_all_or_nothing(tmp_path):
    def changed(name):
        shop, expected = test_formats.unpack("1-alerts.zip", tmp_path / name)
        shop.configure(outcomes={"matures_after": "7d"}, notify=None)
        return shop, expected

    shop, expected = changed("whole")
    process, chances = mishaps.start(shop.file, None, mishaps.kill)
    assert finished(process) == 0
    rebuilt = counts(shop.run(13))
    assert rebuilt != expected["counts_in_week_13"]

    for at in random.Random(0).sample(range(1, chances.value + 1), max(POINTS // 5, 3)):
        shop, _ = changed(str(at))
        assert finished(mishaps.start(shop.file, None, mishaps.kill, at)[0]) == -signal.SIGKILL
        if shop.events("rebuild"):
            assert counts(shop.run(13)) == rebuilt, at
        else:
            shop.configure(outcomes={"matures_after": "14d"})
            assert counts(shop.run(13)) == expected["counts_in_week_13"], at


@pytest.mark.parametrize(
    "rival", [{"as_of": APRIL}, {"as_of": MARCH, "send": False}], ids=["twin", "backfill"]
)
def test_runs_at_once_end_as_one_run_does(new_shop, hook, undisturbed, rival):
    for _ in range(max(POINTS // 10, 1)):
        shop = new_shop()
        export(shop, FEBRUARY)
        twins = [mishaps.start(shop.file, FEBRUARY)[0] for _ in range(2)]
        assert list(map(finished, twins)) == [0, 0]
        export(shop, APRIL)
        both = [mishaps.start(shop.file, **rival)[0], mishaps.start(shop.file, APRIL)[0]]
        assert list(map(finished, both)) == [0, 0]
        assert end_state(shop, hook) == undisturbed
        keys = [each.json["key"] for each in hook.requests if each.path == f"/{shop.folder.name}"]
        assert len(keys) == len(set(keys))


def test_a_batch_that_another_run_overtook_is_pulled_again(new_shop, hook, undisturbed):
    shop = new_shop()
    export(shop, FEBRUARY)
    run(shop.monitor, as_of=FEBRUARY)
    export(shop, APRIL)
    batch, _ = steps.pull(shop.monitor, APRIL)
    run(shop.monitor, as_of=MARCH, send=False)
    assert steps.advance(shop.monitor, batch) == steps.advance(shop.monitor, batch)
    steps.publish(shop.monitor, APRIL)
    steps.finish(shop.monitor, APRIL)
    assert end_state(shop, hook) == undisturbed


def test_a_backfill_that_tidies_up_spares_a_catch_up_in_progress(new_shop, hook, undisturbed):
    shop, compute = new_shop(), advance.compute_period

    def backfill_first(*arguments):
        if arguments[-1] == APRIL:
            run(shop.monitor, as_of=MARCH, send=False)
        return compute(*arguments)

    with mock.patch.object(advance, "compute_period", backfill_first):
        for as_of in (FEBRUARY, APRIL):
            export(shop, as_of)
            run(shop.monitor, as_of=as_of)
    assert end_state(shop, hook) == undisturbed
    assert run(shop.monitor, as_of=APRIL.replace(day=2)).rows.used > 0


def test_a_channel_that_is_down_loses_no_alert(new_shop, hook, undisturbed, monkeypatch):
    shop = new_shop()
    with monkeypatch.context() as patch:
        patch.setattr(hook, "answer", lambda request: Reply(403))
        export(shop, FEBRUARY)
        run(shop.monitor, as_of=FEBRUARY, send=False)
        export(shop, APRIL)
        with pytest.raises(DeliveryError):
            run(shop.monitor, as_of=APRIL)
    run(shop.monitor, as_of=APRIL)
    *state, alerts = end_state(shop, hook)
    assert tuple(state) == undisturbed[:-1]
    assert set().union(*alerts.values()) == set().union(*undisturbed[-1].values())
