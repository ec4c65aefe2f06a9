import numpy as np
import pytest
from scipy.special import expit, logit

from calfair.scoring.delta_p import delta_p


def test_delta_p_is_the_probability_owed_to_a_feature():
    assert delta_p([logit(0.5)], [np.log(3)], expit) == pytest.approx([0.5 - 0.25])


def test_each_feature_is_removed_alone_through_the_map_that_is_served():
    def served(margins):
        return expit(margins) * [1, 0.5]

    change = delta_p([0, 0], [[np.log(3), 0], [np.log(3), -np.log(3)]], served)
    assert change == pytest.approx(np.array([[0.25, 0], [0.125, -0.125]]))
