import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calfair import CalfairError, audit
from tests.metrics.leads import by_name, cells, export

ROLES = {"group": "country", "outcome": "won", "score": "score", "threshold": 0.5}
LEADS = export()


def titled(table, file):
    text = table.rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False)
    file.write_text(f"Leads export\n\n{text}\n\nTotal,{table.won.sum()},\n")


def percentages(table, file):
    table.assign(score=(table.score * 100).map("{:.1f}%".format)).to_csv(file, index=False)


SAVED = {
    "plain.csv.gz": lambda table, file: table.to_csv(file, index=False),
    "tabs.tsv": lambda table, file: table.to_csv(file, sep="\t"),
    "german.csv": lambda table, file: table.to_csv(
        file, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n", index=False
    ),
    "titled.csv": titled,
    "percentages.csv": percentages,
    "book.xlsx": lambda table, file: table.to_excel(file, index=False),
    "narrow.parquet": lambda table, file: table.astype({"score": "float32"}).to_parquet(file),
    "lines.jsonl": lambda table, file: table.to_json(file, orient="records", lines=True),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_result(name, tmp_path):
    SAVED[name](LEADS, tmp_path / name)
    result, clean = audit(tmp_path / name, **ROLES), audit(LEADS, **ROLES)
    assert (cells(result), result.rows) == (cells(clean), clean.rows)
    assert result.calibration.raw.brier == pytest.approx(clean.calibration.raw.brier)


@pytest.mark.parametrize(
    "frame",
    [
        LEADS.sample(frac=1, random_state=0),
        LEADS.set_axis([7] * len(LEADS)),
        LEADS.astype(object),
        LEADS.astype("category"),
        LEADS.astype({"won": bool}).convert_dtypes(),
        LEADS.convert_dtypes(dtype_backend="pyarrow"),
        LEADS.rename(columns=str.title),
    ],
)
def test_the_index_and_types_of_a_frame_change_nothing_and_are_not_changed(frame):
    before = frame.copy()
    assert cells(audit(frame, **ROLES)) == cells(audit(LEADS, **ROLES))
    pd.testing.assert_frame_equal(frame, before)


def test_country_spellings_are_one_group_and_blanks_are_a_visible_one(tmp_path):
    names = ["DE", "DEU", "germany", "Germany ", "DE", "NA", "NO", "", " "]
    pd.DataFrame({"country": names, "won": 1, "score": 0.9}).to_csv(tmp_path / "leads.csv")
    result = audit(tmp_path / "leads.csv", **ROLES, reference="Namibia")
    sizes = {group.group: group.n for group in result.groups}
    assert (sizes, result.reference) == ({"DE": 5, "(missing)": 2, "NA": 1, "NO": 1}, "NA")


@pytest.mark.parametrize("kinds", [["float32"], ["float32", "float64"], ["Float32"]])
@pytest.mark.parametrize("threshold", [0.7, np.float32(0.7)])
def test_a_float32_score_at_the_threshold_is_selected(kinds, threshold):
    leads = pd.DataFrame({"country": "DE", "won": 1, "score": [0.7, 0.6999999]})
    for kind in kinds:
        leads = leads.astype({"score": kind})
    assert cells(audit(leads, **ROLES | {"threshold": threshold})) == {"DE": (1, 0, 1, 0)}


def test_every_row_that_cannot_be_used_is_counted_with_its_reason(tmp_path):
    bad = "Germany,1,inf\nGermany,1,high\nGermany,1,\nGermany,1,1.7\nGermany,maybe,0.4\na,b,c,d,e\n"
    (tmp_path / "leads.csv").write_text(LEADS.to_csv(index=False) + bad + "Norway,1,-1\n")
    result = audit(tmp_path / "leads.csv", **ROLES)
    assert (result.rows.read, result.rows.used, result.rows.set_aside) == (407, 400, 7)
    assert result.set_aside == {
        "score is not a number": 2,
        "score is blank": 1,
        "score is outside 0 to 1": 2,
        "won is not won or lost": 1,
        "the row is empty or cannot be split into cells": 1,
    }
    assert result.groups == audit(LEADS, **ROLES).groups


def test_too_many_bad_rows_are_invalid_data_and_fail_every_gate():
    result = audit(LEADS.assign(score=LEADS.score.where(LEADS.index % 3 > 0)), **ROLES)
    assert (result.status, result.fails("breach")) == ("invalid_data", True)


def test_scores_that_spill_past_0_and_1_are_kept_as_another_scale():
    result = audit(LEADS.assign(score=LEADS.score * 1.1 - 0.05), **ROLES)
    assert (result.rows.set_aside, result.calibration) == (0, None)


@pytest.mark.parametrize(
    ("words", "positive"),
    [(["no", "yes"], None), (["Lost", " WON"], None), (["bad", "good"], "good"), ([2, 1], 1)],
)
def test_outcomes_can_be_words(words, positive):
    worded = LEADS.assign(won=np.array(words)[LEADS.won])
    assert cells(audit(worded, **ROLES, positive=positive)) == cells(audit(LEADS, **ROLES))


def test_a_class_of_unknown_words_is_asked_about_and_not_dropped():
    with pytest.raises(CalfairError, match=r"'no sale'.*--positive"):
        audit(LEADS.assign(won=np.where(LEADS.index < 2, "no sale", "won")), **ROLES)


def test_blank_outcomes_are_pending_unless_there_are_no_losses_at_all():
    some = audit(LEADS.assign(won=LEADS.won.where(LEADS.index >= 50)), **ROLES)
    assert sum(group.pending for group in some.groups) == 50
    wins_only = LEADS.assign(won=LEADS.won.where(LEADS.won == 1))
    assert cells(audit(wins_only, **ROLES)) == cells(audit(LEADS, **ROLES))
    assert audit(wins_only, **ROLES, blank_means="unknown").overall["ppv"].value is None


@pytest.mark.parametrize(
    "leads",
    [LEADS[:1], LEADS.assign(won=0), LEADS.assign(score=0.1), LEADS.assign(country="Germany")],
    ids=["one row", "one class", "none selected", "one group"],
)
def test_a_table_with_too_little_in_it_is_never_a_pass(leads):
    result = audit(leads, **ROLES)
    assert (result.status, result.rows.used) == ("inconclusive", len(leads))
    assert "NaN" not in result.model_dump_json()
    assert result.groups[0].group in result.html()


def test_only_a_header_is_no_data(tmp_path):
    (tmp_path / "leads.csv").write_text("country,won,score\n")
    result = audit(tmp_path / "leads.csv", **ROLES, reference="Germany", proxies=True)
    assert (result.status, result.groups, result.fails("breach")) == ("no_data", [], True)
    assert "No data" in result.html()


def test_a_blank_decision_is_not_a_no():
    leads = pd.DataFrame({"country": "DE", "called": ["yes", "no", "", None]})
    group = by_name(audit(leads, group="country", decision="called"))["DE"]
    assert (group.n, group.metrics["selection_rate"].value) == (4, 0.5)


@pytest.mark.parametrize("group", ["id", ["a", "b"]])
def test_too_many_groups_are_refused_with_the_limit(group):
    ids = np.arange(20_000)
    leads = pd.DataFrame({"id": ids, "a": ids % 100, "b": ids // 100, "called": 1})
    with pytest.raises(CalfairError, match="limit is 2,000"):
        audit(leads, group=group, decision="called")


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["DE", "rest", "highest", "", None, 7]),
            st.sampled_from([1, 0, "won", "", None]),
            st.sampled_from([0.0, 0.5, 1.0, 1e-300, 1e300, -1e308, 1e308, 7.0, np.inf, None]),
            st.sampled_from([1, 0, None]),
        ),
        max_size=12,
    ),
    st.sampled_from([{}, {"decision": "called"}, {"decision": "called", "threshold": None}]),
    st.sampled_from([None, "rest", "highest"]),
)
def test_any_table_gives_a_page_that_accounts_for_every_row_or_a_clear_error(
    rows, roles, reference
):
    leads = pd.DataFrame(rows, columns=["country", "won", "score", "called"])
    try:
        result = audit(leads, **ROLES | roles, reference=reference)
    except CalfairError as error:
        assert "holds no numbers" in str(error) or "No row can be used" in str(error)
        return
    counted = [g.tp + g.fp + g.fn + g.tn + g.pending + g.unresolved for g in result.groups]
    assert sum(counted) + sum(result.set_aside.values()) == result.rows.read == len(rows)
    assert result.status != "ok" and "nan" not in result.html().split()
