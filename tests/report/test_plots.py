from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calfair.report.plots import Plot, linear_axis, merged_bins, ratio_axis, time_axis
from calfair.report.trends import Trends
from calfair.results.assessment import Bin
from tests.report import samples

shares = st.floats(0, 1)


@given(st.lists(st.floats(-1e9, 1e9).map(lambda value: round(value, 6))), st.booleans())
def test_a_linear_axis_holds_its_values_with_a_few_distinct_ticks(values, zero):
    axis = linear_axis(values, zero=zero)
    slack = (axis.high - axis.low) * 1e-6
    assert all(axis.low - slack <= value <= axis.high + slack for value in values)
    assert 2 <= len({tick.label for tick in axis.ticks}) == len(axis.ticks) <= 8


def test_half_and_double_are_equally_far_from_parity():
    axis = ratio_axis()
    assert axis.share(1) - axis.share(0.5) == pytest.approx(axis.share(2) - axis.share(1))
    assert (axis.share(0), axis.share(float("inf"))) == (0, 1)


@given(st.integers(0, 20 * 365))
def test_a_time_axis_has_a_few_ticks_inside_it(days):
    start = datetime(2020, 3, 17, tzinfo=UTC)
    axis = time_axis(start, start + timedelta(days))
    assert 1 <= len(axis.ticks) <= 6
    assert all(axis.low <= tick.value <= axis.high for tick in axis.ticks)


def test_a_line_breaks_where_a_value_is_undefined():
    plot = Plot(linear_axis([4]), linear_axis([4]))
    assert [len(stroke) for stroke in plot.strokes([0, 1, 2, 3], [1, 2, None, 0])] == [2, 1]


@given(st.lists(st.builds(Bin, n=st.integers(1, 80), probability=shares, rate=shares), min_size=1))
def test_joining_thin_bins_keeps_every_lead_and_win(bins):
    merged = merged_bins(bins, 30)
    assert sum(b.n for b in merged) == sum(b.n for b in bins)
    assert sum(b.n * b.rate for b in merged) == pytest.approx(sum(b.n * b.rate for b in bins))
    assert len(merged) == 1 or min(b.n for b in merged) >= 30


def test_a_long_trend_is_thinned_but_keeps_its_first_and_newest_runs():
    run = samples.run()
    history = samples.history(run, 1000)
    trend = Trends(run, history).of("Serbia", "ppv")
    assert len(trend.times) <= 70
    assert trend.ratios[0] == history.points[0].ratios["ppv"]["Serbia"][0]
    assert trend.ratios[-1] == run.groups[1].metrics["ppv"].ratio
