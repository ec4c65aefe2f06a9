import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp

from calfair.metrics.assess import assess, influence, unobserved_below_cut
from calfair.metrics.quality import quality
from calfair.metrics.tally import tally
from tests.metrics.leads import by_name, explained, from_cells


def assessed(rows, **options):
    return assess(tally(rows), **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reference", [None, "rest", "absent"])
def test_results_built_in_bulk_are_those_that_validation_gives(reference):
    rows = from_cells(a=(60, 40, 20, 380), b=(0, 0, 15, 185), c=(3, 0, 0, 0))
    table = assessed(rows.assign(raw=np.linspace(0, 1, len(rows))), reference=reference)
    text = table.model_dump_json()
    validated = type(table).model_validate_json(text, strict=True)
    assert validated == table == pickle.loads(pickle.dumps(table)) == table.model_copy(deep=True)
    assert (validated.model_dump_json(), repr(validated)) == (text, repr(table))


def test_the_cells_of_a_group_add_up_beside_a_category_that_has_none():
    counts = pd.DataFrame({"group": pd.Categorical(["b", "b"], ["a", "b"]), "n": [3, 4]})
    assert [(group.group, group.n) for group in assess(counts).groups] == [("b", 7)]


def test_a_country_that_is_never_selected_fails_selection_rate_and_has_no_ppv():
    metrics = by_name(assessed(from_cells(a=(60, 40, 20, 380), b=(0, 0, 15, 185))))["b"].metrics
    rate, ppv = metrics["selection_rate"], metrics["ppv"]
    assert (rate.ratio, rate.within_band, rate.verdict) == (0, False, "breach")
    assert (ppv.value, ppv.ratio, ppv.within_band, ppv.verdict) == (None, None, None, "undefined")
    assert "No selected lead" in ppv.reason


def test_a_reference_that_is_never_selected_does_not_hide_the_gap():
    table = assessed(from_cells(a=(0, 0, 50, 450), b=(30, 20, 15, 135)))
    rate = by_name(table)["b"].metrics["selection_rate"]
    assert (rate.ratio, rate.verdict, rate.disadvantaged) == (None, "breach", False)


def test_an_absent_reference_leaves_rates_but_no_ratios():
    table = assessed(from_cells(a=(6, 4, 2, 38)), reference="z")
    ppv = table.groups[0].metrics["ppv"]
    assert (ppv.value, ppv.verdict, table.total_loss) == (0.6, "undefined", None)
    assert "z, has no leads" in ppv.reason


@pytest.mark.parametrize("favourable", [True, False])
def test_who_is_worse_off_follows_what_selection_means(favourable):
    table = assessed(from_cells(a=(60, 40, 20, 380), b=(5, 20, 30, 245)), favourable=favourable)
    metrics = by_name(table)["b"].metrics
    assert metrics["selection_rate"].disadvantaged is metrics["fnr"].disadvantaged is favourable
    assert metrics["ppv"].disadvantaged is True


def test_pending_leads_count_in_selection_rate_only_and_give_an_expected_ppv():
    young = pd.DataFrame({"group": "a", "selected": 1, "label": -1, "probability": [0.2, 0.4]})
    [group] = assessed(pd.concat([from_cells(a=(3, 1, 1, 3)), young])).groups
    assert (group.metrics["ppv"].value, group.metrics["selection_rate"].value) == (0.75, 0.6)
    assert group.expected_ppv == pytest.approx(0.3)


def test_outcomes_seen_only_for_selected_leads_leave_the_other_rates_undefined():
    rows = explained()
    table, seen = assessed(rows, observed_for="selected"), rows.query("selected == 1 & label >= 0")
    for group in table.groups:
        defined = {name for name, metric in group.metrics.items() if metric.value is not None}
        assert defined == {"selection_rate", "ppv", "fdr", "influence"}
        assert group.n == group.tp + group.fp + group.pending + group.unresolved
    assert table.calibration.raw.brier == pytest.approx(quality(seen.raw, seen.label).brier)
    assert table.delta_p["form"].false_negatives.n == 0


def test_wins_and_unknown_blanks_do_not_give_a_ppv_of_one():
    rows = from_cells(a=(6, 4, 2, 38))
    rows = rows.assign(blank=rows.label == 0, label=rows.label.replace(0, -2), raw=0.5)
    late = from_cells(a=(0, 1, 0, 0)).assign(blank=False, late_win=True)
    table = assessed(pd.concat([rows.assign(late_win=False), late]), blank_means="unknown")
    metrics = table.groups[0].metrics
    assert (metrics["ppv"].value, metrics["tpr"].value, table.calibration) == (None, 0.75, None)
    assert any("a (82%)" in note for note in table.notes)


def test_no_wins_below_the_cut_is_noticed_only_where_many_were_expected():
    rng = np.random.default_rng(0)
    raw = rng.beta(1, 8, 2000)
    rows = pd.DataFrame({"group": "a", "raw": raw, "selected": raw > 0.2})
    rows["label"] = rng.random(2000) < raw
    worked = rows.assign(label=rows.label & rows.selected)
    noticed = [unobserved_below_cut(tally(each)) for each in (worked, rows, worked[:60])]
    assert noticed == [True, False, False]


def test_bunches_widen_intervals_as_if_each_were_one_lead():
    single = from_cells(a=(12, 8, 4, 76), b=(3, 6, 2, 40))
    tripled = pd.concat([single] * 3).assign(bunch=3)
    expected, found = (assessed(rows).groups[1].metrics for rows in (single, tripled))
    for name in ("ppv", "selection_rate", "fpr", "f2"):
        assert found[name].ratio_high == pytest.approx(expected[name].ratio_high)
        assert found[name].denominator == 3 * expected[name].denominator


def test_delta_p_is_the_mean_over_each_kind_of_error():
    rows = explained()
    table = assessed(rows)
    missed = rows.query("selected == 0 and label == 1")["dp_raw:form"]
    found = table.delta_p["form"].false_negatives
    assert (found.n, found.raw.value) == (len(missed), pytest.approx(missed.mean()))
    interval = ttest_1samp(missed, 0).confidence_interval()
    assert (found.raw.low, found.raw.high) == pytest.approx(interval)
    wasted = rows.query("selected == 1 and label == 0 and group == 'b'").dp
    own = by_name(table)["b"].delta_p.false_positives
    assert own.calibrated.value == pytest.approx(wasted.mean())


def test_influence_is_mean_probability_over_mean_probability_without_the_attribute():
    rows = explained()
    means = rows.assign(without=rows.probability - rows.dp).groupby("group").mean()
    value = means.probability / means.without
    found = influence(tally(rows), reference="b", band=0.8)["c"]
    assert (found.value, found.ratio) == pytest.approx((value["c"], value["c"] / value["b"]))
    assert found.ratio_low == found.ratio_high
    assert by_name(assessed(rows))["c"].decisions_changed == pytest.approx(means.flips["c"])


def test_a_model_without_the_attribute_has_influence_one_and_a_warning_about_proxies():
    table = assessed(explained().assign(dp=0.0))
    assert {group.metrics["influence"].ratio for group in table.groups} == {1}
    assert any("proxies" in note for note in table.notes)


def test_without_a_model_delta_p_is_undefined_and_not_zero():
    [group] = assessed(from_cells(a=(6, 4, 2, 38))).groups
    metric = group.metrics["influence"]
    assert (metric.value, metric.verdict, group.delta_p) == (None, "undefined", None)
    assert "needs the model" in metric.reason


def test_calibration_is_given_before_and_after_for_each_group():
    rows = explained()
    own = rows.query("group == 'b' and label >= 0 and selected >= 0")
    found = by_name(assessed(rows))["b"].calibration
    assert found.raw.ece == pytest.approx(quality(own.raw, own.label).ece)
    assert found.calibrated.log_loss == pytest.approx(quality(own.probability, own.label).log_loss)


def test_a_slow_country_is_pointed_out():
    rows = from_cells(a=(20, 20, 0, 0), b=(2, 8, 0, 0))
    table = assessed(rows.assign(late_win=(rows.group == "b") & (rows.label == 0)))
    assert any("b (8 late, 2 in time)" in note for note in table.notes)
