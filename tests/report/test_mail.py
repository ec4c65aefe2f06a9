import io
import re

from PIL import Image

from calfair.report.mail import render_digest
from calfair.results.run import History, Run
from tests.report import samples
from tests.report.samples import words_of


def digest(run, **options):
    return render_digest(run, samples.history(run), series=samples.series(run), **options)


def test_the_verdict_is_the_subject():
    assert digest(samples.run()).subject == (
        "[leads] Alert. Serbia: selected leads now convert less often than others"
    )


def test_with_178_groups_in_trouble_the_mail_stays_under_80_kb():
    names = samples.many(178)
    incidents = [samples.incident(name) for name in names]
    incidents.append(samples.incident(names[3], kind="model", metric="influence"))
    mail = digest(samples.run(names, 200_000, incidents=incidents))
    encoded_images = sum(map(len, mail.images.values())) * 4 / 3
    assert len(mail.html.encode()) + len(mail.text.encode()) + encoded_images < 80_000


def test_both_parts_give_every_ratio_without_images():
    run = samples.run(settings={"report": {"note": "Generated leads."}})
    mail = digest(run, link="http://localhost/report.html")
    for part in (mail.text, words_of(mail.html)):
        assert "Generated leads." in part
        for group in run.groups[2:]:
            ppv = group.metrics["ppv"]
            assert f"{ppv.ratio_low:.2f} to {ppv.ratio_high:.2f}" in part
    assert "http://localhost/report.html" in mail.text


def test_an_incident_has_one_figure_and_one_date_and_says_how_sure_why_and_what_to_do():
    run = samples.run(incidents=[samples.incident(ratio=0.4, **samples.explained())])
    mail, ppv = digest(run), run.groups[1].metrics["ppv"]
    for part in (mail.text, words_of(mail.html)):
        assert f"{ppv.ratio_low:.2f} to {ppv.ratio_high:.2f}" not in part
        assert "is 60% lower for Serbia" in part
        assert (part.count("29 Dec 2025"), part.count("0.40")) == (1, 0)
        assert "Open since" not in part
        assert "ratio went" not in part
        for answer in ("How sure: Unlikely", "Why: Most of it", "Ask marketing."):
            assert answer in part


def test_without_an_incident_the_first_groups_trend_is_drawn():
    assert list(digest(samples.run(ratio=1)).images) == ["trend-0@calfair"]


def test_charts_are_pngs_by_content_id_and_nothing_that_mail_programs_drop_is_used():
    mail = digest(samples.run())
    assert re.findall(r'src="cid:([^"]+)"', mail.html) == list(mail.images) != []
    assert {Image.open(io.BytesIO(png)).format for png in mail.images.values()} == {"PNG"}
    assert not re.search(r"<svg|<style|data:|display:(flex|grid)|position:", mail.html)


def test_the_chart_of_a_drop_ends_below_the_band():
    image = Image.open(io.BytesIO(*digest(samples.run()).images.values())).convert("RGB")

    def rows(x, matches):
        return [y for y in range(image.height) if matches(*image.getpixel((x, y)))]

    band = rows(image.width // 3, lambda red, green, blue: green - red > 12 and green > blue + 5)
    newest = rows(image.width - 50, lambda red, green, blue: red - green > 80)
    assert min(newest) > max(band)


def test_a_name_cannot_add_a_line_to_the_subject():
    run = samples.run(incidents=[samples.incident("a\r\nBcc: b")])
    assert digest(run).subject.startswith("[leads] Alert. a Bcc: b")


def test_an_empty_source_gives_a_mail_that_says_so():
    mail = render_digest(Run(monitor="m", as_of=samples.AS_OF, status="no_data"), History())
    assert mail.subject == "[m] No data. There are no new leads to judge"
    assert mail.images == {}


def test_a_cause_that_names_the_rate_says_what_it_is():
    mail = digest(samples.run(incidents=[samples.incident(**samples.explained("PPV fell."))]))
    for part in (mail.text, words_of(mail.html)):
        assert "PPV fell. PPV is the share of those selected that turn out positive." in part


def test_leads_that_are_all_too_young_are_not_said_to_have_outcomes():
    span = samples.run().span
    mail = digest(samples.run(span=span.model_copy(update={"start": span.end})))
    assert "none of them mature yet" in words_of(mail.html)
