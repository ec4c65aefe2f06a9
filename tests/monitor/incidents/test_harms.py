"""Harms beyond a gap in PPV, moves that are harmless, and the order in which they are told."""

import numpy as np
import pytest

from calfair.drift.campaigns import surge
from calfair.drift.watched import accounts_for
from calfair.results.incidents import Waiver
from calfair.results.serving import Serving
from tests.monitor.incidents.world import FIRST_DAY, Watcher, counts, moment, with_influence

MISSED = 0.036


def told(incidents):
    return [(each.key.removeprefix("leads/"), each.severity) for each in incidents]


def watcher(weeks, *changes, missed=MISSED, **world):
    return Watcher(counts(weeks, changes=changes, missed=missed, **world))


def accept(watching):
    waiver = Waiver(by="", reason="", at=moment(0))
    watching.open = [each.model_copy(update={"accepted": waiver}) for each in watching.open]


def test_a_halved_tpr_at_equal_ppv_opens_an_incident():
    (incident,) = watcher(34, ("missed", "Serbia", 30, 99, 3.8)).through(31, 34)

    assert incident.key == "leads/drift/tpr/Serbia"
    assert incident.ratio_low < 0.5 < incident.ratio_high


@pytest.mark.parametrize("missed", [MISSED, 0], ids=["equal leads", "unknown base rates"])
def test_a_gap_in_selection_is_one_ticket(missed):
    found = watcher(12, ("selection", "Serbia", 0, 99, 0.3), missed=missed).through(8, 12)

    assert told(found) == [("breach/selection_rate/Serbia", "ticket")]


@pytest.mark.parametrize(
    ("gaps", "tpr", "expected"),
    [
        ([(0.25, 0.35)], (0.25, 0.35), True),
        ([(0.5, 0.6), (0.5, 0.6)], (0.2, 0.3), True),
        ([(0.7, 0.78)], (0.25, 0.35), False),
        ([(1.3, 1.5)], (0.4, 0.5), False),
        ([(0.4, 0.5)], (1.4, 1.6), False),
        ([(0, 0.1)], (0, 0), True),
        ([(3, None)], (9, None), True),
    ],
)
def test_a_gap_accounts_for_one_in_tpr_on_its_side_and_of_its_size(gaps, tpr, expected):
    assert accounts_for(gaps, tpr, 0.8) == expected


def test_a_high_ppv_hides_no_low_tpr():
    found = watcher(20, ("ppv", "Serbia", 0, 99, 1.45), ("missed", "Serbia", 0, 99, 7)).run(20)

    assert sorted((each.metric, each.ratio < 1) for each in found.incidents) == [
        ("ppv", False),
        ("tpr", True),
    ]


def test_a_fall_in_tpr_that_one_in_ppv_accounts_for_opens_nothing_more():
    found = watcher(60, ("ppv", "Serbia", 30, 99, 0.3)).through(33, 60, step=3)

    assert told(found) == [("drift/ppv/Serbia", "page")]


def test_a_steeper_fall_in_tpr_has_the_start_date_of_the_drift_beside_it():
    watching = watcher(38, ("ppv", "Serbia", 30, 99, 0.4), ("missed", "Serbia", 30, 99, 15))
    ppv, _ = watching.run(34).incidents
    watching.open = [ppv.model_copy(update={"since": moment(29)})]

    assert [each.since for each in watching.run(38).incidents] == [moment(29)] * 2


def test_a_group_that_got_no_bunch_of_selected_wins_has_no_tpr_gap():
    table = counts(9, changes=[("missed", "Serbia", 0, 99, 3.8)], missed=MISSED, selected=100)
    bunched = table.assign(bunch_tp=table["tp"] * np.where(table["group"] == "Serbia", 1, 12))
    bunched["bunch_fn"] = table["fn"]

    assert told(Watcher(table).run(9).incidents) == [("breach/tpr/Serbia", "ticket")]
    assert Watcher(bunched).run(9).incidents == []


def test_a_tpr_gap_in_the_leads_of_a_resolved_drift_opens_nothing():
    broken = [(what, "Serbia", 30, 34, by) for what, by in (("selection", 0.2), ("missed", 2.4))]
    found = Watcher(counts(48, changes=broken, missed=MISSED), lag=70).through(32, 48, step=2)

    assert [(each.metric, each.state) for each in found] == [("selection_rate", "resolved")]


@pytest.mark.parametrize(("release", "severity"), [(44, "ticket"), (30, "page")])
def test_a_tpr_drift_pages_only_on_leads_since_the_last_release(release, severity):
    table = counts(62, changes=[("missed", "Serbia", 30, 44, 6)], missed=MISSED)
    table["model"] = np.where(table["day"] < FIRST_DAY + 7 * release, "a", "b")
    found = Watcher(table, lag=119).through(49, 62, step=13)

    assert told(found) == [("drift/tpr/Serbia", severity)]


def seldom_selected(**ends):
    sizes = {"Germany": 10, "A": 5, "B": 4, "C": 3, "D": 0.3}
    gaps = [("selection", name, 0, end, 0.3) for name, end in ends.items()]
    return watcher(60, *gaps, sizes=sizes, missed=0, selected=150)


def test_gaps_in_selection_for_many_groups_are_one_ticket():
    (ticket,) = seldom_selected(A=99, B=20, C=99, D=99).through(8, 56, step=12)

    assert (ticket.key, ticket.opened_at) == ("leads/breach/selection_rate/A", moment(8))
    assert ticket.groups == ["A", "C", "D"]
    assert ticket.summary.count("also covers such gaps for C and D.") == 1


def test_an_acceptance_covers_no_group_that_is_proven_later():
    watching, waiver = (
        seldom_selected(A=99, B=99, C=99, D=99),
        Waiver(by="", reason="", at=moment(8)),
    )
    watching.open = [
        each.model_copy(update={"accepted": waiver}) for each in watching.run(8).incidents
    ]

    found = watching.run(56).incidents

    assert [(each.groups, each.accepted) for each in found] == [
        (["D"], None),
        (["A", "B", "C"], waiver),
    ]


def test_a_shared_ticket_passes_on_when_its_first_group_recovers():
    first, second = seldom_selected(A=10, B=99, C=99).through(8, 20, step=12)

    assert (first.groups, first.resolved_at) == (["A"], moment(20))
    assert (second.groups, second.opened_at, second.state) == (["B", "C"], moment(20), "open")


def test_a_gap_in_selection_that_base_rates_explain_is_none():
    poorer = [(what, "Serbia", 0, 99, 0.3) for what in ("selection", "missed")]

    assert watcher(30, *poorer).through(10, 30, step=5) == []


def test_a_slow_slide_shows_against_the_first_year():
    slide = [
        (what, "Serbia", week, 999, 0.6 ** (1 / 104))
        for week in range(52, 156)
        for what in ("selection", "missed")
    ]
    (incident,) = watcher(156, *slide, selected=500).through(52, 156, step=26)

    assert incident.key == "leads/drift/selection_rate/Serbia"
    assert incident.baseline == pytest.approx(1, abs=0.08)


def test_a_drift_takes_over_a_breach_that_lies_within_its_leads():
    watching = watcher(40, ("ppv", "Serbia", 30, 99, 0.3), missed=0)
    (drift,) = watching.run(36).incidents
    later = {"key": "leads/breach/ppv/Serbia", "kind": "breach", "since": moment(32)}
    watching.open.append(drift.model_copy(update=later))

    found = watching.run(37).incidents
    assert [(e.kind, e.state) for e in found] == [("drift", "open"), ("breach", "resolved")]


def test_a_move_of_the_reference_is_no_slide_of_the_groups_far_below_it():
    standing = [("selection", "Germany", 0, 999, 3), ("selection", "Germany", 60, 999, 3)]
    found = watcher(61, *standing, missed=0).through(60, 61)

    assert [each.group for each in found if each.kind == "drift"] == ["Germany"]


def test_a_fall_for_everyone_is_one_ticket_that_ends_with_it():
    (incident,) = watcher(42, ("ppv", None, 30, 36, 1 / 3), missed=0).through(30, 42)

    assert told([incident]) == [("performance/ppv", "ticket")]
    assert (incident.since, incident.opened_at) == (moment(30), moment(31))
    assert moment(36) < incident.resolved_at <= moment(39)


@pytest.mark.parametrize("cycle", [None, "short"])
def test_a_slow_slide_for_everyone_is_one_ticket(cycle):
    slide = [("ppv", None, week, 120, 3 ** (-1 / 45)) for week in range(60, 105)]
    watcher = Watcher(counts(120, changes=slide, cycle=cycle), lag=28 * bool(cycle))
    (incident,) = watcher.run(115).incidents
    assert told([incident]) == [("performance/ppv", "ticket")]
    assert incident.ratio_high < 0.8


def test_a_deep_season_for_everyone_opens_nothing():
    depth = 0.7 + 0.3 * np.cos(2 * np.pi * np.arange(130) / 52)
    seasons = [("ppv", None, week, week + 1, factor) for week, factor in enumerate(depth)]
    watcher = Watcher(counts(130, changes=seasons))
    assert not any(watcher.run(week).incidents for week in range(56, 130, 3))


def test_an_accepted_fall_for_everyone_is_told_again_when_it_gets_worse():
    watching = watcher(44, ("ppv", None, 30, 99, 0.4), ("ppv", None, 40, 99, 0.25), missed=0)
    watching.run(33)
    accept(watching)
    (steady,), (worse,) = (watching.run(week).incidents for week in (40, 44))

    assert steady.accepted
    assert (worse.accepted, worse.severity, worse.since) == (None, "ticket", moment(30))
    assert worse.ratio == pytest.approx(0.1, abs=0.03)


def test_small_groups_that_fall_together_are_named_and_no_other():
    small = ["Serbia", "Italy", "C", "D"]
    sizes = {"Germany": 39, "Austria": 14} | dict.fromkeys(small, 12)
    drops = [("ppv", name, 30, 99, 0.4) for name in small]
    found = watcher(35, *drops, sizes=sizes, missed=0).through(31, 35)

    assert {each.group for each in found} == set(small)


def test_a_move_that_a_campaign_could_cause_is_a_ticket_until_it_lasts():
    watching = watcher(50, ("selection", "Serbia", 30, 99, 0.6), selected=2500, missed=0)
    (ticket,) = watching.through(31, 34)
    (page,) = watching.through(38, 50, step=4)

    assert (ticket.severity, page.severity, page.since) == ("ticket", "page", ticket.since)
    assert ticket.paged_at is None
    assert moment(34) < page.paged_at < moment(50)


def test_a_flood_of_poor_leads_does_not_page():
    flood = [(what, "Serbia", 30, 38, by) for what, by in (("leads", 2), ("ppv", 0.55))]
    found = watcher(42, *flood, selected=1000, missed=0).through(31, 42)

    assert told(found) == [("drift/ppv/Serbia", "ticket")]


def test_a_flood_shows_in_all_leads_where_few_are_selected():
    steady, pool, weeks = np.full((104, 2), 5.0), np.ones(2, bool), np.array([1, 2])
    selected = steady.copy()
    selected[:2, 0] *= 2

    assert not surge(selected, steady, pool, weeks, -1).any()
    found = surge(selected, 60 * selected, pool, weeks, -1)
    assert found[:, 0] == pytest.approx(np.log(2), abs=0.01)


def test_the_largest_group_comes_first_with_all_its_incidents():
    sizes = {"Germany": 10, "Albania": 1, "Italy": 3, "Serbia": 5}
    gaps = [("ppv", name, 0, 99, 0.5) for name in ("Albania", "Italy", "Serbia")]
    found = watcher(20, *gaps, ("selection", "Serbia", 0, 99, 0.3), sizes=sizes, missed=0).run(20)

    assert [each.group for each in found.incidents] == ["Serbia", "Serbia", "Italy", "Albania"]


def test_the_headline_touches_most_leads_and_pages_come_next():
    sizes = {"Germany": 10, "Albania": 2, "Italy": 3, "Serbia": 5}
    gaps = [("ppv", name, 0, 99, 0.5) for name in ("Italy", "Serbia")]
    found = watcher(20, *gaps, ("ppv", "Albania", 16, 99, 0.1), sizes=sizes, missed=0).run(20)

    assert told(found.incidents) == [
        ("breach/ppv/Serbia", "ticket"),
        ("drift/ppv/Albania", "page"),
        ("breach/ppv/Italy", "ticket"),
    ]


@pytest.mark.parametrize(("factor", "severity"), [(0.5, "page"), (0.7, "ticket")])
def test_a_drift_in_influence_within_a_version_states_the_new_level(factor, severity):
    (incident,) = with_influence(factor, selected=50).through(29, 33)

    assert told([incident]) == [("drift/influence/Serbia", severity)]
    assert (incident.since, incident.ratio) == (moment(30), pytest.approx(factor, abs=0.03))


def test_an_accepted_drift_in_influence_pages_again_when_it_gets_worse():
    watching = with_influence(0.5)
    table = watching.tables["country"]
    table.loc[
        table.eval(f"group == 'Serbia' and day >= {FIRST_DAY + 7 * 38}"), "influence:with"
    ] /= 2
    watching.run(32)
    accept(watching)
    (steady,), (worse,), (later,) = (watching.run(week).incidents for week in (38, 40, 44))

    assert steady.accepted
    assert (worse.accepted, worse.severity, worse.since) == (None, "page", moment(30))
    assert (later.escalations, later.ratio) == (1, pytest.approx(0.25, abs=0.02))


def test_a_drift_in_influence_ends_when_it_is_over_and_leaves_no_ticket_on_the_model():
    (incident,) = with_influence(0.1, until=40).through(32, 44, step=2)

    assert incident.resolved_at == moment(42)


def test_a_drift_in_influence_ends_with_its_version():
    watching = with_influence(0.5, until=33, release=33)
    watching.run(32)
    watching.serving = Serving(model="b")

    assert [each.state for each in watching.run(34).incidents] == ["resolved"]


def test_an_incident_is_closed_once_its_group_is_merged_into_another():
    watching = watcher(12, ("ppv", "Serbia", 0, 99, 0.4), missed=0)
    watching.run(11)
    watching.tables["country"] = watching.tables["country"].replace({"Serbia": "South"})

    assert {each.group: each.state for each in watching.run(12).incidents} == {
        "Serbia": "resolved",
        "South": "open",
    }
