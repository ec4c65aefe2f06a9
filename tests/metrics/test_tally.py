import pandas as pd
import pytest

from calfair.metrics.assess import assess
from calfair.metrics.tally import tally
from tests.metrics.leads import explained

KEYS = ["day", "group"]


def summed(*tables):
    return pd.concat(tables).groupby(KEYS).sum().sort_index(axis=1).astype(float)


def test_counts_equal_a_plain_recount():
    rows = explained()
    queries = {
        "tp": "selected == 1 and label == 1",
        "fp": "selected == 1 and label == 0",
        "fn": "selected == 0 and label == 1",
        "tn": "selected == 0 and label == 0",
        "decided": "selected >= 0",
        "pending": "label == -1",
        "pending_selected": "label == -1 and selected == 1",
        "unresolved": "label == -2 or (selected == -1 and label >= 0)",
        "late_wins": "late_win",
    }
    counts = tally(rows, by=KEYS).set_index(KEYS)
    for name, query in queries.items():
        assert (
            counts[name].to_dict()
            == rows.eval(query).groupby([rows.day, rows.group]).sum().to_dict()
        )
    assert counts.bunch_selected.sum() == rows.query("selected == 1 and label >= 0").bunch.sum()
    assert counts["dp_all:form"].sum() == pytest.approx(rows["dp:form"].sum())


def test_tables_of_parts_add_up_to_the_table_of_the_whole():
    rows = explained()
    parts = [tally(part, by=KEYS) for part in (rows[:3], rows[3:3], rows[3:].sample(frac=1))]
    pd.testing.assert_frame_equal(summed(*parts), summed(tally(rows, by=KEYS)))


def test_a_group_that_is_taken_out_again_leaves_no_trace():
    rows = explained()
    gone = rows.group == "c"
    minus = (-tally(rows[gone][::-1], by=KEYS).set_index(KEYS)).reset_index()
    left, expected = assess(pd.concat([tally(rows, by=KEYS), minus])), assess(tally(rows[~gone]))
    assert [group.group for group in left.groups] == ["a", "b"]
    assert left.total_loss == expected.total_loss
    assert left.calibration.raw.ece == pytest.approx(expected.calibration.raw.ece)


def test_a_category_with_no_rows_is_no_group():
    rows = pd.DataFrame({"group": pd.Categorical(["b"], ["a", "b"]), "selected": [1]})
    assert tally(rows)[["group", "selected", "unresolved"]].values.tolist() == [["b", 1, 1]]
