import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from calfair.config.model import Feature
from calfair.dtypes import TEXT
from calfair.features import reduce

BLANK = np.nan


def assert_reduced(expected, **feature):
    cells = pd.Series(list(expected), dtype=TEXT, index=np.zeros(len(expected), int))
    reduced = reduce(cells, Feature(**feature))
    assert reduced.index.equals(cells.index)
    assert reduced.dtype == "float64"
    np.testing.assert_array_equal(reduced, list(expected.values()))


def test_an_address_is_business_unless_its_provider_serves_consumers():
    private = [
        "a@gmail.com",
        " A@Yahoo.CO.UK ",
        "A <a@hotmail.it>",
        "a@web.de",
        "gmx.de",
        "private",
    ]
    business = ["gmail.com@example.org", "a@notgmail.com", "a@live.example.com", "business", "1.0"]
    unreadable = ["", None, "no address", "a@"]
    expected = dict.fromkeys(private, 0) | dict.fromkeys(business, 1)
    assert_reduced(expected | dict.fromkeys(unreadable, BLANK), encoding="email")


def test_more_consumer_providers_can_be_named():
    expected = {"a@post.example": 0, "a@example.com": 1}
    assert_reduced(expected, encoding="email", private_domains=["Post.example"])


def test_a_flag_is_one_named_value_or_else_a_yes():
    assert_reduced({"Email ": 1, "form": 0, "": BLANK}, encoding="flag", equals="email")
    assert_reduced({"True": 1, "1.0": 1, "won": 0, "False": 0}, encoding="flag", equals="yes")
    assert_reduced({"Yes": 1, "TRUE": 1, "0": 0, "no": 0, "maybe": BLANK}, encoding="flag")


def test_a_count_is_of_distinct_items():
    expected = {"SEO; ads;seo;": 2, "a,b|c": 3, "['a', 'b']": 2, "[]": 0, "": 0, None: 0}
    assert_reduced(expected, encoding="count")
    assert_reduced({"ads, paid + SEO": 2}, encoding="count", separator="+")


def test_an_address_is_not_kept_even_as_a_category():
    cells = pd.Series([" NA", "a@gmail.com", "b@example.com", "", "@handle"])
    reduced = reduce(cells, Feature(encoding="category"))
    assert reduced.fillna("blank").tolist() == ["NA", "private", "business", "blank", "@handle"]


@pytest.mark.parametrize("encoding", ["number", "flag", "category", "email", "count"])
def test_a_column_of_no_rows_or_only_blanks_is_reduced(encoding):
    for cells in ([], [None, None]):
        reduced = reduce(pd.Series(cells, dtype=object), Feature(encoding=encoding))
        assert len(reduced) == len(cells)
        assert not reduced.any()


def test_an_option_of_another_encoding_is_refused():
    with pytest.raises(ValidationError, match="`equals` goes with `flag`"):
        Feature(encoding="number", equals="1")
