import pytest
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.config import load_monitor
from calfair.connections import Connection
from calfair.demo.receivers import Reply
from calfair.errors import ConfigError
from calfair.notify.sender import probe
from tests import servers
from tests.notify.scenes import SECRET


def write(folder, *channels):
    file = folder / "monitor.yml"
    file.write_text(
        "name: leads\nsource: {path: leads.csv}\n"
        "columns: {id: id, time: time, group: country, score: score}\n"
        f"notify: [{', '.join(channels)}]\n"
    )
    return file


@pytest.mark.parametrize(
    ("channel", "cause"),
    [
        ("{type: pigeon}", "'email', 'pagerduty'"),
        ("{type: email}", "needs `to`"),
        ("{type: email, to: 'a@example.com, b@example.com'}", "is not one address"),
        ("{type: email, to: a@example.com, digest: often}", "'every_run'"),
        ("{type: pagerduty}", "routing key"),
        ("{type: webhook}", "either `url` or `conn_id`"),
        (f"{{type: slack, url: example.com/{SECRET}}}", "should start with https://"),
        ("{type: slack, conn_id: a, digest: weekly}", "`digest` is only for email"),
        ("{type: slack, conn_id: a, kinds: [csv]}", "'drift', 'breach'"),
        ("{type: slack, conn_id: a}, {type: slack, conn_id: a}", "listed twice"),
    ],
)
def test_a_wrong_channel_is_refused_with_its_cause(tmp_path, channel, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        load_monitor(write(tmp_path, channel))
    assert SECRET not in str(raised.value)


def test_notify_test_tries_every_channel_and_fails_if_one_does(tmp_path, monkeypatch):
    with (
        servers.inbox() as box,
        servers.webhook() as hook,
        servers.webhook(lambda request: Reply(404)) as gone,
    ):
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", box.uri)
        file = write(
            tmp_path,
            f"{{type: slack, name: ops, url: '{gone.url}/{SECRET}', severities: page}}",
            "{type: email, to: sales@example.com, kinds: [drift, breach, model, approval]}",
            f"{{type: heartbeat, url: '{hook.url}'}}",
        )
        result = CliRunner().invoke(app, ["notify-test", str(file)])
    assert str(result.exception) == "1 of 3 channels failed."
    assert "FAILED slack:ops\n       the service answered 404" in result.output
    assert "gets: drift, breach, approval, model alerts; the report, every run" in result.output
    assert "No channel gets these alerts: performance, data, failure." in result.output
    assert SECRET not in result.output
    assert "Nothing is wrong" in box.messages[0].get_body(["plain"]).get_content()
    assert len(hook.requests) == 1
    assert not (tmp_path / ".calfair").exists()


@pytest.mark.parametrize("kind", ["pagerduty", "slack", "teams", "apprise", "heartbeat"])
def test_a_probe_finds_an_empty_connection(tmp_path, kind):
    (channel,) = load_monitor(write(tmp_path, f"{{type: {kind}, conn_id: a}}")).notify
    with pytest.raises(ConfigError, match="password"):
        probe(channel, lambda conn_id: Connection())


def test_a_probe_reaches_the_mail_server_and_sends_nothing(tmp_path):
    (channel,) = load_monitor(write(tmp_path, "{type: email, to: sales@example.com}")).notify
    with servers.inbox() as box:
        said = probe(channel, lambda conn_id: Connection("smtp", "127.0.0.1", box.port))
    assert (said, box.messages) == ("reached the mail server", [])
