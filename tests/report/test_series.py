import numpy as np
import pandas as pd
import pytest

from calfair.metrics.count_table import CountTable
from calfair.report.series import incident_series
from calfair.results.incidents import RecoveryBounds
from calfair.schedule import day_of
from tests.notify.scenes import monitor_with
from tests.report import samples
from tests.report.samples import AS_OF, WEEK

SINCE = (AS_OF - 20 * WEEK).replace(hour=0)


def periods(monitor, selected_a_day=100, **changes):
    """Germany's PPV is 0.4 and Italy's 0.1. Serbia's falls from 0.4 to 0.1 at `SINCE`."""
    days = np.arange(day_of(monitor, AS_OF) - 400, day_of(monitor, AS_OF))
    serbia = np.where(days < day_of(monitor, SINCE), 0.4, 0.1)
    cells = pd.concat(
        pd.DataFrame({"day": days, "group": group, "tp": n * ppv, "fp": n * (1 - ppv)})
        for group, n, ppv in [
            ("Germany", 100, 0.4),
            ("Italy", 100, 0.1),
            ("Serbia", selected_a_day, serbia),
        ]
    )
    table = CountTable.of(cells.reset_index(drop=True), view="country", model="m")
    run = samples.run(incidents=[samples.incident(since=SINCE, **changes)])
    (found,) = incident_series(monitor, run, lambda day: table).values()
    return found


APART = RecoveryBounds(side=-1, target=1, mildest=0.5, first_day=0, apart=["Italy"])


@pytest.mark.parametrize(
    ("changes", "rival"),
    [({"compared_with": "Germany"}, 0.4), ({}, 0.25), ({"marks": APART}, 0.4)],
)
def test_the_ratio_is_the_incidents_own_and_changes_on_its_day(tmp_path, changes, rival):
    found = periods(monitor_with(tmp_path), **changes)
    assert SINCE in [each.start for each in found]
    expected = [(0.4 if each.start < SINCE else 0.1) / rival for each in found]
    assert [each.ratio for each in found] == pytest.approx(expected)
    assert all(each.low < each.ratio < each.high for each in found)


def test_a_small_groups_weeks_are_joined_and_none_is_younger_than_the_run_could_judge(tmp_path):
    found = periods(monitor_with(tmp_path), selected_a_day=1, compared_with="Germany")
    assert max(each.end - each.start for each in found) == 6 * WEEK
    assert SINCE in [each.start for each in found]
    assert found[-1].end <= samples.run().span.mature_through


def test_counts_are_not_read_without_an_incident_to_chart(tmp_path):
    assert incident_series(monitor_with(tmp_path), samples.run(ratio=1), pytest.fail) == {}
