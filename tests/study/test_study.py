"""One whole study, through the command, checked against its own saved model."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import fbeta_score
from sklearn.model_selection import cross_val_predict

from calfair.config.model import ModelSettings
from calfair.errors import ConfigError, ModelError
from calfair.models.loading import load_model
from calfair.study import paper
from calfair.study.grid import paper_grid
from calfair.study.search import stratified_folds
from calfair.study.table import read
from tests.remedies.applicants import applicants
from tests.study.commands import HOSTILE, calfair, confusion, reported, selected_by, strict

FRAME = applicants(1500, 0, level=-2).replace({"b": HOSTILE})
COLUMNS = ("--group", "group", "--outcome", "won")


def grid_of(*names):
    """These families alone, with few trees. test_search.py has the whole grid."""

    def families(columns, seed):
        for family in paper_grid(columns, seed):
            trees = {"n_estimators": [3]} if "n_estimators" in family.grid else {}
            if family.name in names:
                yield replace(family, grid=family.grid | trees)

    return lambda columns, seed: list(families(columns, seed))


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    FRAME.to_csv(folder / "rows.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paper, "paper_grid", grid_of("logistic", "xgboost"))
        ran = calfair("study", folder / "rows.csv", *COLUMNS, "--out", folder, "--search-rows", 900)
    train, test = read(folder / "rows.csv", group="group", outcome="won").split(0.2, 0)
    return strict((folder / "study.json").read_text()), folder, train, test, ran.stdout


def test_the_winner_is_chosen_by_cross_validation_and_saved_with_its_cut(done):
    study, folder, _, test, _ = done
    assert study["winner"] == max(study["trials"], key=lambda t: t["cv_f2"])["family"] == "logistic"
    raw, selected = study["calibrators"][0], selected_by(folder / "model", test.leads)
    assert reported(raw["assessment"]) == confusion(test.groups, test.labels, selected)
    assert raw["measures"]["f2"]["value"] == pytest.approx(
        fbeta_score(test.labels, selected, beta=2)
    )
    assert any("900 of the 1,200" in note for note in study["notes"])


def test_no_model_is_crowned_unless_it_beats_selecting_everyone(done, tmp_path, monkeypatch):
    assert done[0]["beats_everyone"]
    noise = FRAME.assign(won=np.random.default_rng(19).random(len(FRAME)) < 0.45)[:400]
    noise.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(paper, "paper_grid", grid_of("logistic", "xgboost"))
    ran = calfair("study", tmp_path / "rows.csv", *COLUMNS, "--out", tmp_path)
    study = strict((tmp_path / "study.json").read_text())
    everyone = fbeta_score(noise["won"], [True] * len(noise), beta=2)
    assert study["everyone_f2"] == pytest.approx(everyone, abs=0.005)
    assert ran.stdout.startswith("No model clearly beats selecting everyone")
    assert study["claims"][0]["verdict"] == "unclear"
    assert "✓ winner" not in (tmp_path / "study.html").read_text("utf-8")


def test_isotonic_figures_match_scikit_learn_fitted_on_other_rows(done):
    study, folder, train, test, _ = done
    model = load_model(ModelSettings(path=str(folder / "model")))
    X, folds = model.layout.matrix(train.leads), stratified_folds(train.labels, 0)
    unseen = cross_val_predict(
        model.predictor.estimator, X, train.labels, cv=folds, method="predict_proba"
    )
    curve = IsotonicRegression(out_of_bounds="clip").fit(unseen[:, 1], train.labels)
    margins, phi = model.margins(test.leads), model.contributions(test.leads)["group"].to_numpy()
    served, isotonic = curve.predict(expit(margins)), study["calibrators"][1]
    assert isotonic["quality"]["brier"] == pytest.approx(np.mean((served - test.labels) ** 2))
    assert isotonic["same_rows"]["ece"] < 1e-9 < isotonic["quality"]["ece"]
    false_positive = (served >= isotonic["cut"] - 1e-12) & (test.labels == 0)
    change = (served - curve.predict(expit(margins - phi)))[false_positive]
    mean = isotonic["assessment"]["delta_p"]["group"]["false_positives"]
    assert (mean["n"], mean["calibrated"]["value"]) == pytest.approx((len(change), change.mean()))
    assert isotonic["measures"]["delta_p_fp"]["value"] == pytest.approx(np.abs(change).mean())


def test_an_interval_that_excludes_no_change_goes_with_an_extreme_p_value(done):
    changes = [
        c for each in done[0]["calibrators"] for name, c in each["changes"].items() if name != "f2"
    ]
    better, worse = [c for c in changes if c["high"] < 0], [c for c in changes if c["low"] > 0]
    assert better and all(c["p_value"] <= 0.025 for c in better)
    assert worse and all(c["p_value"] >= 0.975 for c in worse)


def test_calibrating_a_calibrated_model_does_not_bear_the_paper_out(done):
    verdicts = {each["claim"]: each["verdict"] for each in done[0]["claims"]}
    assert verdicts["XGBoost is the best model"] == "not held"
    assert verdicts["It halves the attribute's ΔP"] == "not held"
    assert verdicts["It raises F2"] == "not held"


def test_every_disturbance_has_metrics_and_delta_p_and_the_strongest_do_harm(done):
    clean, *levels = done[0]["robustness"]
    assert [each["kind"] for each in levels] == np.repeat(
        ["noise", "corruption", "missing"], 3
    ).tolist()
    assert all(each["assessment"]["delta_p"]["skill"]["false_positives"]["n"] for each in levels)
    assert all(
        each["measures"]["brier_positive"] != clean["measures"]["brier_positive"] for each in levels
    )
    assert levels[-1]["measures"]["f2"] < clean["measures"]["f2"]


def test_a_groups_name_stays_text(done):
    page = (done[1] / "study.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "Logistic regression won" in done[-1]


def test_wrong_options_are_refused_before_the_search(tmp_path):
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "mine.txt").write_text("mine")
    for error, message, options in [
        (ModelError, "left as it is", ["--out", tmp_path]),
        (ConfigError, "Cannot write", ["--out", tmp_path / "rows.csv"]),
        (ConfigError, "probability", ["--threshold", 5]),
        (ConfigError, "--reference", ["--reference", "c"]),
    ]:
        with pytest.raises(error, match=message):
            calfair("study", tmp_path / "rows.csv", *COLUMNS, *options)
