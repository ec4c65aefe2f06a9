import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate
from sklearn.metrics import accuracy_score, precision_score, recall_score

from calfair.config.model import ModelSettings
from calfair.errors import ConfigError, DataError
from calfair.models.loading import load_model
from calfair.report.mitigate import render_mitigation
from calfair.study import advice, bootstrap
from calfair.study import mitigate as comparison
from calfair.study.evaluator import Groups
from calfair.study.mitigate import Question, mitigate
from calfair.study.recipes import RECIPES
from calfair.study.table import read
from tests.remedies.applicants import applicants
from tests.study.commands import HOSTILE, calfair, selected_by, strict, try_only

RATES = [accuracy_score, precision_score, recall_score, false_positive_rate, selection_rate]


def table_of(frame):
    return read(frame, group="group", outcome="won")


@pytest.fixture(scope="module")
def compared():
    """Every remedy, each at one setting."""
    table = table_of(applicants(2500, 0).replace({"b": HOSTILE}))
    middle = [replace(r, settings=r.settings[len(r.settings) // 2 :][:1]) for r in RECIPES]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparison, "RECIPES", middle)
        patch.setattr(bootstrap, "DRAWS", 100)
        also = ["optimized_preprocessing", "adversarial_debiasing"]
        result, models = mitigate(table, Question(max_cost=0.06, learner="logistic", also=also))
    return result, models, table.split(0.3, 0)[1]


def test_each_saved_remedy_gives_the_figures_reported_for_it(compared, tmp_path):
    result, models, test = compared
    assert len(result.candidates) == 13
    for each in result.candidates:
        models[each.method].save(tmp_path / each.method)
        selected = selected_by(tmp_path / each.method, test.leads)
        rates = MetricFrame(
            metrics=dict(enumerate(RATES)),
            y_true=test.labels,
            y_pred=selected,
            sensitive_features=test.groups,
        ).by_group
        assert each.total_loss == pytest.approx((rates / rates.loc["a"] - 1).abs().sum().sum())
        assert each.accuracy == pytest.approx(np.mean(selected == test.labels))
        assert each.selection_rate == pytest.approx(
            result.candidate("none").selection_rate, abs=0.07
        )


def test_a_remedy_is_marked_exactly_when_its_scores_depend_on_the_group(compared):
    result, models, test = compared
    for each in result.candidates:
        own, as_a = (
            models[each.method].margins(x) for x in (test.leads, test.leads.assign(group="a"))
        )
        assert each.uses_attribute == (own != as_a).any(), each.method


@pytest.mark.parametrize("method", ["group_cutoffs", "disparate_impact_remover"])
def test_what_an_adjustment_changes_is_put_down_to_the_attribute(compared, method, tmp_path):
    _, models, test = compared
    models[method].save(tmp_path)
    model = load_model(ModelSettings(path=str(tmp_path)))
    phi = model.contributions(test.leads)
    assert np.ptp(model.margins(test.leads) - phi.sum(axis=1)) < 1e-6
    assert model.version == models[method].version != model.base.version
    assert phi["group"][test.groups != "a"].mean() > phi["group"][test.groups == "a"].mean()
    stranger = test.leads.assign(group="never seen")
    assert model.margins(stranger) == pytest.approx(model.base.margins(stranger))


def test_only_on_request_is_a_remedy_that_uses_the_attribute_recommended(compared):
    result = compared[0]
    recommended = result.candidate(result.recommended)
    assert not recommended.uses_attribute
    assert recommended.loss_change.high < 0
    fairest = result.candidate("group_cutoffs")
    fairest = fairest.model_copy(
        update={"choice": fairest.choice.model_copy(update={"total_loss": 0})}
    )
    field = [result.candidate("none"), recommended, fairest]
    assert advice.best(field, 0.1, allow_attribute=False) == recommended.method
    assert advice.best(field, 0.1, allow_attribute=True) == "group_cutoffs"
    assert advice.best(field, fairest.cost.value - 0.001, allow_attribute=True) is None


def test_a_groups_name_stays_text(compared):
    page = render_mitigation(compared[0])
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def test_held_out_outcomes_choose_nothing(monkeypatch):
    try_only(monkeypatch, "reject_option")
    table = table_of(applicants(1500, 0))
    rows, test = table.split(0.3, 0)
    choices = []
    for labels in (test.labels, 1 - test.labels):
        monkeypatch.setattr(
            type(table), "split", lambda *_, y=labels: (rows, replace(test, labels=y))
        )
        pivot = mitigate(table, Question(learner="logistic"))[0].candidate("reject_option")
        choices.append((pivot.setting, pivot.cut, pivot.choice, pivot.accuracy))
    assert choices[0][:3] == choices[1][:3]
    assert choices[0][3] == pytest.approx(1 - choices[1][3])


def test_with_rare_positives_and_no_gap_it_says_that_nothing_is_better(monkeypatch, tmp_path):
    try_only(monkeypatch, "reweighting", "group_cutoffs")
    applicants(3000, 0, gap=0, level=-4.5).to_csv(tmp_path / "rows.csv", index=False)
    ran = calfair(
        "mitigate", tmp_path / "rows.csv", "--group=group", "--outcome=won", "--out", tmp_path
    )
    result = strict((tmp_path / "mitigate.json").read_text())
    assert ran.stdout.startswith("No remedy is clearly better than doing nothing")
    assert all(each["total_loss_low"] <= each["total_loss"] for each in result["candidates"])
    assert (result["performance"], result["recommended"], result["saved"]) == ("tpr", None, None)
    assert all(0 < each["selection_rate"] < 0.2 and each["f2"] > 0 for each in result["candidates"])


def test_many_groups_are_pooled_beyond_the_largest_but_never_the_reference():
    names = np.repeat([f"g{n:02}" for n in range(40)], np.arange(120, 0, -3))
    groups = Groups.of(table_of(applicants(len(names), 0).assign(group=names)), "g30", {})
    assert groups.compared == [*(f"g0{n}" for n in range(8)), "g30", "(other)"]


def test_a_reference_of_a_few_rows_is_refused():
    frame = applicants(300, 0)
    frame.loc[:2, "group"] = "c"
    with pytest.raises(DataError, match="c has 3"):
        Groups.of(table_of(frame), "c", {})


def test_on_compas_the_best_remedy_halves_total_loss_for_at_most_three_points(
    real_data, monkeypatch, tmp_path
):
    try_only(monkeypatch, "group_cutoffs", "disparate_impact_remover")
    ran = calfair(
        *("mitigate", real_data / "compas.csv", "--group=race", "--outcome=two_year_recid"),
        *("--only=African-American", "--only=Caucasian", "--json", "--out", tmp_path),
    )
    result = strict(ran.stdout)
    by_method = {each["method"]: each for each in result["candidates"]}
    best, nothing = by_method[result["best"]], by_method["none"]
    assert best["total_loss"] <= nothing["total_loss"] / 2
    assert best["accuracy"] >= nothing["accuracy"] - 0.03
    assert result["recommended"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--save", "magic"], "none of none, drop_attribute"),
        (["--also", "magic"], "adversarial_debiasing"),
        (["--max-cost", "3"], "three points"),
        (["--threshold", "0.999999", "--learner", "logistic"], "every row or none"),
    ],
)
def test_wrong_options_are_named(options, message, tmp_path):
    applicants(300, 0).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(ConfigError, match=message):
        calfair(
            "mitigate",
            tmp_path / "rows.csv",
            "--group=group",
            "--outcome=won",
            "--out",
            tmp_path,
            *options,
        )


def test_the_german_credit_example_prints_what_the_docs_show(real_data, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "remedies.md").read_text()
    code, shown = re.search(
        r"German credit\n.*?```python\n(.*?)```.*?```text\n(.*?)```", page, re.S
    ).groups()
    monkeypatch.setenv("CALFAIR_DATA", str(real_data))
    exec(code, {})
    printed, expected = (
        pd.Series(re.findall(r"\d\.\d+", t), dtype=float) for t in (capsys.readouterr().out, shown)
    )
    assert printed[0] == 0.6153  # The lecture's figure.
    assert printed.tolist() == pytest.approx(expected.tolist(), abs=0.05)
