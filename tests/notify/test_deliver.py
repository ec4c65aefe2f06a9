import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select, update

from calfair.demo.receivers import Reply
from calfair.errors import DeliveryError
from calfair.notify.deliver import announce_failure, deliver, heartbeat
from calfair.store.ledger import Ledger
from calfair.store.schema import outbox
from tests import servers
from tests.notify.scenes import SECRET, commit, incident, monitor_with, run_in, tell


@pytest.fixture
def hook():
    with servers.webhook() as started:
        yield started


def to(hook, **more):
    return {"type": "webhook", "url": f"{hook.url}/{SECRET}", **more}


def heard(hook):
    incidents = [each for request in hook.requests for each in request.json["incidents"]]
    return [f"{each['change']} {each['group'] or each['kind']}" for each in incidents]


def execute(monitor, statement):
    with Ledger.open(monitor) as ledger, ledger.engine.begin() as connection:
        result = connection.execute(statement)
        return result.all() if result.returns_rows else None


def test_a_webhook_gets_the_incident_its_command_and_its_runbook_once(tmp_path, hook):
    monitor = monitor_with(tmp_path, to(hook), report={"base_url": "https://example.com/r/"})
    assert tell(monitor, run_in(0, incident())) == 1
    assert deliver(monitor) == 0
    (request,) = hook.requests
    report = "https://example.com/r/2026-01-05T0600.html"
    assert request.json["title"] == "[leads] New: drift in Serbia"
    assert request.json["report"] == report
    assert request.headers["Idempotency-Key"] == request.json["key"]
    (sent,) = request.json["incidents"]
    assert sent["key"] == "leads/drift/ppv/Serbia"
    assert sent["next_step"] == "calfair status monitor.yml"
    assert sent["runbook"] == f"{report}#runbook-drift"


def test_a_teams_own_runbook_replaces_the_built_in_one(tmp_path, hook):
    monitor = monitor_with(tmp_path, to(hook), alerts={"runbook": "https://example.com/wiki"})
    tell(monitor, run_in(0, incident()))
    assert hook.requests[0].json["incidents"][0]["runbook"] == "https://example.com/wiki"


def test_a_channel_that_is_down_loses_nothing_and_keeps_its_order_and_keys(tmp_path, hook):
    tried = []
    with servers.webhook(lambda request: tried.append(request.json["key"]) or Reply(503)) as down:
        monitor = monitor_with(tmp_path, to(down, name="flaky"), to(hook))
        for run in run_in(0, incident()), run_in(1, incident(state="resolved")):
            with pytest.raises(DeliveryError, match=r"webhook:flaky: .* 503"):
                tell(monitor, run)
        assert heard(hook) == ["opened Serbia", "resolved Serbia"]
        down.answer = hook.answer
        assert deliver(monitor) == 2
    assert heard(down) == heard(hook)
    assert set(tried) == {down.requests[0].json["key"]}


def test_a_channel_that_hangs_does_not_hold_up_the_next(tmp_path):
    served = threading.Event()
    with (
        servers.webhook(lambda request: Reply(200 if served.wait(10) else 404)) as slow,
        servers.webhook(lambda request: served.set() or Reply()) as quick,
    ):
        assert tell(monitor_with(tmp_path, to(slow), to(quick)), run_in(0, incident())) == 2


def test_a_brief_outage_is_ridden_out(tmp_path, hook):
    replies = iter([Reply(500), Reply()])
    hook.answer = lambda request: next(replies)
    assert tell(monitor_with(tmp_path, to(hook)), run_in(0, incident())) == 1


def test_an_undefined_connection_fails_only_its_own_channel(tmp_path, hook):
    monitor = monitor_with(tmp_path, {"type": "slack", "conn_id": "absent"}, to(hook))
    with pytest.raises(DeliveryError, match="AIRFLOW_CONN_ABSENT"):
        tell(monitor, run_in(0, incident()))
    assert heard(hook) == ["opened Serbia"]


def test_a_rejected_message_is_given_up_once_a_later_one_is_taken(tmp_path, hook):
    tries = []
    hook.answer = lambda request: (
        tries.append(1) or Reply(400 if b"Serbia" in request.body else 200)
    )
    monitor = monitor_with(tmp_path, to(hook))
    with pytest.raises(DeliveryError, match="400"):
        tell(monitor, run_in(0, incident()))
    assert len(tries) == 1
    with pytest.raises(DeliveryError, match="400"):
        tell(monitor, run_in(1, incident(), incident(group="Italy")))
    assert heard(hook) == ["opened Italy"]
    assert deliver(monitor) == 0


def test_a_rejected_message_with_none_behind_it_is_given_up_after_three_days(tmp_path, hook):
    hook.answer = lambda request: Reply(400)
    monitor = monitor_with(tmp_path, to(hook))
    commit(monitor, run_in(0, incident()))
    for age in (2, 4):
        execute(monitor, update(outbox).values(created_at=datetime.now(UTC) - timedelta(age)))
        with pytest.raises(DeliveryError):
            deliver(monitor)
    assert deliver(monitor) == 0


def test_waiting_messages_follow_a_corrected_url_under_its_new_routing(tmp_path, hook):
    wrong = monitor_with(tmp_path, {"type": "webhook", "url": f"{hook.url}/typo"})
    commit(wrong, run_in(0, incident(), incident("data")))
    assert deliver(monitor_with(tmp_path, to(hook, kinds="drift"))) == 1
    assert heard(hook) == ["opened Serbia"]
    assert hook.requests[0].path == f"/{SECRET}"


def test_a_removed_channels_messages_go_to_nobody_else(tmp_path, hook, caplog):
    both = monitor_with(tmp_path, to(hook, name="old"), to(hook, name="kept"))
    commit(both, run_in(0, incident()))
    assert deliver(monitor_with(tmp_path, to(hook, name="kept"))) == 1
    assert "webhook:old is no longer" in caplog.text
    assert deliver(both) == 0


@pytest.mark.parametrize("ledger", ["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
def test_deliverers_at_once_send_each_message_once_and_in_order(
    tmp_path, hook, ledger, monkeypatch
):
    with servers.postgres() if ledger == "postgres" else nullcontext() as url:
        store = {"path": "state"}
        if url:
            monkeypatch.setenv("AIRFLOW_CONN_LEDGER", url.replace("postgresql+psycopg", "postgres"))
            store["conn_id"] = "ledger"
        monitor = monitor_with(tmp_path, to(hook), store=store)
        for number in range(8):
            commit(monitor, run_in(number, incident(escalations=number)))
        with ThreadPoolExecutor(4) as threads:
            assert sum(threads.map(deliver, [monitor] * 4)) == 8
    assert [each.json["incidents"][0]["escalations"] for each in hook.requests] == list(range(8))


def test_a_dead_deliverers_message_is_waited_for_and_then_sent(tmp_path, hook):
    monitor = monitor_with(tmp_path, to(hook))
    commit(monitor, run_in(0, incident()))
    lapses = datetime.now(UTC) + timedelta(seconds=1)
    execute(monitor, update(outbox).values(claimed_until=lapses))
    assert deliver(monitor) == 1
    assert execute(monitor, select(outbox.c.sent_at))[0].sent_at > lapses


@pytest.mark.parametrize("kind", ["webhook", "slack", "teams", "alertmanager", "apprise"])
def test_a_secret_url_reaches_no_store_error_or_log(tmp_path, hook, caplog, kind):
    hook.answer = lambda request: Reply(404, f"no such hook: {request.path}")
    url = f"{hook.url}/{SECRET}".replace("http", "json" if kind == "apprise" else "http")
    monitor = monitor_with(tmp_path, {"type": kind, "url": url})
    with caplog.at_level(logging.DEBUG), pytest.raises(DeliveryError) as raised:
        tell(monitor, run_in(0, incident()))
    stored = (tmp_path / "state/ledger.sqlite").read_bytes().decode("latin-1")
    assert "leads/drift/ppv/Serbia" in stored
    for text in stored, caplog.text, str(raised.value), repr(monitor):
        assert SECRET not in text


@pytest.mark.parametrize(
    "connection",
    [
        lambda url, port: f"{url}/a/b?token=1",
        lambda url, port: json.dumps({"password": f"{url}/a/b?token=1"}),
        lambda url, port: json.dumps({"host": f"{url}/a/b?token=1"}),
        lambda url, port: json.dumps(
            {"host": "127.0.0.1/a/b?token=1", "schema": "http", "port": port}
        ),
    ],
)
def test_a_connection_can_hold_the_url_in_any_of_airflows_ways(
    tmp_path, hook, monkeypatch, connection
):
    monkeypatch.setenv("AIRFLOW_CONN_HOOK", connection(hook.url, hook.url.rpartition(":")[2]))
    tell(monitor_with(tmp_path, {"type": "webhook", "conn_id": "hook"}), run_in(0, incident()))
    assert hook.requests[0].path == "/a/b?token=1"


def test_a_connections_login_and_headers_are_sent(tmp_path, hook, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_HOOK", hook.url.replace("//", "//me:pw@") + "?X-Team=sales")
    tell(monitor_with(tmp_path, {"type": "webhook", "conn_id": "hook"}), run_in(0, incident()))
    (request,) = hook.requests
    assert (request.path, request.headers["X-Team"]) == ("/", "sales")
    assert request.headers["Authorization"] == "Basic bWU6cHc="


def test_a_failure_is_told_once_and_resolved_by_the_next_good_run(tmp_path, hook):
    monitor = monitor_with(tmp_path, to(hook))
    for _ in range(2):
        announce_failure(monitor, f"Cannot open postgresql://me:{SECRET}@db/x?key={SECRET} now")
        announce_failure(monitor, "Still broken.")
        heartbeat(monitor)
        heartbeat(monitor)
    assert heard(hook) == ["opened failure", "resolved failure"] * 2
    summary = hook.requests[0].json["incidents"][0]["summary"]
    assert summary == "A run of leads failed: Cannot open postgresql://db now"


def test_a_failure_is_told_when_the_store_itself_is_broken(tmp_path, hook):
    (tmp_path / "state").write_text("not a folder")
    announce_failure(monitor_with(tmp_path, to(hook)), "The store failed.")
    assert heard(hook) == ["opened failure"]


def test_a_failure_alert_that_cannot_be_sent_is_logged_and_not_raised(tmp_path, hook, caplog):
    hook.answer = lambda request: Reply(403)
    announce_failure(monitor_with(tmp_path, to(hook)), "Broken.")
    assert "did not reach webhook" in caplog.text


def test_the_heartbeat_is_pinged_by_a_good_run_and_by_nothing_else(tmp_path, hook):
    monitor = monitor_with(tmp_path, {"type": "heartbeat", "url": f"{hook.url}/ping"})
    tell(monitor, run_in(0, incident()))
    announce_failure(monitor, "Broken.")
    assert hook.requests == []
    heartbeat(monitor)
    assert [(each.method, each.path) for each in hook.requests] == [("GET", "/ping")]
    hook.answer = lambda request: Reply(404)
    with pytest.raises(DeliveryError, match="heartbeat"):
        heartbeat(monitor)
