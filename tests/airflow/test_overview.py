from dataclasses import replace
from datetime import UTC, datetime

import pytest

from calfair.airflow.overview import Failure, Listed, framed_report, index_html, monitor_html
from calfair.connections import from_environment
from calfair.errors import ConfigError, DeliveryError
from calfair.monitor.run import run
from calfair.store.ledger import Ledger
from tests import servers
from tests.airflow.monitors import TICK, WEEK, leads, results, write_monitor
from tests.notify import scenes
from tests.report.samples import words_of

PAGE = "/airflow/calfair"


def listed(monitor):
    return Listed(monitor.name, f"calfair_{monitor.name}", str(monitor.file))


def index(*monitors):
    return index_html(monitors, [], from_environment, PAGE)


@pytest.fixture(scope="module")
def monitors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitors")
    leads().replace({"country": {"Italy": "<b>Italy"}}).to_csv(folder / "leads.csv", index=False)
    made = {
        name: write_monitor(folder / f"{name}.yml", name) for name in ("current", "late", "new")
    }
    run(made["current"], as_of=TICK)
    run(made["late"], as_of=TICK - WEEK)
    return made


def test_a_monitor_that_missed_its_run_needs_attention_and_comes_first(monitors):
    assert "attention" not in index(listed(monitors["current"]))
    page = index(listed(monitors["current"]), listed(monitors["late"]))
    assert "1 of 2 monitors needs attention" in page
    assert f"The run of {TICK.day} {TICK:%b %Y, %H:%M} UTC is overdue." in page
    assert page.index("/monitors/late") < page.index("/monitors/current")


def test_a_paused_monitor_needs_attention(monitors):
    page = index(replace(listed(monitors["current"]), paused=True))
    assert "The monitor needs attention" in page
    assert "Its DAG is paused." in page


def test_a_monitor_that_never_ran_is_no_all_clear_and_looking_stores_nothing(monitors):
    new = monitors["new"]
    assert "1 monitor cannot give an all-clear" in index(listed(new))
    assert "Not run yet" in monitor_html(listed(new), from_environment, PAGE)
    assert not (new.file.parent / ".calfair" / "new").exists()


def test_an_unreadable_store_is_shown_and_does_not_hide_the_others(monitors, tmp_path):
    lost = write_monitor(tmp_path / "lost.yml", "lost", store={"conn_id": "absent"})
    page = index(listed(lost), listed(monitors["current"]))
    assert "&#39;absent&#39; is not defined" in page
    assert "/airflow/calfair/monitors/current/report" in page


def test_the_history_links_every_run_to_its_report_and_keeps_names_as_text(monitors):
    page = monitor_html(listed(monitors["current"]), from_environment, PAGE)
    stored = results(monitors["current"])
    assert len(stored) == 8
    for result in stored:
        assert f"/monitors/current/report?as_of={result['as_of']:%Y-%m-%dT%H}%3A00" in page
    assert "&lt;b&gt;Italy" in page
    assert "<b>Italy" not in page


def stored(folder, *runs, **sections):
    """A monitor whose ledger holds these runs, each as of the latest tick."""
    monitor = write_monitor(folder / "leads.yml", "leads", **sections)
    for each in runs or [scenes.run_in(0)]:
        scenes.commit(monitor, each.model_copy(update={"as_of": TICK}))
    return monitor


def test_a_failure_leads_with_its_cause_and_links_to_its_log(tmp_path):
    failure = Failure("manual__a+b", "read_and_validate", "`conn_id` 'crm' is not defined")
    failed = replace(listed(stored(tmp_path)), failure=failure)
    for page in index(failed), monitor_html(failed, from_environment, PAGE):
        text = words_of(page)
        assert "✕ Failed Its last DAG run failed. conn_id 'crm' is not defined." in text
        assert "✓ OK Its" not in text
        assert (
            'href="/airflow/dags/calfair_leads/runs/manual__a%2Bb/tasks/read_and_validate"' in page
        )


def test_a_run_that_failed_on_bad_data_leads_with_the_data(tmp_path):
    monitor = stored(tmp_path, scenes.run_in(0, stopped="No such column."))
    text = words_of(index(replace(listed(monitor), failure=Failure("r", "t", "No such column."))))
    assert "✕ Invalid data" in text
    assert text.count("No such column.") == 1


def test_a_channel_with_an_undefined_connection_is_not_green_though_it_has_had_no_news(tmp_path):
    monitor = stored(tmp_path, notify=[{"type": "webhook", "conn_id": "absent"}])
    text = words_of(index(listed(monitor)))
    assert "! Not delivering" in text
    assert "'absent' is not defined" in text


def test_a_message_that_a_channel_did_not_take_is_shown(tmp_path):
    closed = {"type": "webhook", "url": f"http://127.0.0.1:{servers.free_port()}/"}
    monitor = write_monitor(tmp_path / "leads.yml", "leads", notify=[closed])
    with pytest.raises(DeliveryError):
        scenes.tell(monitor, scenes.run_in(0, scenes.incident(), as_of=TICK))
    assert "It holds 1 unsent message." in index(listed(monitor))


def test_a_file_that_broke_is_counted_once_while_airflow_keeps_its_old_dag(tmp_path):
    monitor = stored(tmp_path)
    monitor.file.write_text("name: [")
    page = index_html([listed(monitor)], [f"{monitor.file}: bad"], from_environment, PAGE)
    assert "The monitor needs attention" in page


def test_a_failed_try_keeps_its_own_report_after_a_good_one_of_the_same_time(tmp_path):
    monitor = stored(tmp_path, scenes.run_in(0, stopped="No such column."), scenes.run_in(0))
    assert "&amp;status=invalid_data" in monitor_html(listed(monitor), from_environment, PAGE)
    for status, label in ("invalid_data", "Invalid data"), (None, "OK"):
        page = framed_report(monitor, TICK, status, from_environment, PAGE)
        assert f"<title>leads: {label}," in page
        assert f'href="{PAGE}/monitors/leads"' in page


def test_a_time_before_the_first_run_has_no_report(tmp_path):
    with pytest.raises(ConfigError, match="has no run up to"):
        framed_report(stored(tmp_path), TICK - WEEK, None, from_environment, PAGE)


@pytest.mark.services
def test_the_pages_follow_a_dark_theme_and_fit_a_phone(monitors):
    monitor = monitors["current"]
    pages = [
        index(listed(monitor)),
        monitor_html(listed(monitor), from_environment, PAGE, token="t"),
        framed_report(monitor, None, None, from_environment, PAGE),
    ]
    with servers.browser() as browser:
        page = browser.new_page(color_scheme="dark", viewport={"width": 360, "height": 700})
        for html in pages:
            page.set_content(html)
            assert page.evaluate("getComputedStyle(document.body).background").startswith("rgb(16,")
            assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(("cause", "forms"), [("stale", 1), ("volume", 2)])
def test_the_page_offers_to_accept_only_what_can_be_accepted(tmp_path, cause, forms):
    monitor = write_monitor(tmp_path / "leads.yml", "leads")
    fault = scenes.incident("data", None, key=f"leads/data/{cause}")
    scenes.commit(monitor, scenes.run_in(0, fault, status="no_data"))
    with Ledger.open(monitor) as ledger, ledger.change(ledger.state()) as change:
        change.put_incidents([fault])
    page = monitor_html(listed(monitor), from_environment, PAGE, token="t")
    assert page.count("<form") == forms
    assert f'min="{datetime.now(UTC).date()}"' in page
