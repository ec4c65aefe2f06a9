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
    incidents = [samples.incident(name, moved_with=[name]) for name in HOSTILE[1:]]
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
    return render_run(run, samples.history(run))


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
    digest = render_digest(run, samples.history(run))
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


def test_printing_unfolds_the_counts_but_not_the_small_groups(visit):
    page = visit(report(samples.run(samples.many(178))))
    counts = page.locator("th", has_text="Late wins")
    assert not counts.evaluate("each => each.checkVisibility()")
    page.emulate_media(media="print")
    assert counts.evaluate("each => each.checkVisibility()")
    assert not page.locator(".long table").first.evaluate("each => each.checkVisibility()")
