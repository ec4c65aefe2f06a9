import json

import pytest

from calfair.errors import DeliveryError
from calfair.notify.deliver import deliver
from tests import servers
from tests.notify.scenes import commit, incident, monitor_with, run_in, tell
from tests.notify.services import Slack, teams

MARKUP = "<!channel> @everyone <at>all</at> [x](https://example.org) *&*"


def test_slack_gets_a_backlog_in_order_at_the_pace_it_asks_for(tmp_path, monkeypatch):
    with servers.webhook(Slack()) as hook:
        connection = {"host": f"{hook.url}/services", "password": "T0/B0/token"}
        monkeypatch.setenv("AIRFLOW_CONN_SLACK", json.dumps(connection))
        monitor = monitor_with(tmp_path, {"type": "slack", "conn_id": "slack"})
        commit(monitor, run_in(0, incident()))
        commit(monitor, run_in(1))
        assert deliver(monitor) == 2
    assert [(each.path, each.json["text"]) for each in hook.requests] == [
        ("/services/T0/B0/token", "[leads] New: drift in Serbia"),
        ("/services/T0/B0/token", "[leads] Resolved: drift in Serbia"),
    ]


def test_a_groups_name_stays_text_in_slack(tmp_path):
    with servers.webhook(Slack()) as hook:
        monitor = monitor_with(tmp_path, {"type": "slack", "url": hook.url})
        tell(monitor, run_in(0, incident(group=MARKUP)), link="https://example.com/r?a=1&b=2")
    message = hook.requests[0].json
    first, _, links = message["blocks"]
    assert first["text"]["type"] == "plain_text"
    assert "&lt;!channel&gt;" in first["text"]["text"]
    assert "<" not in message["text"] + first["text"]["text"]
    assert links["elements"][0]["text"].startswith("<https://example.com/r?a=1&amp;b=2|Report>")


def test_a_groups_name_stays_text_in_teams(tmp_path):
    with servers.webhook(teams) as hook:
        monitor = monitor_with(tmp_path, {"type": "teams", "url": hook.url})
        tell(monitor, run_in(0, incident(group=MARKUP)))
    body = hook.requests[0].json["attachments"][0]["content"]["body"]
    runs = [run for block in body for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"}
    assert runs[0]["text"] == f"[leads] New: drift in {MARKUP}"


@pytest.mark.parametrize("kind", ["slack", "teams"])
@pytest.mark.parametrize("content", '&語"')
def test_many_long_incidents_fit_one_message_with_the_page_first(tmp_path, kind, content):
    long = {"moved_with": [content * 3000] * 3, "verifiable_from": run_in(9).as_of}
    tickets = [incident("breach", f"{number}{content * 3000}", **long) for number in range(177)]
    with servers.webhook(Slack() if kind == "slack" else teams) as hook:
        monitor = monitor_with(tmp_path, {"type": kind, "url": hook.url})
        tell(monitor, run_in(1, *tickets, incident()))
    (request,) = hook.requests
    text = request.body.decode()
    assert text.index("drift in Serbia") < text.index("breach in")
    assert text.count("Next: calfair status monitor.yml") == 10
    assert "And 168 more" in text


def test_apprise_reaches_other_services_and_mentions_nobody(tmp_path):
    with servers.webhook() as hook:
        mattermost = hook.url.replace("http", "mmost") + "/token?image=no"
        monitor = monitor_with(tmp_path, {"type": "apprise", "url": mattermost})
        tell(monitor, run_in(0, incident(group=MARKUP)))
    (request,) = hook.requests
    assert request.path == "/hooks/token"
    text = request.json["text"]
    assert "calfair status monitor" in text
    assert "everyone" in text
    assert not any(markup in text for markup in ["@everyone", "<at>", "<!channel>", "[x]("])


def test_a_url_that_apprise_cannot_read_is_named_as_the_cause(tmp_path):
    monitor = monitor_with(tmp_path, {"type": "apprise", "url": "no-such-service://127.0.0.1"})
    with pytest.raises(DeliveryError, match="Apprise cannot read its `url`"):
        tell(monitor, run_in(0, incident()))
