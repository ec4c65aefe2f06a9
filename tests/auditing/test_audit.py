import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from calfair import CalfairError, audit
from tests.metrics.leads import by_name, cells, export, from_cells

ROLES = {"group": "country", "outcome": "won", "score": "score", "threshold": 0.5}
LOGGED = {"group": "group", "outcome": "label", "decision": "selected"}
ORACLES = {
    "selection_rate": fair.selection_rate,
    "tpr": fair.true_positive_rate,
    "tnr": fair.true_negative_rate,
    "fpr": fair.false_positive_rate,
    "fnr": fair.false_negative_rate,
    "ppv": sk.precision_score,
    "npv": lambda y, said: sk.precision_score(y, said, pos_label=0),
    "fdr": lambda y, said: sk.precision_score(1 - y, said),
    "for": lambda y, said: sk.precision_score(y, 1 - said),
    "accuracy": sk.accuracy_score,
    "f1": sk.f1_score,
    "f2": lambda y, said: sk.fbeta_score(y, said, beta=2),
    "threat_score": sk.jaccard_score,
}


def criteria(table):
    return {criterion.name: criterion for criterion in table.criteria}


def test_compas_gives_propublicas_figures(real_data):
    roles = {"group": "race", "outcome": "two_year_recid", "score": "decile_score"}
    result = audit(
        real_data / "compas.csv", **roles, threshold=5, reference="Caucasian", favourable=False
    )
    black, white = (by_name(result)[name].metrics for name in ("African-American", "Caucasian"))
    assert cells(result)["African-American"] == (1369, 805, 532, 990)
    assert cells(result)["Caucasian"] == (505, 349, 461, 1139)
    errors = [round(100 * own[name].value, 2) for own in (black, white) for name in ("fpr", "fnr")]
    assert errors == [44.85, 27.99, 23.45, 47.72]
    assert [round(own["ppv"].value, 2) for own in (black, white)] == [0.63, 0.59]
    assert (black["fpr"].verdict, black["ppv"].verdict) == ("breach", "pass")
    assert black["fpr"].disadvantaged


def test_german_credit_gives_the_lectures_figures(real_data):
    file = real_data / "german-credit-scored.csv"
    result = audit(file, group="sex", outcome="label", score="score", threshold=0.5)
    female = by_name(result)["female"].metrics
    five = ("accuracy", "ppv", "tpr", "selection_rate", "fpr")
    assert [female[name].within_band for name in five] == [True, True, True, True, False]
    assert (round(female["fpr"].ratio, 4), round(result.total_loss, 7)) == (0.7066, 0.6153324)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@settings(max_examples=8)
@given(st.lists(st.tuples(*[st.integers(0, 12)] * 4).filter(any), min_size=2, max_size=4))
def test_rates_and_ratios_agree_with_fairlearn(tables):
    rows = from_cells(**{f"g{at}": counts for at, counts in enumerate(tables)})
    theirs = fair.MetricFrame(
        metrics=ORACLES, y_true=rows.label, y_pred=rows.selected, sensitive_features=rows.group
    ).by_group
    for group in audit(rows, **LOGGED, reference="highest").groups:
        for name, values in theirs.items():
            metric = group.metrics[name]
            # fairlearn shows an undefined rate as 0.
            assert (metric.value or 0) == pytest.approx(values[group.group])
            assert (metric.value is None) == (metric.denominator == 0)
            if metric.value is not None and values.max():
                assert metric.ratio == pytest.approx(values[group.group] / values.max())


def test_each_named_criterion_is_judged_on_its_own_rates():
    result = audit(from_cells(a=(800, 400, 200, 1600), b=(800, 100, 200, 1400)), **LOGGED)
    assert {name: own.verdict for name, own in criteria(result).items()} == {
        "Demographic parity": "pass",
        "Equal opportunity": "pass",
        "Predictive equality": "breach",
        "Equalized odds": "breach",
        "Predictive parity": "breach",
        "Accuracy equality": "pass",
    }
    assert (result.status, criteria(result)["Equalized odds"].breached) == ("alert", ["b"])


@pytest.mark.parametrize(
    ("other", "fails"),
    [
        ((600, 400, 400, 1600), []),
        ((6, 4, 4, 16), ["inconclusive"]),
        ((3, 4, 7, 16), ["outside", "inconclusive"]),
        ((300, 400, 700, 1600), ["breach", "outside", "inconclusive"]),
    ],
)
def test_the_gates_run_from_proof_of_a_breach_to_proof_of_a_pass(other, fails):
    result = audit(from_cells(a=(600, 400, 400, 1600), b=other), **LOGGED)
    assert [gate for gate in ("breach", "outside", "inconclusive") if result.fails(gate)] == fails


def test_only_the_chosen_criteria_decide_the_status():
    rows = from_cells(a=(800, 400, 200, 1600), b=(800, 100, 200, 1400))
    assert audit(rows, **LOGGED, criteria=["equal-opportunity", "selection_rate"]).status == "ok"


def test_the_impossibility_note_needs_base_rates_that_really_differ():
    def noted(**groups):
        return any("Base rates differ" in n for n in audit(from_cells(**groups), **LOGGED).notes)

    assert noted(a=(300, 100, 200, 400), b=(100, 100, 100, 600))
    assert not noted(a=(300, 100, 200, 400), b=(1, 1, 1, 6))


def test_decisions_alone_are_judged_on_demographic_parity():
    rows = from_cells(a=(0, 900, 0, 2100), b=(0, 600, 0, 1400))
    result = audit(rows, group="group", decision="selected")
    assert (result.status, result.judged) == ("ok", ["Demographic parity"])
    assert criteria(result)["Equal opportunity"].verdict == "undefined"


def test_a_logged_decision_wins_over_the_threshold_which_is_set_beside_it():
    leads = export().assign(called=lambda table: np.where(table.score >= 0.8, "yes", "no"))
    result = audit(leads, **ROLES, decision="called")
    assert cells(result) == cells(audit(leads, **ROLES | {"threshold": 0.8}))
    assert [table.model for table in result.models] == ["called", "score"]
    assert cells(result.models[1]) == cells(audit(leads, **ROLES))


def test_several_models_each_give_what_they_give_alone():
    leads = export().assign(points=lambda table: (900 - 600 * table.score).round())
    both = audit(leads, **ROLES | {"score": ["score", "points"], "threshold": [0.5, 600]})
    alone = audit(leads, **ROLES | {"score": "points", "threshold": 600})
    assert both.models[1].groups == alone.groups
    assert both.calibration and not alone.calibration


def test_a_stated_range_turns_scores_into_probabilities():
    leads = export()
    roles = ROLES | {"threshold": 50}
    scaled = audit(leads.assign(score=leads.score * 100), **roles, score_range=(0, 100))
    assert scaled.calibration.raw.brier == pytest.approx(
        sk.brier_score_loss(leads.won, leads.score)
    )


def test_a_gap_that_shows_only_in_an_intersection_is_an_alert():
    rows = pd.concat(
        from_cells(
            x=(0, 300 * (1 + (sex == "F")), 0, 900 - 300 * (1 + (sex == "F"))), y=other
        ).assign(sex=sex)
        for sex, other in (("F", (0, 300, 0, 600)), ("M", (0, 600, 0, 300)))
    )
    result = audit(rows, group=["group", "sex"], decision="selected", reference=["M", "y"])
    by_sex, both = result.breakdowns
    assert [table.criteria[0].verdict for table in (result, by_sex)] == ["pass", "pass"]
    assert (both.attribute, both.reference, result.status) == ("group × sex", "y × M", "alert")
    assert sorted(both.criteria[0].breached) == ["x × M", "y × F"]


def test_regions_and_small_groups_are_merged():
    leads = export()
    leads.loc[:4, "country"] = ["Sweden", "SE", "Chad", "Peru", "Peru"]
    result = audit(
        leads, **ROLES, regions={"North": ["NO", "SWE", "FI"]}, min_size=5, reference="SE"
    )
    sizes = {group.group: group.n for group in result.groups}
    assert (sizes["North"], sizes["(other)"]) == ((leads.country == "Norway").sum() + 2, 3)
    assert result.reference == "North"


def test_each_cut_of_the_sweep_gives_what_an_audit_at_that_cut_gives():
    leads = export(2000)
    sweep = audit(leads, **ROLES).scores.sweep
    for at in range(2, len(sweep.cuts) - 2, 6):
        there = audit(leads, **ROLES | {"threshold": sweep.cuts[at]})
        assert sweep.total_loss[at] == pytest.approx(there.total_loss)
        assert sweep.parity_loss["fpr"][at] == pytest.approx(there.parity_loss["fpr"])
        assert sweep.accuracy[at] == pytest.approx(there.overall["accuracy"].value)


@pytest.mark.parametrize("scale", [1e-4, 1, 850, -3e6])
def test_densities_are_histograms_of_bounded_size(scale):
    leads = export(2000).assign(score=lambda table: table.score * scale)
    scores = audit(leads, **ROLES | {"threshold": scale / 2}).scores
    own = leads.query("country == 'Germany'").score
    expected = np.histogram(own + abs(scale) * 1e-9, scores.edges)[0] / len(own)
    assert scores.densities[0].share == pytest.approx(expected, abs=1e-5)
    assert len(scores.edges) <= 41 and len(scores.sweep.cuts) <= 49


def test_leads_that_were_never_worked_are_not_taken_for_losses():
    leads = export().assign(won=lambda table: table.won * (table.score >= 0.5))
    noticed, insisted = audit(leads, **ROLES), audit(leads, **ROLES, observed_for="all")
    assert (noticed.overall["tpr"].value, insisted.overall["tpr"].value) == (None, 1)
    assert "--observed-for all" in noticed.notes[0]


def test_a_rival_model_is_not_blamed_for_leads_that_nobody_worked():
    leads = export().assign(won=lambda table: table.won * (table.score >= 0.5), rival=0.9)
    served, rival = audit(leads, **ROLES | {"score": ["score", "rival"]}).models
    assert rival.overall["ppv"] == served.overall["ppv"]


def test_it_renders_in_a_notebook_with_names_kept_as_text():
    shown = audit(export().replace("Norway", '"><script>'), **ROLES)._repr_html_()
    assert shown.startswith("<iframe srcdoc=") and "Namibia" in shown
    assert "&amp;lt;script" in shown and "&lt;script" not in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "contry"}, "Did you mean 'country'"),
        ({"reference": "Germny"}, "Did you mean 'Germany'"),
        ({"reference": ["DE", "NO"]}, "one too many"),
        ({"threshold": None}, "needs --threshold"),
        ({"threshold": [0.1, 0.2]}, "one for each score"),
        ({"threshold": np.nan}, "finite"),
        ({"score": None, "threshold": None}, "Nothing to judge"),
        ({"score": "country"}, "holds no numbers"),
        ({"outcome": "score"}, "another role"),
        ({"positive": "won"}, "has no 'won'"),
        ({"band": 1.25}, "`band`"),
        ({"criteria": "parity"}, "not a criterion"),
        ({"favorable": False}, "Did you mean `favourable`"),
        ({"regions": {"A": ["DE"], "B": ["Germany"]}}, "two regions"),
        ({"proxies": True}, "--feature"),
    ],
)
def test_a_wrong_option_gets_one_clear_message(options, message):
    with pytest.raises(CalfairError, match=message):
        audit(export(), **ROLES | options)


def test_one_lucky_lead_among_many_groups_is_no_alert_but_a_real_gap_is():
    fair = {f"g{number}": (5, 5, 5, 185) for number in range(40)}
    lucky = audit(from_cells(a=(50, 50, 50, 1850), tiny=(1, 0, 0, 0), **fair), **LOGGED)
    assert by_name(lucky)["tiny"].metrics["selection_rate"].verdict == "breach"
    assert lucky.status == "inconclusive" and "could be chance" in lucky.notes[0]
    real = audit(from_cells(a=(50, 50, 50, 1850), shut_out=(0, 0, 20, 380), **fair), **LOGGED)
    assert (real.status, real.criteria[0].breached) == ("alert", ["shut_out"])


def test_rows_of_one_bunch_count_as_one_lead():
    leads = export().rename_axis("account").reset_index()
    single, repeated = (
        audit(leads, **ROLES),
        audit(pd.concat([leads] * 4), **ROLES, bunch="account"),
    )
    lows = [result.groups[1].metrics["ppv"].ratio_low for result in (single, repeated)]
    assert lows[1] == pytest.approx(lows[0])
    assert audit(leads.assign(account=""), **ROLES, bunch="account").groups == single.groups


def test_a_threshold_on_another_scale_is_pointed_out():
    assert "50 selects no row" in audit(export(), **ROLES | {"threshold": 50}).notes[0]
