import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from calfair.calibration.calibrator import Calibrator
from calfair.calibration.fitting import fit_calibrator, fit_plain
from tests.calibration.holdouts import holdout

METHODS = ["isotonic", "platt", "temperature"]
SCORES = np.r_[0, expit(np.linspace(-15, 15, 999)), 1]


def test_the_identity_returns_its_input_exactly():
    assert np.array_equal(Calibrator.identity().apply(SCORES), SCORES)


@given(
    st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1, max_size=40),
    st.sampled_from([1, 500]),
    st.sampled_from(METHODS),
)
def test_any_holdout_keeps_ranking_and_never_gives_0_or_1(leads, copies, method):
    raw, labels = np.repeat(leads, copies, axis=0).T
    served = fit_calibrator(method, raw, labels).apply(SCORES)
    assert (np.diff(served) > 0).all()
    assert served[0] > 0 and served[-1] < 1


@pytest.mark.parametrize("method", METHODS)
def test_overconfidence_is_undone(method):
    leads = holdout(20_000, slope=0.5)
    served = fit_calibrator(method, leads.raw, leads.label).apply(leads.raw)
    assert np.abs(served - leads.chance).mean() < 0.01 < np.abs(leads.raw - leads.chance).mean() / 5


def test_isotonic_follows_a_step_that_platt_cannot():
    raw = np.random.default_rng(0).random(20_000)
    chance = np.where(raw > 0.3, 0.7, 0.05)
    labels = np.random.default_rng(1).random(len(raw)) < chance
    off = {m: np.abs(fit_calibrator(m, raw, labels).apply(raw) - chance).mean() for m in METHODS}
    assert off["isotonic"] < off["platt"] / 4


def test_scores_of_exactly_0_and_1_do_not_decide_the_fit():
    rng = np.random.default_rng(0)
    raw = rng.integers(0, 10, 5_000) / 9
    chance = 0.2 + 0.55 * raw
    served = fit_calibrator("platt", raw, rng.random(len(raw)) < chance).apply(raw)
    assert np.abs(served - chance).max() < 0.06


def test_at_the_papers_size_a_right_model_is_left_alone_and_plain_isotonic_spoils_it():
    new, losses = holdout(50_000, seed=99, centre=-6), []
    for seed in range(12):
        leads = holdout(571, seed, centre=-6)
        fits = (fit("isotonic", leads.raw, leads.label) for fit in (fit_calibrator, fit_plain))
        losses.append(
            [log_loss(new.label, fit.apply(new.raw).clip(1e-6, 1 - 1e-6)) for fit in fits]
        )
    ours, plain = np.mean(losses, axis=0) / log_loss(new.label, new.raw)
    assert ours < 1.02
    assert plain > 1.2


def test_plain_fits_equal_scikit_learns():
    leads, new = holdout(slope=0.6, level=-0.4), holdout(seed=1).raw
    isotonic = IsotonicRegression(out_of_bounds="clip").fit(leads.raw, leads.label)
    assert fit_plain("isotonic", leads.raw, leads.label).apply(new) == pytest.approx(
        isotonic.predict(new)
    )
    for method in ("platt", "temperature"):
        logistic = LogisticRegression(C=np.inf, fit_intercept=method == "platt")
        logistic.fit(logit(leads[["raw"]]), leads.label)
        expected = logistic.predict_proba(logit(new.to_frame()))[:, 1]
        served = fit_plain(method, leads.raw, leads.label).apply(new)
        assert served == pytest.approx(expected, abs=2e-3)


def test_the_group_layer_finds_the_group_that_is_off():
    leads = holdout(10_000, shifts={"Serbia": -np.log(2)})
    odds = fit_calibrator("isotonic", leads.raw, leads.label, leads.group).group_odds
    assert odds["Serbia"] / odds["Germany"] == pytest.approx(0.5, abs=0.08)
    assert odds["Italy"] / odds["Germany"] == pytest.approx(1, abs=0.15)


def test_the_group_layer_makes_nothing_of_noise_or_of_one_bunch():
    for seed in range(10):
        leads = holdout(571, seed)
        leads.loc[100:119, ["raw", "label", "group"]] = [0.3, 1, "Italy"]
        odds = fit_calibrator("isotonic", leads.raw, leads.label, leads.group).group_odds
        assert list(odds.values()) == pytest.approx([1, 1, 1], abs=0.1)


def test_the_manuals_function_applies_the_published_json():
    manual = (Path(__file__).parents[2] / "docs" / "calibration.md").read_text()
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], service := {})
    leads = holdout(shifts={"Serbia": -1})
    fitted = fit_calibrator("isotonic", leads.raw, leads.label, leads.group)
    published = json.loads(json.dumps(fitted.to_dict(), allow_nan=False))
    assert Calibrator.from_dict(published) == fitted
    for group in ("Serbia", "Brazil"):
        served = [service["calibrate"](published, raw, group) for raw in SCORES]
        assert served == pytest.approx(fitted.apply(SCORES, [group] * len(SCORES)), rel=1e-12)
