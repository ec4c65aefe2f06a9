import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from calfair.calibration.calibrator import Calibrator
from calfair.calibration.fitting import fit_calibrator
from calfair.calibration.floor import hidden_floor
from calfair.calibration.refit import refit
from calfair.config.model import Calibration
from tests.calibration.holdouts import holdout
from tests.monitor import shop

IDENTITY = Calibrator.identity()


def decide(leads, *, live=IDENTITY, cut=None, floor=None, **settings):
    return refit(leads, live=live, settings=Calibration(**settings), cut=cut, floor=floor)


def after_an_outage():
    """The model is right, but for a long stretch most wins were not recorded."""
    return pd.concat([holdout(2_600, level=-3), holdout(1_400, seed=1)], ignore_index=True)


def test_a_refit_that_helps_is_promoted_with_its_evidence():
    leads, new = holdout(slope=0.5), holdout(seed=1, slope=0.5)
    before = leads.copy()
    result, calibrator = decide(leads, cut=0.3)
    assert (result.decision, result.leads, result.wins) == ("promoted", 4_000, leads.label.sum())
    assert result.log_loss_candidate < result.log_loss_live
    assert log_loss(new.label, calibrator.apply(new.raw)) < 1.01 * log_loss(new.label, new.chance)
    assert leads.equals(before)


def test_a_refit_that_is_worse_on_the_newest_unseen_leads_is_refused():
    result, calibrator = decide(after_an_outage())
    assert (result.decision, calibrator) == ("refused", None)
    assert "log loss would be higher" in result.reason
    assert result.log_loss_candidate > result.log_loss_live


def test_a_refusal_never_keeps_a_calibrator_that_is_worse_still():
    spoiled = holdout(level=-3)
    live = fit_calibrator("isotonic", spoiled.raw, spoiled.label)
    assert decide(after_an_outage(), live=live)[0].decision == "promoted"


def test_the_evidence_comes_from_leads_that_the_fit_did_not_see():
    """Each group is one stretch of time, so only a fit that saw a stretch could gain from it."""
    leads = holdout(4_800)
    leads["group"] = (np.arange(len(leads)) // 200).astype(str)
    leads.loc[leads.group.astype(int) % 2 == 0, "label"] = 0
    assert decide(leads)[0].group_aware_gain == pytest.approx(0, abs=1e-6)


def test_chance_alone_seldom_refuses():
    decisions = [
        decide(holdout(1_000, seed, centre=-4), cut=0.2)[0].decision for seed in range(100)
    ]
    assert decisions.count("promoted") >= 97


def test_a_refit_that_opens_a_breach_is_refused_only_if_it_moves_decisions():
    rng = np.random.default_rng(0)
    raw, group = (
        rng.choice([0.05, 0.4, 0.9], 6_000),
        rng.choice(["Germany", "Serbia"], 6_000, p=[0.8, 0.2]),
    )
    middle = np.where(group == "Serbia", 0.2, 0.75)
    label = rng.random(6_000) < np.where(raw == 0.4, middle, raw)
    leads = pd.DataFrame({"raw": raw, "probability": raw, "label": label, "group": group})
    result, calibrator = decide(leads, cut=0.5)
    assert (result.decision, calibrator) == ("refused", None)
    assert "PPV ratio of Serbia" in result.reason
    assert decide(leads, cut=None)[0].decision == "promoted"
    already = fit_calibrator("isotonic", raw, label)
    assert decide(leads, cut=0.5, live=already)[0].decision == "promoted"


@pytest.mark.parametrize("level", [-1.0, 1.0])
def test_outcomes_of_selected_leads_change_nothing_below_the_cut(level):
    everyone, cut = holdout(20_000, level=level), 0.3
    seen = everyone.assign(label=everyone.label * (everyone.raw >= cut))
    poisoned = fit_calibrator("isotonic", seen.raw, seen.label)
    result, calibrator = decide(seen, live=poisoned, cut=None, floor=cut, by_group=True)
    served, below = calibrator.apply(everyone.raw, everyone.group), everyone.raw < cut
    assert result.leads == (~below).sum()
    assert served[below] == pytest.approx(everyone.raw[below])
    assert np.array_equal(served >= cut, ~below)
    assert (np.diff(calibrator.values) > 0).all() and (np.diff(calibrator.knots) > 0).all()
    assert 0 < calibrator.values[0] < calibrator.values[-1] < 1
    assert log_loss(everyone.label, served) < log_loss(everyone.label, everyone.raw)


def test_the_group_layer_is_off_by_default_and_its_gain_is_reported():
    leads, new = (holdout(8_000, seed, shifts={"Serbia": -1.5}) for seed in (0, 1))
    result, common = decide(leads)
    aware = decide(leads, by_group=True)[1]
    without, with_it = (log_loss(new.label, c.apply(new.raw, new.group)) for c in (common, aware))
    assert common.group_odds == {}
    assert result.group_aware_gain == pytest.approx(1 - with_it / without, abs=0.015)
    assert result.group_aware_gain > 0.03


@pytest.mark.parametrize(
    "leads", [holdout(0), holdout(1), holdout().assign(label=0), holdout().assign(label=1)]
)
def test_a_holdout_without_both_outcomes_is_skipped(leads):
    result, calibrator = decide(leads)
    assert (result.decision, calibrator) == ("skipped", None)
    assert "Too few outcomes" in result.reason


def test_the_smallest_holdout_that_is_allowed_is_fitted():
    result, calibrator = decide(holdout(2).assign(label=[0, 1]), min_wins=1, by_group=True, cut=0.5)
    assert result.decision == "promoted"
    assert np.isfinite([result.log_loss_candidate, *calibrator.values]).all()


def test_a_refit_does_not_import_scikit_learn():
    check = "import sys, calfair.calibration.refit; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_leads_that_are_never_worked_are_noticed_without_being_told():
    everyone = holdout(600, centre=-1)
    result, calibrator = decide(everyone.assign(label=everyone.label * (everyone.raw >= 0.5)))
    assert "No wins are seen below" in result.reason
    assert calibrator.apply([0.1, 0.3, 0.49]) == pytest.approx([0.1, 0.3, 0.49])


@pytest.mark.parametrize("truth", [{}, {"slope": 2.0}, {"slope": 0.5}, {"level": -3.0}])
def test_a_model_that_is_merely_off_is_not_taken_for_one_with_a_floor(truth):
    holdouts = (holdout(1_000, seed, **truth) for seed in range(50))
    found = [hidden_floor(leads.raw.to_numpy(), leads.label.to_numpy()) for leads in holdouts]
    assert found.count(None) >= 48


def test_a_small_shop_that_works_only_high_scores_keeps_a_sound_calibrator(tmp_path):
    leads = shop.leads(500, weeks=12, overconfidence=1.3)
    worked = leads.assign(won=leads.won.where(leads.score >= 0.5), closed=leads.created)
    small = shop.Shop(tmp_path, worked, decision={"applies_to": "calibrated"})
    small.run(13)
    served = Calibrator.from_dict(small.published()).apply(leads.score)
    assert small.published()["version"] > 0
    assert log_loss(leads.won, served) < 1.02 * log_loss(leads.won, leads.score)
