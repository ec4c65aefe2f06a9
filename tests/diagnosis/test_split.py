import numpy as np
import pandas as pd
import pytest

from calfair.diagnosis.segments import to_segments
from calfair.diagnosis.split import split_gap
from calfair.dtypes import TEXT


def table(*cells):
    rows = [(own, value, at < hits) for own, value, hits, n in cells for at in range(n)]
    return pd.DataFrame(rows, columns=["own", "value", "hit"])


def split(rows):
    return split_gap(rows.value, rows.hit, own=rows.own, other=~rows.own)


def test_equal_rates_in_different_shares_are_all_mix():
    found = split(
        table((True, "a", 8, 80), (True, "b", 10, 20), (False, "a", 2, 20), (False, "b", 40, 80))
    )
    assert (found.gap, found.mix, found.rate) == pytest.approx((-0.24, -0.24, 0))


def test_equal_shares_with_one_lower_rate_are_all_that_segments_rate():
    found = split(
        table((True, "b", 25, 50), (True, "a", 5, 50), (False, "a", 25, 50), (False, "b", 25, 50))
    )
    assert (found.mix, found.rate) == pytest.approx((0, -0.2))
    assert found.segments.loc[0, ["value", "own_rate", "other_rate"]].tolist() == ["a", 0.1, 0.5]


@pytest.mark.parametrize("seed", range(10))
def test_the_parts_add_up_with_blanks_and_segments_that_one_side_lacks(seed):
    rng = np.random.default_rng(seed)
    numbers = pd.Series(rng.integers(0, rng.choice([3, 20, 500]), 60)).mask(rng.random(60) < 0.1)
    values = numbers if seed % 2 else "v" + numbers.astype(TEXT)
    rows = pd.DataFrame({"value": values, "hit": rng.random(60) < 0.4, "own": np.arange(60) < 20})
    found = split(rows)
    assert found.mix + found.rate == pytest.approx(rows.hit[:20].mean() - rows.hit[20:].mean())
    assert found.segments.own_n.sum() == 20


def test_numbers_go_in_bands_whether_or_not_they_are_text():
    numbers = pd.Series([*range(1, 101), None], dtype=float)
    for values in numbers, numbers.astype(TEXT):
        assert to_segments(values).value_counts().to_dict() == {
            "up to 25": 25,
            "over 25 and up to 50": 25,
            "over 50 and up to 75": 25,
            "over 75": 25,
            "(blank)": 1,
        }
