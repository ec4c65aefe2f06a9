import pandas as pd
import pytest

from calfair.monitor.groups import default_of


@pytest.mark.parametrize(
    ("groups", "fixed", "expected"),
    [
        ({"DE": (105, 9), "FR": (95, 9)}, None, ("DE", False)),
        ({"DE": (200, 9), "FR": (95, 9)}, None, ("DE", True)),
        ({"DE": (1005, 9), "FR": (995, 9)}, None, ("DE", True)),
        ({"DE": (900, 9), "FR": (95, 9)}, "FR", ("FR", True)),
        ({"DE": (900, 0), "FR": (195, 9)}, "DE", ("FR", True)),
        ({"Unknown": (900, 9), "FR": (50, 9)}, "Unknown", ("FR", False)),
        ({"(missing)": (900, 9)}, None, (None, False)),
    ],
)
def test_the_default_reference_is_fixed_only_when_it_is_fit_and_clear(groups, fixed, expected):
    rows = [(name, *counts) for name, counts in groups.items()]
    assert default_of(pd.DataFrame(rows, columns=["group", "n", "selected"]), fixed) == expected


@pytest.mark.parametrize(
    "name", ["--None--", "(blank)", "[null]", "N.A.", "--", "ZZ", "Unassigned"]
)
def test_a_crms_word_for_no_answer_is_never_the_reference(name):
    for real in ("none", "NA", "A+", "€€", "60 and over"):
        counts = pd.DataFrame({"group": [name, real], "n": [900, 300], "selected": 10})
        assert default_of(counts, None)[0] == real
