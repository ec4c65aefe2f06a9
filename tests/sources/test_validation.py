import json
import os

import pandas as pd
import pytest

from calfair.config.model import Feature
from calfair.errors import ConfigError, DataError
from calfair.sources.reader import LeadReader
from calfair.sources.rules import Rule
from calfair.sources.validation import Suite
from tests.sources.exports import HEADER, ROWS, Read, csv, monitor, save


def rule(kind, column=None, **kwargs):
    return {"type": f"expect_{kind}", "kwargs": ({"column": column} if column else {}) | kwargs}


def failing(folder, *rules, rows=ROWS):
    """The ids that a suite sets aside, from rows whose index is not their position."""
    save(folder / "leads.csv", csv(rows))
    save(folder / "suite.json", json.dumps({"name": "own", "expectations": rules}))
    leads = monitor(folder, validation={"suite": "suite.json"})
    rows, problems = checked(leads)
    return sorted(rows["id"][problems.index])


def checked(leads):
    suite = Suite.load(leads)
    also = suite.undeclared_columns([])
    (chunk,) = LeadReader(leads, also=also)
    rows, cells = (part.rename(index=lambda at: 100 - at) for part in (chunk.rows, chunk.cells))
    whole = suite.check_table(LeadReader(leads, also=also), [])
    return rows, suite.check(rows, whole, cells)[0]


def test_the_default_suite_sets_aside_what_each_of_its_rules_names(tmp_path, capfd):
    good = ["L1", "2026-01-05 23:00", "DE", "1", "0.5", "2026-01-05"]
    bad = [["x" * 201, *good[1:]], ["1.23457E+15", *good[1:]]]
    rows = [good, *bad, [*good[:5], "2026-01-03"], [*good[:5], ""]]
    save(tmp_path / "leads.csv", csv(rows, [*HEADER, "closed"]))
    leads = monitor(tmp_path, columns={"outcome_time": "closed"})
    problems, checks = Suite.load(leads).check(Read(leads).rows)
    assert list(problems.index) == [1, 2, 3]
    assert [(check.failed, check.checked) for check in checks] == [(1, 5)] * 3
    assert problems["reason"].nunique() == 3
    assert capfd.readouterr() == ("", "")


def test_the_default_suite_fits_a_monitor_with_no_score_or_outcome(tmp_path):
    save(tmp_path / "leads.csv", csv())
    leads = monitor(tmp_path, columns={"score": None, "outcome": None, "decision": "won"})
    problems, checks = Suite.load(leads).check(Read(leads).rows)
    assert (len(problems), len(checks)) == (0, 2)


@pytest.mark.parametrize("name", ["id", "lead_id", "Lead ID"])
def test_a_suite_names_a_column_by_its_role_or_its_own_name(tmp_path, name):
    assert failing(tmp_path, rule("column_values_to_match_regex", name, regex="^L")) == ["007", "7"]


def test_a_suite_may_name_a_feature(tmp_path):
    save(tmp_path / "leads.csv", csv([[*ROWS[0], "3"], [*ROWS[1], "-1"]], [*HEADER, "visits"]))
    rules = [rule("column_values_to_be_between", "visits", min_value=0)]
    save(tmp_path / "suite.json", json.dumps({"expectations": rules}))
    leads = monitor(tmp_path, validation={"suite": "suite.json"})
    rows = Read(leads, features={"visits": Feature(encoding="number")}).rows
    problems, _ = Suite.load(leads).check(rows)
    assert problems.to_dict("index") == {
        1: {"reason": "expected: visits to be between (min_value 0)", "value": "-1"}
    }


def test_a_set_of_countries_covers_every_spelling(tmp_path):
    allowed = rule("column_values_to_be_in_set", "country", value_set=["Namibia", "TR"])
    assert failing(tmp_path, allowed) == ["7"]


def test_a_range_skips_blanks_and_a_blank_group_is_null(tmp_path):
    assert failing(tmp_path, rule("column_values_to_be_between", "won", min_value=1)) == ["7", "L4"]
    assert failing(tmp_path, rule("column_values_to_not_be_null", "won")) == ["L3"]
    assert failing(tmp_path, rule("column_values_to_not_be_null", "country")) == ["L4"]


def test_a_range_of_times_may_be_written_as_dates(tmp_path):
    since = rule("column_values_to_be_between", "created_at", min_value="2026-02-01")
    assert failing(tmp_path, since) == ["007", "7"]


def test_every_failing_row_is_listed_however_many(tmp_path):
    rows = [[str(at), *ROWS[0][1:]] for at in range(500)]
    low = rule("column_values_to_be_between", "score", max_value=0.5)
    assert len(failing(tmp_path, low, rows=rows)) == 500


def test_uniqueness_keeps_the_first_copy(tmp_path):
    unique = rule("column_values_to_be_unique", "won")
    assert failing(tmp_path, unique) == ["L4"]


def test_rows_within_the_allowance_of_mostly_are_kept(tmp_path):
    low = {"kind": "column_values_to_be_between", "column": "score", "max_value": 0.9}
    assert failing(tmp_path, rule(**low, mostly=0.7)) == []
    assert failing(tmp_path, rule(**low, mostly=0.8)) == ["L4"]


def test_a_row_condition_and_a_pair_of_columns_work(tmp_path):
    winners = {"type": "comparison", "column": {"name": "won"}, "operator": "==", "parameter": 1}
    high = rule("column_values_to_be_between", "score", min_value=0.8, row_condition=winners)
    assert failing(tmp_path, high) == ["007"]
    pair = rule(
        "column_pair_values_a_to_be_greater_than_b",
        column_A="score",
        column_B="outcome",
        ignore_row_if="either_value_is_missing",
    )
    assert failing(tmp_path, pair) == ["007"]


def test_text_is_of_type_str(tmp_path):
    typed = rule("column_values_to_be_in_type_list", "country", type_list=["str", "object"])
    assert failing(tmp_path, typed, rule("column_values_to_be_of_type", "id", type_="str")) == []


def test_a_failed_expectation_about_the_batch_stops_the_run(tmp_path):
    with pytest.raises(DataError, match=r"mean to be between \(max_value 0.1\)"):
        failing(tmp_path, rule("column_mean_to_be_between", "score", max_value=0.1))


def test_a_rule_of_lower_severity_sets_nothing_aside(tmp_path):
    rules = [
        rule(f"column_{of}_to_be_between", "score", max_value=0.1) for of in ("values", "mean")
    ]
    assert failing(tmp_path, *(each | {"severity": "warning"} for each in rules)) == []


def test_no_rows_pass_no_checks(tmp_path):
    save(tmp_path / "leads.csv", csv([]))
    assert Suite.load(monitor(tmp_path)).check(Read(monitor(tmp_path)).rows)[1] == []


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (
            rule("column_values_to_be_betwen", "score"),
            "Did you mean expect_column_values_to_be_between",
        ),
        (rule("column_values_to_be_between", "score", minimum=1), "minimum"),
        (rule("column_values_to_be_between", "score", max_value={"$PARAMETER": "top"}), "'top'"),
        (rule("column_values_to_be_between", "country", min_value=1), "cannot be applied"),
        (rule("column_values_to_match_regex", "id", regex="("), "cannot be applied"),
        ({"kwargs": {}}, "`type` and `kwargs`"),
    ],
)
def test_a_wrong_expectation_is_an_error_and_never_a_pass(tmp_path, wrong, message):
    with pytest.raises(ConfigError, match=message):
        failing(tmp_path, wrong)


def test_a_suite_that_is_missing_or_not_json_is_named(tmp_path):
    leads = monitor(tmp_path, validation={"suite": "suite.json"})
    with pytest.raises(ConfigError, match="Cannot read the suite"):
        Suite.load(leads)
    save(tmp_path / "suite.json", "{,")
    with pytest.raises(ConfigError, match=r"not valid JSON.*line 1"):
        Suite.load(leads)


def test_analytics_are_turned_off(tmp_path, monkeypatch):
    monkeypatch.delenv("GX_ANALYTICS_ENABLED")
    Suite.load(monitor(tmp_path)).verify([])
    assert os.environ["GX_ANALYTICS_ENABLED"] == "false"


SERBS = [
    [f"L{at}", "2026-01-05", name, "0", "0.9"] for at, name in enumerate(["Serbia", "RS", "DE"])
]


@pytest.mark.parametrize(
    "condition",
    [
        {"row_condition": 'country == "RS"', "condition_parser": "pandas"},
        {"row_condition": "country in ['SRB', 'IT']", "condition_parser": "pandas"},
        {"row_condition": 'col("country") == "RS"', "condition_parser": "great_expectations"},
        {
            "row_condition": {
                "type": "comparison",
                "column": {"name": "country"},
                "operator": "IN",
                "parameter": ["RS"],
            }
        },
    ],
)
def test_a_row_condition_may_use_any_spelling_of_a_country(tmp_path, condition):
    low = rule("column_values_to_be_between", "score", max_value=0.5, **condition)
    assert failing(tmp_path, low, rows=SERBS) == ["L0", "L1"]


def test_the_distinct_countries_may_be_listed_in_any_spelling(tmp_path):
    def exactly(*names):
        return rule("column_distinct_values_to_equal_set", "country", value_set=names)

    assert failing(tmp_path, exactly("RS", "Germany"), rows=SERBS) == []
    with pytest.raises(DataError):
        failing(tmp_path, exactly("RS", "Germany", "IT"), rows=SERBS)


def test_a_unique_id_keeps_the_first_of_two_identical_rows(tmp_path):
    unique = rule("column_values_to_be_unique", "id")
    assert failing(tmp_path, unique, rows=[*ROWS, ROWS[1]]) == ["7"]


TABLE = pd.DataFrame(
    {
        "lead_id": ["a@x.example", "b@x.example", "c", "d"],
        "created_at": pd.date_range("2026-01-14 23:00", periods=4, freq="h"),
        "country": ["Serbia", "Serbia", "RS", "DE"],
        "won": [0, 1, 0, 1],
        "score": [0.1, 0.2, 0.3, 0.4],
        "visits": [9, 10, 100, 2],
        "phone": ["+381 1", None, "none", "+49 2"],
        "opted_in": [True, False, True, True],
    }
)


def where(condition):
    low = {"max_value": 0, "row_condition": condition, "condition_parser": "pandas"}
    return rule("column_values_to_be_between", "score", **low)


def test_each_rule_fails_the_rows_that_great_expectations_fails_in_the_source(tmp_path):
    rules = [
        rule("column_values_to_match_regex", "country", regex="^[A-Z]{2}$"),
        rule("column_values_to_match_regex", "lead_id", regex="@"),
        rule("column_values_to_match_regex", "phone", regex=r"^\+"),
        rule("column_values_to_not_be_null", "phone", mostly=0.9),
        rule("column_values_to_be_in_set", "opted_in", value_set=[True]),
        rule("column_values_to_be_in_set", "visits", value_set=[9, 10]),
        rule("column_values_to_be_between", "visits", max_value={"$PARAMETER": "most"}),
        rule("column_mean_to_be_between", "visits", min_value=30, max_value=31),
        rule("column_values_to_be_of_type", "won", type_="int64"),
        rule("column_values_to_be_of_type", "score", type_="float64"),
        where('created_at > "2026-01-15"'),
        where("visits > 9 and opted_in == True"),
        where('country.str.startswith("R", na=False)'),
    ]
    suite = {"name": "own", "expectations": rules, "suite_parameters": {"most": 50}}
    save(tmp_path / "suite.json", json.dumps(suite))
    save(tmp_path / "leads.csv", TABLE.to_csv(index=False))
    settings = {"timezone": "Asia/Tokyo", "validation": {"suite": "suite.json"}}
    leads = monitor(tmp_path, columns={"segments": ["visits"]}, **settings)
    ours = Suite.load(leads)
    also = ours.undeclared_columns([])
    (chunk,) = LeadReader(leads, also=also)
    whole = ours.check_table(LeadReader(leads, also=also), [])
    problems, checks = ours.check(chunk.rows, whole, chunk.cells)
    failed = {check.name: check.failed for check in [*whole.checks, *checks]}

    import great_expectations as gx

    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("a").add_dataframe_asset("b")
    batch = asset.add_batch_definition_whole_dataframe("c").get_batch({"dataframe": TABLE})
    for entry in rules:
        alone = gx.ExpectationSuite(name="one", expectations=[entry])
        (theirs,) = batch.validate(alone, expectation_parameters={"most": 50}).results
        assert failed[Rule.of(entry).name] == theirs.result.get("unexpected_count", 0), entry
        assert theirs.success == (failed[Rule.of(entry).name] == 0)
    assert len(problems) == 4


def test_an_undeclared_column_must_exist_and_is_never_shown(tmp_path):
    phones = rule("column_values_to_match_regex", "phone", regex="^0")
    with pytest.raises(DataError, match="no column 'phone'"):
        failing(tmp_path, phones)
    save(tmp_path / "leads.csv", TABLE.to_csv(index=False))
    _, problems = checked(monitor(tmp_path, validation={"suite": "suite.json"}))
    assert list(problems["value"]) == [""] * 3
