"""`ok` beside proven gaps in the table."""

import pandas as pd
import pytest

from calfair.memory.drift import DriftMemory
from calfair.metrics.assess import assess
from calfair.metrics.notes import beside_incidents
from calfair.monitor.incidents.judge import Judgement
from calfair.monitor.period.status import status_of
from calfair.results.incidents import Incident, Waiver
from tests.monitor.incidents.world import moment


def table_with(serbia):
    cells = pd.DataFrame([(6000, 4000, 3000, 87_000), serbia], columns=["tp", "fp", "fn", "tn"])
    cells = cells.assign(n=cells.sum(axis=1), selected=cells.tp + cells.fp)
    return assess(cells.assign(group=["Germany", "Serbia"], decided=cells.n), reference="Germany")


def status(serbia, *accepted, **figures):
    table = table_with(serbia)
    known = {"key": "k", "kind": "breach", "group": "Serbia", "opened_at": moment(0), "summary": ""}
    waiver = Waiver(by="a", reason="b", at=moment(0))
    incidents = [
        Incident(**known, metric=metric, accepted=waiver, **figures) for metric in accepted
    ]
    judgement = Judgement(incidents, [], [], warming_up=False, memory=DriftMemory())
    return status_of([table], judgement, has_outcomes=True, has_fault=False)


SELDOM_SELECTED, POORER = (1800, 1200, 7200, 89_800), (1800, 1200, 900, 96_100)


@pytest.mark.parametrize(
    ("serbia", "accepted", "expected"),
    [
        (SELDOM_SELECTED, [], "inconclusive"),
        (SELDOM_SELECTED, ["ppv"], "inconclusive"),
        (SELDOM_SELECTED, ["selection_rate"], "ok"),
        ((6000, 4000, 12_000, 78_000), [], "inconclusive"),
        (POORER, [], "ok"),
    ],
)
def test_ok_needs_each_proven_gap_accepted_or_explained(serbia, accepted, expected):
    assert status(serbia, *accepted) == expected


def test_an_accepted_high_ppv_does_not_answer_a_low_tpr():
    serbia = (8500, 1500, 20_000, 70_000)

    assert status(serbia, "ppv", ratio_low=1.38, ratio_high=1.45) == "inconclusive"


def test_base_rates_do_not_explain_a_gap_that_only_pending_leads_show():
    cells = pd.DataFrame([(600, 400, 300, 8700)] * 2, columns=["tp", "fp", "fn", "tn"])
    cells = cells.assign(group=["Germany", "Serbia"], n=20_000, decided=20_000)
    table = assess(cells.assign(selected=[2000, 1100]), reference="Germany")

    assert table.group("Serbia").metrics["selection_rate"].verdict == "breach"
    assert not any("Base rates" in note for note in table.notes)


@pytest.mark.parametrize(
    ("fields", "is_claimed"),
    [({}, False), ({"state": "resolved"}, True), ({"metric": "ppv"}, True), ({"view": "x"}, True)],
)
def test_base_rates_are_not_said_to_explain_a_gap_that_has_an_incident(fields, is_claimed):
    known = {"key": "k", "kind": "drift", "group": "Serbia", "opened_at": moment(0), "summary": ""}
    incident = Incident(**known | {"metric": "selection_rate"} | fields)
    table = beside_incidents(table_with(POORER), [incident], None)

    assert any("Base rates explain" in note for note in table.notes) == is_claimed
