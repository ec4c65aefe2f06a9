"""The health check on generated counts, run after run."""

from dataclasses import replace

import pytest

from benchmarks.health import FAULTS, HARMS, HEALTHY, businesses, harm, has_false_incident, runs
from calfair.monitor.health.records import Subject


@pytest.mark.parametrize("case", HEALTHY)
def test_a_healthy_year_has_no_fault(case):
    assert not any(map(has_false_incident, businesses(HEALTHY[case], 1000, 2, seed=0)))


@pytest.mark.parametrize(
    ("case", "subject"),
    [
        ("all wins stop", Subject("outcomes")),
        ("one country's wins stop", Subject("outcomes", "Serbia")),
        ("one country is absent", Subject("absent", "Serbia")),
        ("volume falls to 1%", Subject("volume")),
    ],
)
def test_a_fault_is_named_alone_and_does_not_end_with_time(case, subject):
    for business in businesses(FAULTS[case], 5000, 2, seed=0):
        seen = [faults for _, faults, _ in runs(business, range(1, 61))]

        assert not any(seen[:26])
        assert all(faults == {subject} for faults in seen[28:])


def test_a_monthly_country_is_held_between_its_uploads():
    world = replace(HEALTHY["steady"], monthly=("Serbia",))
    for business in businesses(world, 5000, 2, seed=0):
        held = [{hold.group for hold in holds} for *_, holds in runs(business, range(10, 36))]

        assert sum("Serbia" in groups for groups in held) > len(held) / 2


def test_a_country_that_is_no_longer_selected_is_no_data_fault():
    world = replace(HEALTHY["steady"], change="selection")

    assert not any(map(has_false_incident, businesses(world, 1000, 4, seed=0)))


@pytest.mark.parametrize("case", HARMS)
def test_a_real_harm_pages_no_later_for_the_check(case):
    for business in businesses(HARMS[case], 1250, 2, seed=0):
        unchecked, checked, mistaken = harm(business)

        assert checked == unchecked < 12
        assert not mistaken
