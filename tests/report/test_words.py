import pytest
from hypothesis import given
from hypothesis import strategies as st

from calfair import words
from calfair.metrics.rates import RATES
from calfair.results.run import Rows


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (0.0042, "0.42%"), (0.014, "1.4%"), (0.09999, "10%"), (1, "100%"), (None, "–")],
)
def test_rare_shares_keep_their_digits(share, text):
    assert words.percent(share) == text


@given(st.floats(0, 1, exclude_min=True, exclude_max=True))
def test_only_all_and_none_read_as_all_and_none(share):
    assert words.percent(share) not in ("0%", "0.00%", "100%", "100.00%")


def test_a_change_too_small_to_show_has_no_sign():
    assert [words.points(x) for x in (-1e-9, 1e-9, -0.05, 0.05)] == [
        "0.00",
        "0.00",
        "−5.00",
        "+5.00",
    ]


def test_an_interval_with_no_upper_end_is_unbounded_not_undefined():
    assert (words.interval(2, None), words.interval(None, None)) == ("2.00 to ∞", "–")


def test_a_listing_never_says_one_other():
    assert words.listing(list("abcd")) == "a, b, c and d"
    assert words.listing(list("abcde")) == "a, b, c and 2 others"


def test_every_rate_has_a_name_and_a_meaning():
    assert set(words.METRICS) == {*RATES, "influence"}


def test_rows_of_a_catch_up_are_not_called_already_known():
    rows = Rows(read=100, used=10, already_known=90)
    assert words.accounting(rows, caught_up=90) == (
        "100 rows read: 10 used, 90 taken in for earlier periods, none set aside."
    )
