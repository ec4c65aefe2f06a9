import numpy as np
import pytest
from sklearn.metrics import brier_score_loss
from sklearn.metrics import log_loss as sklearn_log_loss

from calfair.metrics.quality import ece, log_loss, quality


def test_brier_and_log_loss_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    probability, labels = rng.uniform(0.001, 0.999, 500), rng.integers(0, 2, 500)
    found = quality(probability, labels)
    assert found.brier == pytest.approx(brier_score_loss(labels, probability))
    assert found.log_loss == pytest.approx(sklearn_log_loss(labels, probability))
    assert found.brier_positive == pytest.approx(((1 - probability[labels == 1]) ** 2).mean())
    assert found.brier_negative == pytest.approx((probability[labels == 0] ** 2).mean())


def test_a_certain_mistake_costs_a_finite_log_loss():
    assert log_loss([0.0, 1.0], [1, 0]) == pytest.approx(-np.log(1e-6))


def test_ece_weights_each_bins_gap_by_its_leads():
    assert ece([0.25] * 4 + [1.0], [1, 1, 0, 0, 0]) == pytest.approx(0.8 * 0.25 + 0.2 * 1)


def test_ece_sees_errors_that_would_cancel_in_one_bin_under_a_tenth():
    probability = np.repeat([0.001, 0.019], 1000)
    backwards = np.concatenate([np.arange(1000) < 19, np.arange(1000) < 1])
    assert ece(probability, backwards) == pytest.approx(0.018)


def test_a_class_with_no_leads_has_no_brier_score():
    assert quality([0.1, 0.2], [0, 0]).brier_positive is None
