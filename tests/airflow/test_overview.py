from dataclasses import replace

import pytest

from calfair.airflow.overview import Listed, index_html, monitor_html
from calfair.connections import from_environment
from calfair.monitor.run import run
from tests.airflow.monitors import TICK, WEEK, leads, results, write_monitor

PAGE = "/airflow/calfair"


def listed(monitor):
    return Listed(monitor.name, f"calfair_{monitor.name}", str(monitor.file), False, False)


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
