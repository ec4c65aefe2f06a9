from typing import get_args

import pytest

from calfair.report.changes import changes
from calfair.report.incidents import advice, by_group, certainty, incident_title, plain_summary
from calfair.report.ranking import featured, rank
from calfair.report.verdict import audit_verdict, headline, run_verdict
from calfair.results.run import Event, History, Run, Status
from tests.report import samples
from tests.report.samples import AS_OF, COUNTRIES, WEEK, incident

BREACH = {"metric": "selection_rate", "kind": "breach"}


def test_a_headline_about_a_ticket_also_names_the_page():
    ticket = incident("Italy", kind="breach", severity="ticket")
    run = samples.run(incidents=[ticket, incident("Serbia")])
    assert headline(run).startswith("Alert. Italy: ")
    assert headline(run).endswith(" On-call is paged for the PPV drift for Serbia.")


def test_the_runs_first_incident_leads_and_its_groups_others_follow_it():
    old = incident("Italy", opened_at=AS_OF - 9 * WEEK)
    also = incident("Italy", key="leads/drift/tpr/Italy", metric="tpr", severity="ticket")
    run = samples.run(incidents=[old, incident("Serbia"), also])
    assert headline(run).startswith("Alert. Italy: selected leads")
    assert by_group(run) == [[old, also], [incident("Serbia")]]


def test_a_title_claims_no_more_than_a_summary_of_slow_or_early_wins():
    slow = incident(qualifier="slower")
    assert incident_title(slow) == "Serbia: wins take longer to come than for others"
    early = incident(qualifier="early")
    assert incident_title(early) == "Serbia: wins of selected leads are late or missing"
    assert "convert less often" in incident_title(incident(summary="Wins are late or missing."))


def test_an_unfavourable_outcome_is_no_win_and_does_not_convert():
    stopped = incident(kind="data", key="leads/data/outcomes/Serbia")
    for each in incident(), incident(metric="tpr"), stopped:
        assert "positive" in incident_title(each, favourable=False)


def test_a_first_run_on_an_old_file_does_not_deny_its_leads_and_points_to_the_past():
    verdict = run_verdict(Run(monitor="m", as_of=AS_OF, status="no_data", caught_up=958))
    assert "no new leads" not in verdict.sentence
    assert "958 older leads" in verdict.detail
    assert "--as-of" in verdict.detail


@pytest.mark.parametrize(
    ("fields", "title"),
    [
        ({"ratio": 1.6}, "Serbia: selected leads now convert more often than others"),
        ({"ratio": 0.0}, "Serbia: selected leads now convert less often than others"),
        ({"metric": "selection_rate"}, "Serbia: leads are now selected less often than others"),
        (BREACH | {"ratio": 0.02}, "Serbia: leads are almost never selected"),
        (BREACH, "Serbia: leads are selected less often than others"),
        ({"kind": "data", "key": "leads/data/stale", "group": None}, "The source has gone silent"),
        (
            {"kind": "data", "key": "leads/data/outcomes/Serbia"},
            "Serbia: wins have stopped arriving",
        ),
        ({"metric": "tpr"}, "Serbia: leads that convert are now missed more often than others"),
        (
            {"metric": "influence"},
            "Serbia: the model now gives lower scores just for being in this group",
        ),
        (
            {"kind": "performance", "group": None},
            "Selected leads convert less often, in all groups together",
        ),
        (
            {"ratio": 1.1, "baseline": 2.0},
            "Serbia: selected leads now convert less often than before, next to others",
        ),
        (
            {"ratio": 1.02, "ratio_low": 0.67, "ratio_high": 1.31, "baseline": 0.56},
            "Serbia: selected leads now convert more often than before, next to others",
        ),
        (
            {"ratio": 0.2, "baseline": 0.5},
            "Serbia: selected leads now convert less often than others, by a wider gap than before",
        ),
        (
            {"kind": "data", "key": "leads/data/score_gap", "group": None},
            "The logged scores are not the model's",
        ),
        ({"kind": "approval"}, "A change in who is selected waits for approval"),
        ({"ratio": None, "marks": None}, "Serbia: PPV differs from the others'"),
    ],
)
def test_a_title_says_which_way_it_went(fields, title):
    assert incident_title(incident(**fields)) == title


@pytest.mark.parametrize("status", get_args(Status))
def test_only_an_ok_run_is_green(status):
    assert (run_verdict(samples.run(ratio=1, status=status)).tone == "good") == (status == "ok")


def test_low_volume_is_never_green_and_says_what_cannot_be_seen():
    blind = [samples.sensitivity(name, None if name == "Italy" else 9) for name in COUNTRIES]
    verdict = run_verdict(samples.run(ratio=1, sensitivity=blind))
    assert verdict.tone == "unsure"
    assert "Italy has too few leads" in verdict.detail


def test_a_breach_without_an_incident_is_not_green():
    verdict = run_verdict(samples.run(status="ok", incidents=[]))
    assert verdict.tone == "unsure"
    assert "PPV is outside the band for Serbia" in verdict.detail


def test_an_accepted_incident_is_neither_green_nor_an_alert():
    verdict = run_verdict(samples.run(status="ok", incidents=[incident(accepted=samples.WAIVER)]))
    assert (verdict.tone, verdict.label) == ("warn", "Known issue")
    assert "Accepted by compliance" in verdict.detail


def test_with_its_drift_silenced_a_fault_of_the_data_is_no_red_alert():
    absent = incident("Italy", kind="data", key="leads/data/absent/Italy", severity="ticket")
    verdict = run_verdict(samples.run(incidents=[incident(silenced=samples.WAIVER), absent]))
    assert verdict[:3] == ("warn", "No data", "Italy: leads have stopped arriving.")
    assert "new spelling" in advice(absent)


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({}, "selected leads that convert is 60% lower for Serbia than for the other groups."),
        ({"ratio": 1.02, "baseline": 0.56}, "the same for Serbia as for the other groups."),
        ({"ratio": 1.02, "baseline": 0.56}, "about 29 Dec 2025. Before, it was 44% lower."),
        (BREACH | {"ratio": 9, "compared_with": "Italy"}, "as high for Serbia as for Italy."),
        ({"summary": "Wins are late.", "qualifier": "slower"}, "Wins are late."),
        ({"qualifier": "early"}, "do not come, the share of selected leads that convert will be"),
        ({"ratio": None}, "has been 0.40 times"),
    ],
)
def test_a_plain_summary_gives_the_ratio_as_a_difference_or_else_the_whole_summary(fields, text):
    assert text in plain_summary(incident(**fields), favourable=True)


def test_a_ticket_for_many_groups_names_them_and_claims_only_what_holds_for_all():
    joined = [incident(name, **BREACH) for name in ("Slovenia", "Montenegro")]
    ticket = incident(ratio=0.02, joined=joined, **BREACH)
    title = "Serbia and 2 other groups: leads are selected less often than others"
    assert incident_title(ticket) == title
    assert "for Slovenia and Montenegro too" in plain_summary(ticket, favourable=True)
    assert advice(ticket).startswith("Look for one cause")
    run = samples.run(
        incidents=[incident("Italy"), incident("Croatia"), incident("Germany"), ticket]
    )
    assert "breach for Serbia and 2 other groups, and 2 more" in run_verdict(run).detail
    first = rank(samples.run(ratio=1), [ticket]).shown[:3]
    assert {group.group for group in first} == set(ticket.groups)


def test_a_breach_whose_interval_has_come_to_span_parity_is_no_longer_called_sure():
    assert certainty(incident(**BREACH)) == "Unlikely to be chance"
    assert "unsure" in certainty(incident(ratio=0.8, ratio_low=0.6, ratio_high=1.3, **BREACH))


def test_while_a_new_model_is_being_judged_the_first_advice_is_to_wait():
    assert advice(incident(**samples.explained())).startswith("If the new model is the fix, wait")


def test_tpr_gets_a_table_and_a_rank_when_it_alone_shows_a_gap():
    run = samples.run(ratio=1)
    assert "tpr" not in featured(run)
    assert "tpr" in featured(run, [incident(metric="tpr")])
    *others, last = run.groups
    breach = samples.run().groups[1].metrics["ppv"]
    missed = last.model_copy(update={"metrics": last.metrics | {"tpr": breach}})
    run = run.model_copy(update={"groups": [*others, missed]})
    assert rank(run).shown[0] == missed
    assert f"TPR is outside the band for {last.group}" in run_verdict(run).detail


def test_an_audit_of_a_harmful_flag_says_when_the_reference_is_the_one_harmed():
    assert "against Germany." in audit_verdict(samples.audited(favourable=False)).detail
    assert "against Germany." not in audit_verdict(samples.audited()).detail


def test_an_audit_leads_with_its_surest_breach():
    verdict = audit_verdict(samples.audited())
    assert verdict.label == "Breach"
    assert verdict.sentence.startswith("Serbia: ")


def test_an_audit_names_the_model_when_only_the_second_breaches():
    verdict = audit_verdict(samples.audited(score=["fair", "score"]))
    assert verdict.sentence.endswith("for Germany, by score.")


def test_a_small_fair_audit_is_not_a_pass():
    assert audit_verdict(samples.audited(COUNTRIES[:2], n=60, ratio=1)).tone == "unsure"


def test_of_many_groups_the_worst_lead_and_the_reference_stays_in_view():
    names = samples.many(178)
    run = samples.run(names, incidents=[incident(names[170])])
    shown, folded = rank(run, run.incidents)
    assert [group.group for group in (*shown[:2], shown[-1])] == [names[170], names[1], names[0]]
    assert sorted(group.group for group in shown + folded) == sorted(names)


def test_an_incident_of_another_attribute_does_not_reorder_the_groups():
    run = samples.run(ratio=1)
    assert rank(run, [incident("Slovenia", view="region")]) == rank(run)


def test_changes_are_those_since_the_run_before():
    run = samples.run()
    history = samples.history(run)
    cut = Event(at=AS_OF - WEEK / 2, kind="cut", summary="The cut became 0.3")
    found = changes(run, history.model_copy(update={"events": [*history.events, cut]}))
    assert found.since == AS_OF - WEEK
    assert found.lines[0] == "Opened: PPV drift for Serbia."
    assert found.lines[-2:] == ["The cut became 0.3.", "1,000 new leads taken in."]


def test_a_digest_tells_all_that_happened_since_the_last_one():
    run = samples.run(ratio=1)
    over = incident(opened_at=AS_OF - 2 * WEEK, resolved_at=AS_OF - WEEK, state="resolved")
    history = History(points=samples.history(run).points, incidents=[over])
    assert changes(run, history, since=AS_OF - 4 * WEEK).lines == [
        "Opened: PPV drift for Serbia.",
        "Resolved: PPV drift for Serbia.",
        "4,000 new leads taken in.",
    ]


def test_an_older_incident_is_told_as_still_open():
    run = samples.run(incidents=[incident(opened_at=AS_OF - 3 * WEEK)])
    assert changes(run, samples.history(run)).lines[0] == "Still open: PPV drift for Serbia."
