"""A suite is judged on the source as it stands, however little of it is new."""

import json

from tests.monitor.shop import Shop, leads
from tests.sources.test_validation import rule

FRAME = leads(n=400, weeks=2)
COLUMNS = list(FRAME)
NEIGHBOUR = {"Germany": "Italy", "Italy": "Serbia", "Serbia": "Germany"}
TRUE = [
    rule("table_row_count_to_be_between", min_value=300, max_value=400),
    rule("table_columns_to_match_ordered_list", column_list=COLUMNS),
    rule("table_columns_to_match_set", column_set=sorted(COLUMNS)),
    rule("table_column_count_to_equal", value=len(COLUMNS)),
    rule("column_to_exist", "chance"),
    rule("column_mean_to_be_between", "score", max_value=0.6),
    rule("column_unique_value_count_to_be_between", "country", min_value=3),
    rule("column_values_to_be_between", "score", max_value=0.9, mostly=0.9),
    rule("column_values_to_be_unique", "id"),
    rule("column_values_to_be_between", "chance", max_value=1),
    rule("column_mean_to_be_between", "chance", max_value=0.6),
    rule("column_values_to_be_of_type", "created", type_="str"),
]


def shop_with(folder, *rules):
    (folder / "suite.json").write_text(json.dumps({"expectations": rules}))
    return Shop(folder, FRAME, validation={"suite": "suite.json"})


def test_true_rules_hold_when_one_row_is_corrected(tmp_path):
    shop = shop_with(tmp_path, *TRUE)
    assert shop.run(2).stopped is None
    highest = FRAME.loc[[FRAME["score"].idxmax()]]
    shop.export(highest.assign(country=highest["country"].map(NEIGHBOUR)), "leads-2.csv")
    result = shop.run(3)
    assert (result.stopped, result.rows.updated, result.rows.set_aside) == (None, 1, 0)
    assert [check.failed for check in result.checks] == [0] * len(TRUE)


def test_a_rule_about_the_table_fails_though_no_row_is_new(tmp_path):
    shop = shop_with(tmp_path, *TRUE[:2])
    shop.run(1)
    shop.export(FRAME[:200])
    assert "row count" in shop.run(2).stopped
    shop.export(FRAME.assign(more=1))
    assert "ordered list" in shop.run(3).stopped


def test_uniqueness_and_mostly_look_at_old_rows_and_set_aside_new_ones(tmp_path):
    share = (FRAME["score"] <= 0.95).mean()
    mostly = rule("column_values_to_be_between", "score", max_value=0.95, mostly=share)
    shop = shop_with(tmp_path, rule("column_values_to_be_unique", "created"), mostly)
    assert shop.run(2).rows.set_aside == 0
    new = leads(n=60, weeks=3, seed=1).assign(score=0.5)
    new.loc[0, "created"] = FRAME["created"][0]
    new.loc[[1, 2, 3], "score"] = 0.99
    shop.export(new, "leads-2.csv")
    assert sorted(shop.run(3).set_aside.values()) == [1, 3]
