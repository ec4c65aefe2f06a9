import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from calfair.demo.receivers import Reply
from calfair.errors import DeliveryError
from calfair.monitor.operations.waive import waive
from calfair.notify.deliver import announce_failure, deliver, try_channels
from calfair.results.incidents import Waiver
from calfair.store.ledger import Ledger
from tests import servers
from tests.notify.scenes import START, incident, monitor_with, run_in, tell
from tests.notify.services import ROUTING_KEY, PagerDuty


@pytest.fixture
def pagerduty(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_PAGER", json.dumps({"password": ROUTING_KEY}))
    service = PagerDuty()
    with servers.webhook(service) as hook:
        channel = {"type": "pagerduty", "conn_id": "pager", "url": hook.url}
        yield service, monitor_with(tmp_path, channel)


def test_pagerduty_pages_once_and_again_only_when_it_gets_worse(pagerduty):
    service, monitor = pagerduty
    tell(monitor, run_in(0, incident()), link="https://example.com/report")
    tell(monitor, run_in(4, incident()))
    (page,) = service.pages
    assert page["dedup_key"] == "leads/drift/ppv/Serbia"
    assert page["payload"]["severity"] == "critical"
    assert page["payload"]["custom_details"]["next_step"] == "calfair status monitor.yml"
    assert page["links"][1]["href"] == "https://example.com/report#runbook-drift"
    tell(monitor, run_in(5, incident(escalations=1)))
    assert (len(service.pages), len(service.open)) == (2, 1)
    tell(monitor, run_in(6, incident(escalations=2, state="resolved")))
    assert service.open == {}


def test_long_names_fit_pagerdutys_limits_and_stay_apart(pagerduty):
    service, monitor = pagerduty
    tell(monitor, run_in(0, *(incident(group="é" * 2000 + end) for end in "ab")))
    assert len(service.open) == 2
    tell(monitor, run_in(1))
    assert service.open == {}


def test_a_page_refused_for_a_wrong_routing_key_goes_out_once_that_is_mended(
    pagerduty, monkeypatch
):
    service, monitor = pagerduty
    with (
        monkeypatch.context() as wrong,
        pytest.raises(DeliveryError, match=r"400.*Bad key"),
    ):
        wrong.setenv("AIRFLOW_CONN_PAGER", json.dumps({"password": "mistyped"}))
        tell(monitor, run_in(0, incident()))
    deliver(monitor)
    assert len(service.open) == 1


def test_a_failure_paged_while_the_store_was_down_is_resolved_by_the_next_run(pagerduty, tmp_path):
    service, monitor = pagerduty
    (tmp_path / "state").write_text("not a folder")
    announce_failure(monitor, "The store failed.")
    assert list(service.open) == ["leads/failure"]
    (tmp_path / "state").unlink()
    tell(monitor, run_in(0))
    assert service.open == {}


def test_a_test_page_is_resolved_at_once(pagerduty):
    service, monitor = pagerduty
    try_channels(monitor)
    assert (len(service.pages), service.open) == (1, {})


@pytest.mark.services
def test_a_real_alertmanager_holds_exactly_the_open_incidents(tmp_path):
    with servers.alertmanager() as url:
        monitor = monitor_with(tmp_path, {"type": "alertmanager", "url": url})

        def after(run):
            tell(monitor, run)
            return httpx.get(f"{url}/api/v2/alerts").json()

        (opened,) = after(run_in(0, incident(group='Ser"bia\n')))
        assert opened["labels"]["severity"] == "page"
        assert opened["labels"]["group"] == 'Ser"bia\n'
        assert opened["annotations"]["next_step"] == "calfair status monitor.yml"
        assert datetime.fromisoformat(opened["startsAt"]) == START
        assert datetime.fromisoformat(opened["endsAt"]) > datetime.now(UTC) + timedelta(weeks=2)

        (renewed,) = after(run_in(1, incident(group='Ser"bia\n', summary="Now 0.39.")))
        assert renewed["fingerprint"] == opened["fingerprint"]
        assert renewed["annotations"]["summary"] == "Now 0.39."

        after(run_in(2, incident("model")))
        (worse,) = after(run_in(3, incident("model", severity="page", escalations=1)))
        assert worse["labels"]["severity"] == "page"

        silence = Waiver(by="ops", reason="known", at=START)
        assert after(run_in(4, incident("model", silenced=silence))) == []
        assert len(after(run_in(5, incident("model")))) == 1
        assert after(run_in(6, incident("model", state="resolved"))) == []

        announce_failure(monitor, "Broken.")
        assert len(httpx.get(f"{url}/api/v2/alerts").json()) == 1
        assert after(run_in(7)) == []


def test_the_rest_token_of_a_pagerduty_connection_is_never_sent(pagerduty, monkeypatch):
    service, monitor = pagerduty
    rest = {"conn_type": "pagerduty", "password": "u+twenty-char-token!"}
    monkeypatch.setenv("AIRFLOW_CONN_PAGER", json.dumps(rest))
    with pytest.raises(DeliveryError, match="needs the routing key"):
        tell(monitor, run_in(0, incident()))
    both = rest | {"extra": {"routing_key": ROUTING_KEY}}
    monkeypatch.setenv("AIRFLOW_CONN_PAGER", json.dumps(both))
    deliver(monitor)
    assert len(service.open) == 1


def test_a_busy_pagerduty_is_left_alone_for_thirty_seconds(tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": pauses.append}))
    monkeypatch.setenv("AIRFLOW_CONN_PAGER", json.dumps({"password": ROUTING_KEY}))
    with servers.webhook(lambda request: Reply(202 if pauses else 429)) as hook:
        channel = {"type": "pagerduty", "conn_id": "pager", "url": hook.url}
        tell(monitor_with(tmp_path, channel), run_in(0, incident()))
    assert pauses == [30]


def paged(monitor):
    tell(monitor, run_in(0, incident()))
    with Ledger.open(monitor) as ledger, ledger.change(ledger.state()) as change:
        change.put_incidents([incident()])


@pytest.mark.parametrize("action", ["accept", "silence"])
def test_a_waiver_and_its_undoing_reach_the_pager_at_once(pagerduty, action):
    service, monitor = pagerduty
    paged(monitor)
    until = datetime.now(UTC) + timedelta(days=7)
    waive(monitor, action, "Serbia", by="ana", reason="Known", until=until)
    assert service.open == {}
    waive(monitor, action, "Serbia", by="ana", reason="", undo=True)
    assert list(service.open) == ["leads/drift/ppv/Serbia"]
    tell(monitor, run_in(1))
    assert (len(service.pages), service.open) == (2, {})


def test_a_waiver_stands_though_the_pager_fails_and_is_sent_later(pagerduty, monkeypatch, caplog):
    service, monitor = pagerduty
    paged(monitor)
    with monkeypatch.context() as broken:
        broken.delenv("AIRFLOW_CONN_PAGER")
        waive(monitor, "accept", "Serbia", by="ana", reason="Known")
    assert "next run tries again" in caplog.text
    with Ledger.open(monitor) as ledger:
        assert ledger.open_incidents()[0].accepted.by == "ana"
    deliver(monitor)
    assert service.open == {}
