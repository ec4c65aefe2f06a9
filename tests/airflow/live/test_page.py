"""The Fairness page, through HTTP and in a browser."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests import servers
from tests.airflow.live.outcomes import HOSTILE
from tests.airflow.monitors import TICK, WEEK
from tests.airflow.site import path_of
from tests.report.samples import words_of

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("airflow")]

ROUTES = [
    "/",
    "/metrics",
    "/monitors/leads",
    "/monitors/leads/report",
    "/dags/calfair_leads/runs/x",
]


def monitors_in(metrics):
    families = text_string_to_metric_families(metrics.text)
    return {sample.labels["monitor"] for family in families for sample in family.samples}


def test_the_plugin_is_registered_once_though_it_is_also_in_the_plugins_folder(site):
    assert [plugin["name"] for plugin in site.api("GET", "/plugins")["plugins"]] == ["calfair"]
    assert site.api("GET", "/plugins/importErrors")["import_errors"] == []
    providers = site.api("GET", "/providers")["providers"]
    assert "calfair" in {provider["package_name"] for provider in providers}


def test_a_failure_stays_on_the_page_until_a_run_that_reaches_as_far_succeeds(site):
    def page_after(state, logical_date):
        dag_run = site.trigger("calfair_marked", logical_date)
        site.api("PATCH", path_of(dag_run), state=state)
        return site.admin.get("/calfair/monitors/marked").text

    failed = "Its last DAG run failed."
    assert failed in page_after("failed", TICK)
    assert failed in page_after("success", TICK - WEEK)
    assert failed not in page_after("success", None)


@pytest.mark.parametrize("route", [*ROUTES, "/docs", "/openapi.json"])
def test_an_anonymous_request_gets_nothing(site, scheduled, route):
    response = site.client().get(f"/calfair{route}")
    assert response.status_code == (401 if route in ROUTES else 404)
    assert "Germany" not in response.text


@pytest.mark.parametrize("route", ROUTES)
def test_no_page_may_be_kept_by_a_browser(site, scheduled, route):
    assert site.admin.get(f"/calfair{route}").headers["Cache-Control"] == "no-store"


def test_a_user_sees_only_the_monitors_whose_dag_they_may_read(site, scheduled, backfilled):
    guest = site.client("guest")
    assert [guest.get(f"/calfair{route}").status_code for route in ROUTES[2:]] == [403] * 3
    assert guest.get("/calfair/monitors/history/report").is_success
    index = guest.get("/calfair/").text
    assert "/monitors/history" in index
    assert "/monitors/leads" not in index
    assert "typo.yml" not in index
    assert monitors_in(guest.get("/calfair/metrics")) == {"history"}
    assert monitors_in(site.admin.get("/calfair/metrics")) >= {"history", "leads"}


@pytest.mark.parametrize(
    ("query", "code", "text"),
    [
        (f"as_of={TICK:%Y-%m-%d}", 200, f"As of {TICK.day} {TICK:%b %Y}"),
        ("as_of=2001-01-01", 404, "has no run up to 2001-01-01"),
        ("as_of=soon", 404, "is not a date"),
        ("status=fine", 400, "Input should be"),
    ],
)
def test_a_reports_address_takes_a_date_and_explains_a_wrong_one(
    site, backfilled, query, code, text
):
    response = site.admin.get(f"/calfair/monitors/history/report?{query}")
    assert (response.status_code, response.headers["Content-Type"][:9]) == (code, "text/html")
    assert text in words_of(response.text)


def test_only_an_editors_own_form_can_accept_an_incident(site, scheduled):
    page, viewer = site.admin.get("/calfair/monitors/leads").text, site.client("viewer")
    token = re.search(r'name="token" value="(\w+)"', page)[1]
    form = {"action": "accept", "key": f"leads/breach/ppv/{HOSTILE}", "reason": "r", "token": token}

    def status(client, headers=None, **changes):
        address = "/calfair/monitors/leads/waivers"
        return client.post(address, data=form | changes, headers=headers).status_code

    assert "<form" not in viewer.get("/calfair/monitors/leads").text
    assert status(site.client()) == 401
    assert status(viewer) == 403
    assert status(site.client("editor")) == 403  # The token is the admin's.
    assert status(site.admin, token="") == 403
    assert status(site.admin, {"Sec-Fetch-Site": "cross-site"}) == 403
    assert status(site.admin, reason=" ") == 400
    assert "Accepted by" not in site.admin.get("/calfair/monitors/leads").text
    assert status(site.admin) == 303
    assert "Accepted by admin" in site.admin.get("/calfair/monitors/leads/report").text
    assert status(site.admin, undo="true") == 303


def test_each_dag_run_links_to_its_own_report(site, backfilled):
    for dag_run, as_of in zip(backfilled, [TICK - WEEK, TICK], strict=True):
        links = site.api("GET", f"{path_of(dag_run)}/taskInstances/publish_report/links")
        report = site.admin.get(links["extra_links"]["Fairness report"], follow_redirects=True)
        assert f"As of {as_of.day} {as_of:%b %Y}" in report.text


def test_a_browser_logs_in_from_an_alerts_link_and_uses_the_page(site, repeated):
    with servers.browser() as browser:
        page = browser.new_page(base_url=site.url)
        page.set_default_timeout(120_000)
        page.goto(repeated.told[1][0]["report"])
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", site.passwords["admin"])
        page.click("[type=submit]")
        assert HOSTILE in page.inner_text(".verdict h1")

        problems = []
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        ours = (site.url, "data:", "blob:")
        page.on("request", lambda each: each.url.startswith(ours) or problems.append(each.url))
        page.goto("/dags")
        page.get_by_role("link", name="Fairness", exact=True).click()
        frame = page.frame_locator("iframe")
        card = frame.locator(".monitor", has=frame.get_by_role("link", name="leads", exact=True))
        assert HOSTILE in card.inner_text()
        card.get_by_role("link", name="Incidents and history").click()
        incident = frame.locator("#incidents .card", has_text=HOSTILE).first
        incident.get_by_text("Silence…").click()
        form = incident.locator("details[open] form")
        form.get_by_label("Reason").fill("a fix is under way")
        form.get_by_label("Through").fill(f"{TICK + 2 * WEEK:%Y-%m-%d}")
        form.get_by_role("button").click()
        silenced = frame.locator("#incidents .card", has_text="Silenced by admin")
        silenced.get_by_role("button", name="End the silence").click()
        frame.locator("#changes", has_text="is no longer silenced").wait_for()
        frame.locator("#runs table a").first.click()
        assert HOSTILE in frame.locator("#groups").inner_text()
        frame.get_by_role("link", name="Fairness", exact=True).click()
        card.get_by_role("link", name="Latest report").click()
        frame.locator("#groups").wait_for()
        page.get_by_role("link", name="Fairness", exact=True).click()  # the menu item
        card.get_by_role("link", name="Incidents and history").click()
        frame.get_by_role("link", name="The DAG calfair_leads").click()
        page.wait_for_url("**/dags/calfair_leads")
        page.locator("iframe").wait_for(state="detached")

        page.goto(path_of(repeated.run).replace("dagRuns", "runs"))
        page.get_by_role("link", name="Fairness report").click()
        assert f"As of {TICK.day} {TICK:%b %Y}" in frame.locator(".masthead").inner_text()
        assert problems == []
