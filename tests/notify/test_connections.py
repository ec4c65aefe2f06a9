"""Airflow's HTTP and Apprise connections mean here what they mean to their hooks."""

import json

import pytest

from calfair.demo.receivers import Reply
from calfair.notify.deliver import try_channels
from tests import servers
from tests.notify.scenes import SECRET, monitor_with


@pytest.fixture
def hook():
    with servers.webhook() as hook:
        yield hook


@pytest.fixture
def problems(tmp_path, monkeypatch):
    def send(kind, connection):
        text = connection if isinstance(connection, str) else json.dumps(connection)
        monkeypatch.setenv("AIRFLOW_CONN_OUT", text)
        (outcome,) = try_channels(monitor_with(tmp_path, {"type": kind, "conn_id": "out"}))
        return " ".join(outcome.problems)

    return send


def test_the_extras_of_an_http_connection_are_headers_less_its_options(hook, problems):
    extra = {"api-key": SECRET, "timeout": "5", "verify": False}
    assert not problems("webhook", {"conn_type": "http", "host": f"{hook.url}/in", "extra": extra})
    (request,) = hook.requests
    assert (request.path, request.headers["api-key"]) == ("/in", SECRET)
    assert "timeout" not in request.headers


def test_a_proxy_is_used_and_redirects_are_followed_if_asked(hook, problems):
    target = f"http://127.0.0.1:{servers.free_port()}/in"
    assert not problems("webhook", {"host": target, "extra": {"proxies": {"http": hook.url}}})
    assert hook.requests[0].path == target
    hook.answer = lambda sent: Reply(307, "", {"Location": "/b"}) if sent.path == "/" else Reply()
    assert "307" in problems("webhook", {"host": hook.url})
    assert not problems("webhook", {"host": hook.url, "extra": {"allow_redirects": True}})
    hook.answer = lambda sent: Reply(302, "", {"Location": "/b"}) if sent.path == "/" else Reply()
    assert "dropped" in problems("webhook", {"host": hook.url, "extra": {"allow_redirects": True}})


def test_a_password_without_a_login_is_refused(hook, problems):
    assert "no login" in problems("webhook", {"host": hook.url, "password": SECRET})


@pytest.mark.parametrize(
    "extra",
    [
        {"srv_lookup": True},
        {"cert": "absent.pem"},
        {"timeout": "x"},
        {"headers": {"Key": "a"}},
        {"Key": "a\nb"},
        {"Key": "é"},
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(hook, problems, extra):
    assert f"`{next(iter(extra))}`" in problems("webhook", {"host": hook.url, "extra": extra})
    assert hook.requests == []


@pytest.mark.parametrize("encode", [lambda config: config, json.dumps])
def test_apprise_sends_to_each_path_of_its_config(hook, problems, encode):
    config = [{"path": f"{hook.url.replace('http', 'json')}/{name}", "tag": name} for name in "ab"]
    assert not problems("apprise", {"conn_type": "apprise", "extra": {"config": encode(config)}})
    assert sorted(request.path for request in hook.requests) == ["/a", "/b"]


def test_a_ping_that_healthchecks_does_not_know_is_a_failure(hook, problems):
    assert not problems("heartbeat", hook.url)
    hook.answer = lambda request: Reply(200, "OK (not found)")
    assert "no such check" in problems("heartbeat", hook.url)
