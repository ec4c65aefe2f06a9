import httpx
import pytest

from calfair.connections import Connection
from calfair.notify import emails
from calfair.notify.channels import mail
from calfair.results.run import Check, Rows
from calfair.results.verification import Verification
from tests import servers
from tests.notify.scenes import incident, monitor_with, run_in, tell, week
from tests.report import samples

EMAIL = {"type": "email", "to": ["sales@example.com"], "conn_id": "smtp_default"}


@pytest.fixture
def box(monkeypatch):
    with servers.inbox() as started:
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", started.uri)
        yield started


def body(email, kind):
    return email.get_body([kind]).get_content()


def test_one_email_carries_the_alert_the_digest_and_the_report(tmp_path, box):
    monitor = monitor_with(tmp_path, EMAIL)
    tell(monitor, run_in(0))
    tell(monitor, run_in(1, incident()))
    quiet, alarming = box.messages
    assert "[leads] OK" in quiet["Subject"]
    assert "[leads] Alert. Serbia" in alarming["Subject"]
    assert quiet["Message-ID"] != alarming["Message-ID"]
    for kind in "plain", "html":
        assert "The full report is attached." in body(alarming, kind)
        assert body(alarming, kind).count("fell to 0.41") == 1
        assert "not legal compliance" in body(alarming, kind)
    (report,) = alarming.iter_attachments()
    assert report.get_filename() == "leads-2026-01-12.html"
    assert 'id="runbook-drift"' in report.get_content()


@pytest.mark.parametrize("digest", ["every_run", "never"])
def test_commands_and_paths_go_to_on_call_and_not_to_sales(tmp_path, box, digest):
    on_call = {"to": "ops@example.com", "kinds": ["drift", "data"], "digest": digest}
    monitor = monitor_with(tmp_path, EMAIL | {"digest": digest}, EMAIL | on_call)
    tell(monitor, run_in(0, incident(**samples.explained())))
    operations, sales = sorted(box.messages, key=lambda each: each["To"])
    for kind in "plain", "html":
        for shell in "calfair status monitor.yml", "state/reports":
            assert shell in body(operations, kind)
            assert shell not in body(sales, kind)
        for answer in "Paid leads convert", "Ask marketing.", "It is too early.", "is attached":
            assert body(operations, kind).count(answer) == body(sales, kind).count(answer) == 1
        assert "Unlikely to be chance" in body(sales, kind)


def test_without_a_web_address_the_runbook_is_the_address_of_the_reports_file(tmp_path):
    with servers.webhook() as hook:
        monitor = monitor_with(tmp_path, {"type": "webhook", "url": hook.url})
        tell(monitor, run_in(0, incident(), report="/my state/reports/a.html"))
    (sent,) = hook.requests[0].json["incidents"]
    assert sent["runbook"] == "file:///my%20state/reports/a.html#runbook-drift"


def test_a_data_error_is_in_no_body_sent_to_compliance(tmp_path, box):
    broken = incident("data", None, summary="leads.csv has no column country.")
    operations = EMAIL | {"to": "ops@example.com", "kinds": "data", "digest": "never"}
    monitor = monitor_with(tmp_path, EMAIL, operations)
    tell(monitor, run_in(0, broken, stopped=broken.summary))
    tell(monitor, run_in(0, broken.model_copy(update={"state": "resolved"})))
    told = [(each["To"], "no column" in body(each, "plain")) for each in box.messages]
    assert sorted(told) == [("ops@example.com", True)] * 2 + [("sales@example.com", False)]


@pytest.mark.parametrize(
    ("status", "others", "subject"),
    [
        ("no_data", [], "No data. Some of the data is missing for Italy"),
        ("alert", [incident()], "Alert. Serbia"),
    ],
)
def test_sales_hears_that_data_is_missing_and_on_call_hears_why(
    tmp_path, box, status, others, subject
):
    absent = incident("data", "Italy", key="leads/data/absent/Italy", summary="No rows in x.csv.")
    operations = EMAIL | {"to": "ops@example.com", "kinds": "data", "digest": "never"}
    tell(monitor_with(tmp_path, EMAIL, operations), run_in(1, absent, *others, status=status))
    on_call, sales = sorted(box.messages, key=lambda each: each["To"])
    assert subject in sales["Subject"]
    for kind in "plain", "html":
        assert "Some of the data is missing for Italy." in body(sales, kind)
        assert "x.csv" not in body(sales, kind)
        for fact in "x.csv", "new spelling", "Ticket leads/data/absent/Italy, open since 5 Jan":
            assert fact in body(on_call, kind)


def test_sales_gets_an_incident_once_in_plain_words_and_on_call_gets_its_figures(tmp_path, box):
    figures = {"ratio": 0.41, "since": week(-4).replace(hour=23)}
    operations = EMAIL | {"to": "ops@example.com", "kinds": ["drift", "data"]}
    monitor = monitor_with(tmp_path, EMAIL, operations, timezone="Europe/Belgrade")
    tell(monitor, run_in(0, incident(**figures), settings={"timezone": "Europe/Belgrade"}))
    on_call, sales = sorted(box.messages, key=lambda each: each["To"])
    for kind in "plain", "html":
        counts = [body(sales, kind).count(each) for each in ("59% lower", "9 Dec", "fell to 0.41")]
        assert counts == [1, 1, 0]
        assert body(on_call, kind).count("fell to 0.41") == 1


def test_of_many_incidents_sales_gets_the_first_in_full_and_each_of_the_rest_in_brief(
    tmp_path, box
):
    many = [incident(group=name, **samples.explained()) for name in samples.many(9)]
    tell(monitor_with(tmp_path, EMAIL), run_in(0, *many))
    for kind in "plain", "html":
        text = body(box.messages[0], kind)
        assert (text.count("fell to 0.41"), text.count("Ask marketing.")) == (9, 3)


def test_a_verified_fix_is_told_in_the_mail_and_the_report(tmp_path, box):
    fixed = Verification(model="b", released_at=week(0), verdict="fixed", summary="Fixed by b.")
    over = incident(state="resolved", resolved_at=week(1), verification=fixed)
    monitor = monitor_with(tmp_path, EMAIL | {"digest": "never"})
    tell(monitor, run_in(0, incident()))
    tell(monitor, run_in(1, over, status="ok"))
    (report,) = box.messages[1].iter_attachments()
    assert "Fixed by b." in body(box.messages[1], "plain")
    assert "Serbia: Fixed by b." in report.get_content()


def test_an_alert_does_not_wait_for_a_monthly_digest(tmp_path, box):
    channel = EMAIL | {"digest": "monthly", "attach": False, "sender": "fair@example.com"}
    monitor = monitor_with(tmp_path, channel)
    for run in run_in(0), run_in(1), run_in(2, incident(group="<b>x</b>")):
        tell(monitor, run, link="https://example.com/report")
    _, alert = box.messages
    assert alert["From"] == "fair@example.com"
    assert 'href="https://example.com/report"' in body(alert, "html")
    assert "&lt;b&gt;x" in body(alert, "html")
    assert "<b>x" not in body(alert, "html")
    assert list(alert.iter_attachments()) == []


def test_a_report_too_large_for_a_mail_server_is_left_off(tmp_path, box, monkeypatch):
    monkeypatch.setattr(emails, "_LARGEST_ATTACHMENT", 100)
    tell(monitor_with(tmp_path, EMAIL), run_in(0))
    assert list(box.messages[0].iter_attachments()) == []


def test_a_users_digest_template_still_gets_the_alert(tmp_path, box):
    (tmp_path / "digest.html").write_text("<p>Ours</p>")
    tell(monitor_with(tmp_path, EMAIL, report={"templates": "."}), run_in(0, incident()))
    html = body(box.messages[0], "html")
    assert html.index("<p>Ours</p>") < html.index("New: drift in Serbia")


def test_a_second_incident_is_named_in_the_subject(tmp_path, box):
    monitor = monitor_with(tmp_path, EMAIL)
    tell(monitor, run_in(0, incident()))
    tell(monitor, run_in(1, incident(), incident("breach", "Italy", opened_at=week(1))))
    assert box.messages[1]["Subject"] == "[leads] New: breach in Italy"


@pytest.mark.services
def test_a_real_mail_server_finds_every_part(tmp_path):

    page = '<img src="cid:chart@calfair">'
    content = mail.EmailContent(
        "key", "ΔP", "ΔP", page, {"chart@calfair": b"PNG"}, {"report.html": "ΔP"}
    )
    with servers.mailpit() as (port, url):
        (channel,) = monitor_with(tmp_path, EMAIL).notify
        mail.send(content, channel, Connection("smtp", "127.0.0.1", port))
        seen = httpx.get(f"{url}/api/v1/message/latest").json()
    assert (seen["Subject"], seen["Text"].strip(), seen["HTML"].strip()) == ("ΔP", "ΔP", page)
    assert [part["ContentID"] for part in seen["Inline"]] == ["chart@calfair"]
    assert [part["FileName"] for part in seen["Attachments"]] == ["report.html"]


def test_a_reminder_in_a_stopped_run_does_not_bring_compliance_its_error_report(tmp_path, box):
    operations = EMAIL | {"to": "ops@example.com", "kinds": "data", "digest": "never"}
    monitor = monitor_with(tmp_path, EMAIL, operations)
    tell(monitor, run_in(0, incident()))
    tell(monitor, run_in(4, incident(), incident("data"), stopped="No such column."))
    _, reminder = (each for each in box.messages if each["To"] == "sales@example.com")
    assert reminder["Subject"] == "[leads] Still open: drift in Serbia"
    assert list(reminder.iter_attachments()) == []


def test_the_attached_report_shows_the_earlier_checks_of_rows_that_waited(tmp_path, box):
    monitor = monitor_with(tmp_path, EMAIL)
    tell(monitor, run_in(0, checks=[Check(name="ids are unique", failed=0, checked=9)]))
    tell(monitor, run_in(1, checks=[], rows=Rows(read=4, used=4)))
    (report,) = box.messages[1].iter_attachments()
    assert "ids are unique" in report.get_content()


def test_the_attached_report_is_named_for_the_local_day(tmp_path, box):
    tell(monitor_with(tmp_path, EMAIL), run_in(1, settings={"timezone": "Pacific/Honolulu"}))
    (report,) = box.messages[0].iter_attachments()
    assert report.get_filename() == "leads-2026-01-11.html"
