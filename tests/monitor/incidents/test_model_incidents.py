import pandas as pd
import pytest

from calfair.memory.cursor import Cursor
from calfair.metrics.count_table import CountTable
from calfair.metrics.tally import tally
from calfair.monitor.incidents.models import judge_models
from calfair.monitor.incidents.views import View
from calfair.monitor.period.measure import Measurement
from calfair.store.state import State
from tests.monitor.incidents.world import FIRST_DAY, moment, monitor

SIZES = {"Germany": 500, "Serbia": 200, "Italy": 200, "Malta": 12, "Tuvalu": 2}
MONITOR = monitor(
    model={"path": "model"},
    columns={"id": "id", "time": "at", "group": "country", "outcome": "won"},
)


def ship(*versions):
    """Each run's incidents, a week after each version. A version is each group's influence."""
    tables, current, seen = [], [], []
    for week, influences in enumerate(versions):
        rows = pd.DataFrame({"group": pd.Series(list(SIZES)).repeat(list(SIZES.values()))})
        served = 0.2 * rows["group"].map(influences).fillna(1)
        rows = rows.assign(day=FIRST_DAY + 7 * week, model=f"v{week}", selected=0, weight=1.0)
        rows = rows.assign(probability=served, dp=served - 0.2).reset_index(drop=True)
        tables.append(tally(rows, by=("day", "group", "model")))
        view = View(None, pd.concat(tables, ignore_index=True))
        for _ in range(2):
            found = judge_models(
                MONITOR,
                moment(week + 1),
                view,
                reference="Germany",
                live=f"v{week}",
                current=current,
            )
            current = [each for each in found if each.state == "open"]
            seen.append(found)
    return seen


def test_a_version_gets_one_ticket_headed_by_the_gap_that_touches_most_leads():
    first, again = ship({"Serbia": 0.5, "Italy": 0.7, "Malta": 0.3, "Tuvalu": 0.1})

    assert first == again
    (incident,) = first
    assert (incident.key, incident.severity) == ("leads/model/influence/v0", "ticket")
    assert incident.summary == (
        "In model v0, country alone multiplies the probability of leads from Serbia by 0.50, "
        "relative to Germany. Also outside the band: Italy and Malta."
    )


@pytest.mark.parametrize(("new", "severity"), [(0.65, "ticket"), (0.5, "page"), (2, "page")])
def test_a_new_version_pages_only_if_it_is_worse_by_more_than_the_band(new, severity):
    old, incident = ship({"Serbia": 0.7}, {"Serbia": new})[2]

    assert (old.model, old.state) == ("v0", "resolved")
    assert (incident.model, incident.severity, incident.since) == ("v1", severity, moment(1))


def test_a_fair_version_ends_the_incident():
    *_, (ended,), after = ship({"Serbia": 0.5}, {"Serbia": 0.9})

    assert (ended.state, after) == ("resolved", [])


def test_after_a_release_the_table_has_the_live_model_s_influence():
    rows = pd.DataFrame(
        {"group": ["Germany", "Serbia"] * 100, "model": ["old"] * 100 + ["new"] * 100}
    )
    dp = -0.1 * ((rows["group"] == "Serbia") & (rows["model"] == "old"))
    rows = rows.assign(day=FIRST_DAY + rows.index // 100, selected=0, weight=1.0)
    cells = tally(rows.assign(probability=0.2 + dp, dp=dp), by=("day", "group", "model"))
    measured = Measurement(
        MONITOR, CountTable.of(cells, view="country"), State(), moment(1), Cursor()
    )

    assert [group.metrics["influence"].ratio for group in measured.assessments()[0].groups] == [
        1,
        1,
    ]
