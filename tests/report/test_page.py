import csv
import io
import re
from datetime import timedelta
from typing import get_args
from urllib.request import urlopen

import pandas as pd
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from calfair.auditing.audit import audit
from calfair.errors import CalfairError, ConfigError
from calfair.report.page import positive_part, render_audit, render_run
from calfair.report.sheets import csv_link
from calfair.report.verdict import audit_verdict
from calfair.results.incidents import Kind
from calfair.results.run import History, Lag, Run, Status, WinsByAge
from calfair.results.serving import Serving
from tests.report import samples
from tests.report.samples import AS_OF, downloads, words_of


def page_of(run, **options):
    return render_run(run, samples.history(run), **options)


@pytest.mark.parametrize("status", get_args(Status))
def test_a_run_with_nothing_in_it_has_its_note_and_every_link_leads_somewhere(status):
    settings = {"report": {"note": "Generated leads."}}
    page = render_run(Run(monitor="m", as_of=AS_OF, status=status, settings=settings), History())
    assert page.index("Generated leads.") < page.index("<h1>")
    wanted = {*re.findall(r'href="#([\w-]+)"', page), *(f"runbook-{k}" for k in get_args(Kind))}
    assert wanted <= set(re.findall(r'id="([\w-]+)"', page))


def test_the_top_says_who_since_when_how_sure_and_what_to_do():
    top = words_of(page_of(samples.run()).partition("<nav>")[0])
    for answer in ("Serbia", "Since About 29 Dec 2025", "60% lower", "5% a year", "What to do"):
        assert answer in top


def test_the_top_gives_the_cause_its_advice_and_whether_a_fix_worked():
    run = samples.run(incidents=[samples.incident(**samples.explained())])
    top = words_of(page_of(run).partition("<nav>")[0])
    for answer in ("in one channel", "Paid leads convert", "Ask marketing.", "It is too early."):
        assert answer in top
    assert "Find what changed" not in top


def test_a_diagnosis_that_a_groups_incidents_share_is_given_once():
    both = [samples.incident(key=m, metric=m, **samples.explained()) for m in ("ppv", "tpr")]
    later = both[1].diagnosis.model_copy(update={"at": AS_OF})
    both[1] = both[1].model_copy(update={"diagnosis": later})
    page = page_of(samples.run(incidents=both))
    assert (page.count("Ask marketing."), page.count("As above.")) == (1, 1)


def test_a_group_with_no_leads_in_the_window_is_still_named():
    earlier, run = samples.run(), samples.run(samples.COUNTRIES[:-1])
    page = render_run(run, samples.history(earlier))
    assert "No leads in this window: Slovenia." in page


def test_a_report_on_an_unfavourable_outcome_speaks_of_no_wins():
    curves = {"days": [7, 14], "recent": [0.1, 0.2], "usual": [0.2, 0.4], "weeks": 8}
    early = WinsByAge(
        group="Serbia", against="baseline", selected=500, wins=90, expected=200, **curves
    )
    text = words_of(page_of(samples.run(favourable=False, wins_by_age=[early], unmatched_wins=3)))
    assert "It has clearly fewer." in text
    assert not re.findall(r".{20}\b(?:wins?|won|converts?)\b", text, re.I)


def test_a_ticket_for_many_groups_names_them_all():
    ticket = samples.incident(joined=[samples.incident(name) for name in samples.COUNTRIES[2:]])
    page = page_of(samples.run(incidents=[ticket]))
    assert "It covers Croatia, Italy, Montenegro, Serbia and Slovenia." in page


def test_an_accepted_incident_is_tagged_as_such_in_the_table():
    run = samples.run(incidents=[samples.incident(accepted=samples.WAIVER)])
    assert re.findall(r'class="pill">(\w+)', page_of(run)) == ["accepted"]


def test_delta_p_has_the_same_unit_on_the_page_and_in_its_files():
    run = samples.run()
    page, group = page_of(run), run.groups[1]
    points = 100 * group.delta_p.false_positives.raw.value
    assert f"{points:+.2f}" in page
    for name, column in ("delta-p-groups", "raw_points"), ("groups", "delta_p_fp_raw_points"):
        header, *rows = downloads(page)[f"{name}.csv"]
        row = next(row for row in rows if row[0] == group.group)
        assert float(row[header.index(column)]) == pytest.approx(points, rel=1e-3)


def test_every_rate_stands_beside_its_counts():
    run = samples.run()
    text = words_of(page_of(run))
    for group in run.groups:
        assert f"{group.tp:,} of {group.tp + group.fp:,}" in text
        assert f"{group.selected:,} of {group.n:,}" in text


def test_five_years_of_daily_runs_on_178_groups_stay_under_400_kb():
    names = samples.many(178)
    run = samples.run(
        names,
        200_000,
        incidents=[samples.incident(name) for name in names],
        breakdowns=[samples.table(names, 200_000)] * 3,
    )
    history = samples.history(run, 5 * 365, timedelta(days=1))
    page = render_run(run, history, series=samples.series(run))
    assert len(page.encode()) < 400_000
    assert all(f"<th>{name}<" in page or f"<th>{name} <" in page for name in names)


def test_the_groups_csv_holds_every_group_with_the_results_figures():
    run = samples.run(samples.many(178))
    header, *rows = downloads(page_of(run))["groups.csv"]
    sheet = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    assert len(sheet) == 178
    for group in run.groups:
        assert int(sheet[group.group]["tp"]) == group.tp
        ratio = group.metrics["selection_rate"].ratio
        assert float(sheet[group.group]["selection_rate_ratio"]) == pytest.approx(ratio, rel=1e-3)


@given(st.text('=+-@ \t\r\n;,"a1'), st.sampled_from(",;\t"))
def test_no_text_becomes_a_formula_whatever_separator_the_spreadsheet_uses(text, separator):
    sheet = urlopen(csv_link([[text, "x"], ["x", text]])).read().decode("utf-8-sig")
    rows = csv.reader(io.StringIO(sheet, newline=""), delimiter=separator)
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]


def test_a_negative_number_stays_a_number():
    assert csv_link([[-0.25, "-x"]]).endswith("-0.25,%27-x%0D%0A")


@pytest.mark.parametrize(
    ("serving", "told"),
    [
        (Serving(calibrator=3, applies_to="score"), "The cut applies to the raw score"),
        (Serving(calibrator=3, applies_to="calibrated"), "The calibrated probability is served"),
        (Serving(calibrator=0, applies_to="calibrated"), "The raw probability is served"),
        (Serving(calibrator=3, decided_by="log"), "those that the source logged"),
    ],
)
def test_the_page_says_which_probability_was_served(serving, told):
    assert told in words_of(page_of(samples.run(serving=serving)))


def test_a_calibration_that_did_harm_is_called_worse():
    good = samples.run().calibration
    bad = good.model_copy(update={"raw": good.calibrated, "calibrated": good.raw})
    assert "made the probabilities better" in page_of(samples.run())
    assert "made the probabilities worse" in page_of(samples.run(calibration=bad))


def test_times_are_in_the_monitors_zone():
    page = page_of(samples.run(settings={"timezone": "America/Los_Angeles"}))
    assert "As of 1 Mar 2026, 22:00 PST" in page


def test_an_override_can_replace_one_block_and_keep_the_rest(tmp_path):
    (tmp_path / "run.html").write_text(
        '{% extends "calfair/run.html" %}{% block runbook %}Call {{ run.monitor }}{% endblock %}'
    )
    (tmp_path / "style.css").write_text("body{color:teal}")
    page = page_of(samples.run(), templates=str(tmp_path))
    assert "Call leads" in page
    assert "body{color:teal}" in page
    assert "How the groups compare" in page
    assert "What to do about an incident" not in page


@pytest.mark.parametrize("mistake", ["{% if %}", "{{ run.nothing }}", "{{ 1 / 0 }}"])
def test_a_broken_override_is_named_with_its_line(tmp_path, mistake):
    (tmp_path / "run.html").write_text(f"fine\n{mistake}")
    with pytest.raises(ConfigError, match=r"run\.html, line 2"):
        page_of(samples.run(), templates=str(tmp_path))


def test_a_missing_template_folder_is_not_ignored(tmp_path):
    with pytest.raises(ConfigError, match="not a folder"):
        page_of(samples.run(), templates=str(tmp_path / "absent"))


def test_an_audit_has_the_radar_parity_loss_density_and_cutoff_charts():
    page = render_audit(samples.audited(score=["score", "fair"], group=["country", "sex"]))
    for chart in ("Radar", "Score density: Serbia", "Parity loss at each cutoff"):
        assert f'aria-label="{chart}' in page
    assert [row[0] for row in downloads(page)["models.csv"]] == ["Model", "score", "fair"]
    assert "By country × sex: 12 groups" in words_of(page)


def test_an_audit_speaks_of_rows_and_not_of_leads_or_wins():
    assert not re.search(r"\b(leads?|wins?)\b", words_of(render_audit(samples.audited())), re.I)


def test_the_positives_of_a_density_are_drawn_as_their_part_of_the_group():
    frame = pd.DataFrame({"g": "a", "score": [1] * 6 + [2] * 4, "won": [1] + [0] * 6 + [1] * 3})
    result = audit(frame, group="g", outcome="won", score="score", threshold=2)
    assert positive_part(result, result.scores.densities[0]) == pytest.approx([0.1, 0.3])


@pytest.mark.parametrize(
    "options",
    [
        {"outcome": None},
        {"score": None, "threshold": None, "decision": "called"},
        {"names": ("Germany",)},
        {"threshold": 1.0},
        {"reference": "rest"},
        {"n": 8, "reference": None},
    ],
)
def test_a_sparse_audit_shows_no_raw_none_or_nan(options):
    text = words_of(render_audit(samples.audited(**options)))
    assert "How the groups compare" in text
    assert not re.search(r"\b(None|nan|inf)\b", text)


@given(
    st.lists(
        st.tuples(
            st.sampled_from("abc"),
            st.sampled_from([0, 1, None]),
            st.sampled_from([0, 0.5, 1, None]),
        ),
        max_size=30,
    ),
    st.sampled_from([None, "highest", "rest"]),
)
def test_any_small_table_gives_an_audit_page_with_its_verdict(rows, reference):
    frame = pd.DataFrame(rows, columns=["group", "won", "score"])
    options = {"outcome": "won", "score": "score", "threshold": 0.5, "reference": reference}
    try:
        result = audit(frame, group="group", **options)
    except CalfairError:
        reject()
    text = words_of(render_audit(result))
    assert audit_verdict(result).sentence in text
    assert not re.search(r"\b(None|nan|inf)\b", text)


def test_the_highest_group_of_a_thin_table_is_the_reference_and_not_a_pass():
    page = render_audit(samples.audited(n=40, ratio=1, reference="highest", outcome=None))
    assert '<tr class="base">' in page
    assert '<tr class="pass">' not in page


def test_the_table_of_late_outcomes_has_a_heading():
    page = page_of(samples.run(lags=[Lag(group=None, complete_through=AS_OF.date(), leads=7)]))
    assert "Outcomes that are not all in" in words_of(page)
    assert downloads(page)["late-outcomes.csv"][1][-1] == "7"


def test_a_ticket_that_became_a_page_says_when():
    as_of = samples.run().as_of
    run = samples.run(incidents=[samples.incident(paged_at=as_of)])
    text = words_of(render_run(run, samples.history(run)))

    assert "ticket, then a page on 2 Mar 2026" in text
    assert "Became a page: PPV drift for Serbia." in text
