import json

import numpy as np
import pandas as pd
import pycountry
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calfair.errors import DataError
from calfair.spelling import MISSING, Spellings, match


def unify(*values, spellings=None):
    return list((spellings or Spellings()).unify(pd.Series(values)))


def test_codes_and_names_of_a_country_are_one_group_under_the_commonest_spelling():
    spelled = ["DE", "DEU", "germany", "Germany ", "Germany", "Deutschland"]
    assert set(unify(*spelled, "Germany")) == {"Germany"}


def test_namibia_and_norway_are_countries_and_null_is_missing():
    groups = unify("NA", "NA", "Namibia", "NO", "NO", "NOR", "NULL", "", " ", None, "n/a")
    assert groups == ["NA"] * 3 + ["NO"] * 3 + [MISSING] * 5


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("CN", "CHN"),
        ("UK", "United Kingdom"),
        ("U.S.A.", "United States of America"),
        ("Turkey", "Türkiye"),
        ("Tu\u0308rkiye", "TR"),
        ("Cote d'Ivoire", "CIV"),
        ("The Netherlands", "NL"),
        ("Bosnia & Herzegovina", "BIH"),
        ("Österreich", "AT"),
    ],
)
def test_everyday_spellings_are_one_country(one, other):
    assert len(set(unify(one, other))) == 1


def test_no_two_countries_share_a_group():
    for field in ("alpha_2", "alpha_3", "name"):
        values = [getattr(country, field) for country in pycountry.countries]
        assert unify(*values) == values


@pytest.mark.parametrize(
    "values",
    [
        ["F", "M"],
        ["NA", "EMEA", "APAC", "LATAM"],
        ["Jan", "Feb", "Mar", "MA", "Apr", "Jun", "Jul"],
        ["none", "unknown", "primary"],
    ],
)
def test_attributes_that_are_not_countries_stay_as_they_are(values):
    assert unify(*values) == values


def test_case_and_padding_never_split_a_group():
    assert unify("Married", "Married", " married", "MARRIED\0") == ["Married"] * 4


def test_a_group_keeps_its_name_when_later_data_prefers_another_spelling():
    first = Spellings()
    unify("DE", "RS", spellings=first)
    later = Spellings(json.loads(json.dumps(first.known)))
    assert unify("Germany", "Germany", "Peru", "serbia", spellings=later) == [
        "DE",
        "DE",
        "Peru",
        "RS",
    ]


@given(st.lists(st.lists(st.sampled_from(["DE", "de", "Germany", "x", "y", "z", "NOR", "no", ""]))))
def test_a_value_has_the_same_group_in_every_batch(batches):
    spellings, seen = Spellings(), {}
    for batch in batches:
        for value, group in zip(batch, unify(*batch, spellings=spellings), strict=True):
            assert seen.setdefault(value, group) == group


def test_a_reference_is_found_under_any_spelling():
    spellings = Spellings()
    unify("PRT", "GBR", spellings=spellings)
    assert [spellings.find(name) for name in ("portugal", "UK", "Spain")] == ["PRT", "GBR", None]


def test_numbers_and_categoricals_keep_their_index():
    values = pd.Series([1.0, np.nan, 2.0], index=[7, 7, 3])
    for each in (values, values.astype("category")):
        groups = Spellings().unify(each)
        assert (list(groups), list(groups.index)) == (["1", MISSING, "2"], [7, 7, 3])


def test_values_match_a_models_own_spellings():
    matched = match(pd.Series(["germany", "CHN", "CN", "BR", None]), ["DE", "CN", "CHN"])
    assert list(matched.fillna("unseen")) == ["DE", "CHN", "CN", "unseen", "unseen"]


@pytest.mark.parametrize("count", [2_001, 300_000])
def test_a_column_of_ids_is_refused_as_the_wrong_column(count):
    with pytest.raises(DataError, match=rf"'lead' has {count:,} different values"):
        Spellings().unify(pd.Series(np.arange(count), name="lead"))
