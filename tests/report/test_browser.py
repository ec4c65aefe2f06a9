import csv
from base64 import b64encode

import pytest

from calfair.report.mail import render_digest
from calfair.report.page import render_audit, render_run
from calfair.report.record import render_record
from calfair.results.run import Event
from tests import servers
from tests.report import samples
from tests.report.samples import AS_OF, HOSTILE, WEEK

pytestmark = pytest.mark.services
SCRIPT, FORMULA = HOSTILE[1:3]


def hostile_run():
    incidents = [samples.incident(name, **samples.explained(name)) for name in HOSTILE[1:]]
    return samples.run(
        HOSTILE,
        incidents=incidents,
        attribute=SCRIPT,
        notes=[f"`{SCRIPT}`"],
        set_aside={FORMULA: 1},
        settings={"report": {"note": SCRIPT}},
    )


def report(run=None):
    run = run or hostile_run()
    return render_run(run, samples.history(run), series=samples.series(run))


def audit():
    return render_audit(samples.audited(HOSTILE, group=["country", "sex"]))


def record():
    run = hostile_run()
    events = [Event(at=AS_OF, kind="accept", by=FORMULA, summary=SCRIPT)]
    history = samples.history(run).model_copy(update={"events": events})
    return render_record(
        run,
        history,
        start=AS_OF - 60 * WEEK,
        end=AS_OF,
        next_run=lambda at: at + WEEK,
        run_at=lambda at: run,
    )


def mail():
    run = hostile_run()
    digest = render_digest(run, samples.history(run), series=samples.series(run))
    html = digest.html
    for cid, png in digest.images.items():
        html = html.replace(f"cid:{cid}", f"data:image/png;base64,{b64encode(png).decode()}")
    return html


@pytest.fixture(scope="module")
def browser():
    with servers.browser() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page from disk, and fails the test on any error, dialog or further request."""
    trouble, file = [], tmp_path / "page.html"
    page = browser.new_page()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, trouble.append)
    page.on("request", lambda asked: asked.url == file.as_uri() or trouble.append(asked.url))

    def open_page(html, width=1200):
        file.write_text(html, encoding="utf-8")
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


@pytest.mark.parametrize("make", [report, audit, record, mail])
def test_names_stay_text_and_nothing_overflows_a_phone(visit, make):
    page = visit(make(), width=360)
    unfold(page)
    text = page.inner_text("body")
    assert SCRIPT in text
    assert FORMULA in text
    assert page.locator("script, [onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(
    ("make", "name"), [(report, "groups"), (audit, "groups"), (record, "waivers")]
)
def test_a_click_downloads_a_csv_in_which_a_formula_is_text(visit, make, name):
    page = visit(make())
    with page.expect_download() as download:
        page.locator(f'[download="{name}.csv"]').first.click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {f"'{FORMULA}", SCRIPT} <= cells
    assert FORMULA not in cells


def test_what_to_do_is_on_a_phones_first_screen(visit):
    page = visit(report(samples.run()), width=375)
    assert page.get_by_role("link", name="See the steps").bounding_box()["y"] < 667


def test_a_mark_stands_where_the_axis_says(visit):
    run = samples.run()
    table = visit(report(run)).locator(".ratios").first

    def middle(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2

    half, parity = (middle(table.locator("thead span").nth(tick)) for tick in (0, 1))
    drawn = 0.5 * 2 ** ((middle(table.locator(".breach .plot b")) - half) / (parity - half))
    assert drawn == pytest.approx(run.groups[1].metrics["ppv"].ratio, rel=0.02)


def is_shown(locator):
    return locator.evaluate("each => each.checkVisibility()")


def test_printing_unfolds_the_counts_and_every_small_group_within_the_sheet(visit):
    page = visit(report(samples.run(samples.many(178))), width=688)  # A4 less its margins
    counts, small = page.locator("th", has_text="Late wins"), page.locator("#more-groups table")
    assert not is_shown(counts)
    page.emulate_media(media="print")
    assert is_shown(counts)
    assert is_shown(small)
    assert not is_shown(page.locator("summary", has_text="Settings"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 688


def test_on_a_phone_a_small_group_is_found_from_the_top_and_keeps_its_name_in_view(visit):
    page = visit(report(samples.run(samples.many(178))), width=360)
    page.get_by_role("link", name="More groups").click()
    names = page.locator("#more-groups tbody th")
    assert is_shown(names.first)
    assert names.all_inner_texts() == sorted(names.all_inner_texts())
    left = names.first.bounding_box()["x"]
    assert page.locator("#more-groups").evaluate("e => (e.scrollLeft = 999, e.scrollLeft)") > 0
    assert names.first.bounding_box()["x"] == pytest.approx(left, abs=1)


def test_the_link_to_the_counts_opens_them(visit):
    page = visit(report(samples.run()))
    page.get_by_role("link", name="the counts").first.click()
    counts = page.locator("th", has_text="True positive")
    assert is_shown(counts)
    assert 0 <= counts.bounding_box()["y"] < 200


def test_the_cards_chart_steps_from_the_baseline_to_the_incidents_ratio_where_it_began(visit):
    chart = visit(report(samples.run())).locator(".claim")

    def box(selector):
        return chart.locator(selector).first.evaluate(
            "e => ['x', 'y', 'width', 'height'].map(name => e.getBBox()[name])"
        )

    (_, top, _, band), (_, after, *_) = box(".zone"), box(".after")
    assert 1.25 * 0.64 ** ((after - top) / band) == pytest.approx(0.4, rel=0.08)
    assert box(".before")[0] + box(".before")[2] == box(".onset")[0] == box(".after")[0]
    assert "29 Dec 2025" in chart.text_content()


def test_ratios_far_from_parity_are_drawn_apart_and_not_along_the_edge(visit):
    far = samples.incident(ratio=0.03, ratio_low=0.02, ratio_high=0.05, baseline=0.1)
    page = visit(report(samples.run(ratio=0.05, incidents=[far])))

    def height(selector):
        return page.locator(selector).first.evaluate("e => e.getBBox().y")

    def tick(chart, label):
        return float(page.locator(f"{chart} .end text", has_text=label).last.get_attribute("y")) - 4

    assert height(".claim .before") == pytest.approx(tick(".claim", "0.1"), abs=1)
    assert height(".claim .after") == pytest.approx(tick(".claim", "0.03"), abs=1)
    assert height("#trends .now") > tick("#trend-ppv", "0.1")
