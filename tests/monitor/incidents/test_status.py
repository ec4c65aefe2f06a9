"""`ok` beside proven gaps in the table."""

import pandas as pd
import pytest

from calfair.memory.drift import DriftMemory
from calfair.metrics.assess import assess
from calfair.monitor.incidents.judge import Judgement
from calfair.monitor.period.status import status_of
from calfair.results.incidents import Incident, Waiver
from tests.monitor.incidents.world import moment


def status(serbia, *accepted):
    cells = pd.DataFrame([(6000, 4000, 3000, 87_000), serbia], columns=["tp", "fp", "fn", "tn"])
    cells = cells.assign(n=cells.sum(axis=1), selected=cells.tp + cells.fp)
    table = assess(cells.assign(group=["Germany", "Serbia"], decided=cells.n), reference="Germany")
    known = {"key": "k", "kind": "breach", "group": "Serbia", "opened_at": moment(0), "summary": ""}
    waiver = Waiver(by="a", reason="b", at=moment(0))
    incidents = [Incident(**known, metric=metric, accepted=waiver) for metric in accepted]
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
