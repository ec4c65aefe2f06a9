import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import fbeta_score

from calfair.calibration.cut import best_cut


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_no_cut_has_a_higher_f2(leads):
    values, labels = np.array([*leads, (3, 1)]).T
    f2 = {cut: fbeta_score(labels, values >= cut, beta=2) for cut in set(values)}
    assert f2[best_cut(values, labels)] == pytest.approx(max(f2.values()))
