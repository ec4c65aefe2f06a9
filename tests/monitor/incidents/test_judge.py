import shlex

import numpy as np
import pytest

from calfair.demo.leads import COUNTRIES
from calfair.results.incidents import Waiver
from tests.monitor.incidents.world import Watcher, counts, moment

DRIFT, BREACH = "leads/drift/ppv/Serbia", "leads/breach/ppv/Serbia"
DROP = ("ppv", "Serbia", 30, 999, 0.4)
STEADY = ("ppv", "Serbia", 0, 999, 0.6)


def keys(incidents):
    return [incident.key for incident in incidents]


def watch(weeks, *changes, reference="Germany", **world):
    """From just before the first change."""
    first = min((change[2] for change in changes), default=0)
    watcher = Watcher(counts(weeks, changes=changes, **world), reference=reference)
    return watcher.through(max(first - 1, 7), weeks)


def test_a_fair_year_has_no_incident():
    assert watch(60) == []


def test_a_drop_pages_once_and_says_who_how_much_and_since_when():
    (incident,) = watch(45, DROP)

    assert (incident.key, incident.severity, incident.state) == (DRIFT, "page", "open")
    assert moment(30) < incident.opened_at <= moment(33)
    assert incident.since == moment(30)
    assert incident.ratio_low < 0.4 < incident.ratio_high < 0.55
    assert incident.baseline == pytest.approx(1, abs=0.1)
    assert incident.summary.startswith(
        "PPV for Serbia has fallen behind Germany in leads since about 5 Aug 2024: 2"
    )
    assert shlex.split(incident.next_step)[:2] == ["calfair", "report"]


def test_a_gap_from_the_start_is_a_ticket_after_warm_up():
    watcher = Watcher(counts(40, changes=[STEADY]))

    assert watcher.through(0, 7) == []
    assert watcher.last.warming_up
    (incident,) = watcher.through(8, 40)
    assert (incident.key, incident.severity, incident.opened_at) == (BREACH, "ticket", moment(8))
    assert not watcher.last.warming_up


def test_a_breach_that_gets_worse_pages():
    assert keys(watch(45, STEADY, DROP)) == [BREACH, DRIFT]


def test_a_gap_that_closes_resolves_and_is_no_drift():
    (incident,) = watch(80, ("ppv", "Serbia", 0, 30, 0.5))

    assert incident.key == BREACH
    assert moment(30) < incident.resolved_at < moment(40)
    assert "no longer well below" in incident.summary


def test_a_drift_outlives_its_baseline():
    watcher = Watcher(counts(170, changes=[DROP]))
    watcher.through(30, 34)
    (incident,) = watcher.through(40, 170, step=10)

    assert (incident.key, incident.state, incident.escalations) == (DRIFT, "open", 0)


def test_a_fixed_drift_stays_resolved_and_a_relapse_opens_anew():
    first, second = watch(80, ("ppv", "Serbia", 30, 45, 0.4), ("ppv", "Serbia", 70, 80, 0.4))

    assert moment(45) < first.resolved_at <= moment(52)
    assert (second.key, second.state, second.since) == (DRIFT, "open", moment(70))


def test_a_gap_that_was_over_before_the_first_look_wakes_nobody():
    watcher = Watcher(counts(60, changes=[("ppv", "Serbia", 20, 45, 0.2)]))

    assert watcher.through(58, 60) == []


def waive(watcher, **waivers):
    given = {
        name: Waiver(by="a", reason="b", at=moment(0), until=end) for name, end in waivers.items()
    }
    watcher.open = [incident.model_copy(update=given) for incident in watcher.open]


def test_a_deepening_drift_escalates_and_ends_its_acceptance_but_not_its_silence():
    watcher = Watcher(counts(60, changes=[DROP, ("ppv", "Serbia", 45, 999, 0.3)]))
    watcher.through(30, 45)
    waive(watcher, accepted=None, silenced=moment(99))
    (incident,) = watcher.through(46, 60)

    assert (incident.escalations, incident.accepted, incident.since) == (1, None, moment(30))
    assert incident.silenced
    assert "fallen further behind" in incident.summary
    assert incident.ratio < 0.2


def test_waivers_run_out():
    watcher = Watcher(counts(20, changes=[STEADY]))
    watcher.run(10)
    waive(watcher, accepted=moment(13), silenced=moment(12))
    held = [watcher.run(week).incidents[0] for week in (11, 12, 13)]

    assert [(bool(each.accepted), bool(each.silenced)) for each in held] == [(1, 1), (1, 0), (0, 0)]


@pytest.mark.parametrize("reference", ["Germany", "highest", "rest", None])
@pytest.mark.parametrize(
    "sizes", [{"Germany": 2, "Italy": 1}, dict.fromkeys("ABCD", 1) | {"Germany": 3}]
)
def test_a_move_of_the_largest_group_is_one_incident_on_it(reference, sizes):
    found = watch(50, ("ppv", "Germany", 30, 999, 0.4), reference=reference, sizes=sizes)

    assert keys(found) == ["leads/drift/ppv/Germany"]
    assert ("is the reference" in found[0].summary) == (reference in ("Germany", None))


def test_other_groups_are_still_watched_while_the_reference_has_drifted():
    found = watch(50, ("ppv", "Germany", 20, 999, 0.4), DROP)

    assert keys(found) == ["leads/drift/ppv/Germany", DRIFT]


def test_two_of_three_groups_dropping_is_not_blamed_on_the_reference():
    sizes = {"Germany": 2, "Serbia": 1, "Italy": 1}
    found = watch(40, DROP, ("ppv", "Italy", 30, 999, 0.4), sizes=sizes)

    assert {incident.group for incident in found} == {"Serbia", "Italy"}


def test_highest_compares_with_a_group_that_is_surely_highest():
    found = watch(20, ("ppv", "Italy", 0, 999, 1.6), reference="highest", selected=1000)

    assert [incident.compared_with for incident in found] == ["Italy"] * 5


def test_an_absent_reference_does_not_blind_the_monitor():
    (incident,) = watch(40, DROP, reference="Atlantis")

    assert (incident.key, incident.compared_with) == (DRIFT, None)


def test_a_group_that_stops_being_selected_pages_before_any_outcome():
    watcher = Watcher(counts(31, changes=[("selection", "Serbia", 30, 999, 0)]), lag=90)
    (incident,) = watcher.through(28, 31)

    assert (incident.key, incident.opened_at) == ("leads/drift/selection_rate/Serbia", moment(31))


def test_a_new_group_that_is_never_selected_is_a_breach():
    new, never = ("leads", "Serbia", 0, 30, 0), ("selection", "Serbia", 0, 999, 0)
    found = Watcher(counts(40, changes=[new, never])).through(34, 40)

    assert keys(found) == ["leads/breach/selection_rate/Serbia"]


def test_an_incident_stays_open_when_its_group_has_long_gone():
    (incident,) = watch(50, STEADY, ("leads", "Serbia", 20, 999, 0))

    assert incident.state == "open"


def test_an_incident_stays_open_when_its_comparator_has_gone():
    alike = [("ppv", name, 0, 999, 0.6) for name in COUNTRIES if name != "Germany"]
    incidents = watch(60, *alike, ("leads", "Germany", 20, 999, 0))

    assert BREACH in keys(incidents)
    assert {each.state for each in incidents} == {"open"}


def test_an_incident_that_crosses_the_band_says_so():
    first, *_ = watch(45, ("ppv", "Serbia", 0, 30, 0.6), ("ppv", "Serbia", 30, 999, 1.5))

    assert (first.key, first.state) == (BREACH, "resolved")
    assert "has crossed to the other side of the band" in first.summary
    assert not first.ratio_low < 1 < first.ratio_high


def test_a_missing_reference_does_not_hide_another_group_s_drop():
    watcher = Watcher(counts(36, changes=[DROP, ("leads", "Germany", 30, 999, 0)]))
    watcher.missing = {"ppv": {"Germany"}, "selection_rate": {"Germany"}}

    assert keys(watcher.through(31, 34)) == [DRIFT]


def test_a_change_of_reference_closes_incidents_and_judges_afresh():
    watcher = Watcher(counts(20, changes=[STEADY]))
    watcher.run(18)
    watcher.reference = {"country": "Italy"}
    old, new = watcher.through(19, 20)

    assert (old.state, new.state, new.compared_with) == ("resolved", "open", "Italy")


@pytest.mark.parametrize("days", [1, 3, 30])
def test_any_schedule_opens_one_incident(days):
    assert keys(Watcher(counts(42, changes=[DROP])).through(29, 40, step=days / 7)) == [DRIFT]


def test_a_second_run_on_the_same_day_changes_nothing():
    watcher = Watcher(counts(36, changes=[DROP]))
    before = watcher.through(30, 35)

    assert watcher.run(35.01).incidents == before
    assert watcher.memory.model_validate_json(watcher.memory.model_dump_json()) == watcher.memory


def test_the_band_decides_what_is_large_enough():
    table = counts(30, selected=5000, changes=[("ppv", "Serbia", 0, 999, 0.85)])

    assert Watcher(table).through(28, 30) == []
    assert keys(Watcher(table, fairness={"band": 0.9}).through(28, 30)) == [BREACH]


def test_other_views_have_their_own_keys_and_take_part_of_the_budget():
    forms = counts(40, sizes={"web": 2, "mail": 1}, changes=[("ppv", "mail", 30, 999, 0.4)])
    alone, both = (
        Watcher(counts(40, selected=25)),
        Watcher({"country": counts(40, selected=25), "form": forms}),
    )
    (incident,) = both.through(30, 40)

    assert (incident.key, incident.view) == ("leads/drift/ppv/form=mail", "form")
    assert "mail (by form)" in incident.summary
    waits = [
        sum(each.weeks_to_detect_half for each in w.run(40).sensitivity) for w in (alone, both)
    ]
    assert waits[0] < waits[1]


def test_the_stated_sensitivity_is_how_long_detection_really_takes():
    def weeks_to_page(seed):
        watcher = Watcher(
            counts(80, selected=50, seed=seed, changes=[("ppv", "Serbia", 52, 999, 0.5)])
        )
        return next((week - 52 for week in range(53, 80) if watcher.run(week).incidents), 99)

    stated = {each.group: each for each in Watcher(counts(52, selected=50)).run(52).sensitivity}

    assert stated["Serbia"].selected_per_week == pytest.approx(6.5, rel=0.2)
    assert stated["Serbia"].weeks_to_detect_half == pytest.approx(
        np.median([*map(weeks_to_page, range(25))]), rel=0.35
    )


def test_a_tiny_group_is_said_to_be_out_of_sight():
    table = counts(52, sizes={"Germany": 1000, "Malta": 0.4})
    malta = Watcher(table).run(52).sensitivity[1]

    assert (malta.group, malta.detectable_ratio, malta.weeks_to_detect_half) == (
        "Malta",
        None,
        None,
    )


@pytest.mark.parametrize("reference", ["Germany", "highest", "rest", None])
@pytest.mark.parametrize("sizes", [{"Germany": 0, "Italy": 1e-9}, {"Germany": 1}])
def test_no_leads_or_one_group_is_nothing_to_page_about(reference, sizes):
    table = counts(20, sizes=sizes, selected=250 * sizes["Germany"])

    assert Watcher(table, reference=reference).through(19, 20) == []


def test_a_fault_that_comes_back_opens_as_soon_as_it_would_with_a_clean_past():
    earlier, fault = ("selection", "Serbia", 20, 23, 0.15), ("selection", "Serbia", 40, 99, 0.5)
    again, once = (Watcher(counts(50, changes=each)) for each in ([earlier, fault], [fault]))
    (fixed,) = again.through(21, 27)

    assert (fixed.severity, fixed.state) == ("page", "resolved")
    assert again.through(41, 44)[1].opened_at == once.through(41, 44)[0].opened_at


def test_the_interval_of_a_steady_gap_does_not_jump_with_the_phase_of_campaigns():
    spells = [("ppv", "Serbia", week, week + 4, 0.7) for week in range(0, 60, 8)]
    watcher = Watcher(counts(52, selected=2500, changes=[STEADY, *spells]))
    found = [watcher.run(week).incidents[0] for week in range(48, 53)][1:]

    widths = [each.ratio_high / each.ratio_low - 1 for each in found]
    assert max(widths) < 1.25 * min(widths)


def test_a_lull_for_everyone_does_not_replace_the_reference():
    low = [("ppv", "Germany", 0, 999, 0.5), ("leads", None, 20, 999, 0)]
    sizes = {"Germany": 2, "Serbia": 1, "Italy": 1}
    found = Watcher(counts(30, changes=low, sizes=sizes)).run(30).incidents

    assert {(each.group, each.compared_with) for each in found} == {
        ("Serbia", "Germany"),
        ("Italy", "Germany"),
    }
