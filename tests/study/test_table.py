import numpy as np
import pandas as pd
import pytest

from calfair.demo.leads import generate
from calfair.errors import ConfigError, DataError
from calfair.study.recipes import learner_named, train
from calfair.study.table import read

LEADS = generate(n=1500, start="2023-01-01", end="2024-01-01", exported="2025-01-01", seed=0)
LEADS = LEADS.drop(columns="true_probability")


def table(frame=LEADS, **options):
    return read(frame, **{"group": "country", "outcome": "collaboration"} | options)


def test_a_file_gets_the_papers_encodings_and_no_ids_dates_or_free_text(tmp_path):
    number = np.arange(len(LEADS))
    LEADS.assign(
        line=number + 2,
        customerId=number % 300,
        paid=number % 7,
        remark=[f"rang on day {n}, no answer" for n in number],
        town=[f"Town {n % 9}, Land {n % 3}" for n in number],
        owner=np.where(number % 50, "nobody", "someone@example.com"),
        plan="free",
        signed_up_at=1_600_000_000 + 977 * number,
        sentinel=np.where(number % 2, 1e300, 1),
        unused=None,
    ).to_csv(tmp_path / "leads.csv", index=False)
    found = table(tmp_path / "leads.csv", exclude=["logins"])
    assert {name: feature.encoding for name, feature in found.features.items()} == {
        **dict.fromkeys(["country", "form", "town"], "category"),
        **dict.fromkeys(["days_to_contact", "number_of_visits", "paid"], "number"),
        "email": "email",
        "projects": "count",
    }
    assert set(found.left_out) == {
        *("lead_id", "created_at", "closed_at", "line", "customerId"),
        *("remark", "owner", "plan", "unused", "logins", "signed_up_at", "sentinel"),
    }
    assert "@" not in found.leads.to_csv()
    assert found.trained_through == LEADS["created_at"].max()


def test_blank_outcomes_are_left_out_unless_they_mean_lost():
    known = table()
    assert len(known) == LEADS["collaboration"].count()
    assert "--blank-means lost" in known.notes[0]
    assert len(table(blank_means="lost")) == len(LEADS)


def test_groups_have_one_spelling_and_can_be_chosen_by_any():
    respelled = LEADS.assign(country=LEADS["country"].mask(LEADS.index % 9 == 0, "DE"))
    assert set(table(respelled, only=["DEU", "serbia"]).groups) == {"Germany", "Serbia"}


def test_a_long_table_is_sampled_at_its_own_outcome_rate_and_says_so():
    whole = table(blank_means="lost")
    sample = whole.within(1000, seed=0)
    assert len(sample) == 1000
    assert sample.labels.mean() == pytest.approx(whole.labels.mean(), abs=0.001)
    assert "1,000 of the 1,500" in sample.notes[0]


def test_a_column_that_gives_the_outcome_away_is_named():
    leaky = LEADS.assign(stage=np.where(LEADS["collaboration"] == 1, "signed", "open"))
    assert any("stage" in note for note in table(leaky).within(5000, seed=0).notes)


def test_a_row_with_many_blank_categories_is_scored_as_their_average():
    rng = np.random.default_rng(0)
    kinds = {f"kind{n}": rng.choice(list("abcdef"), len(LEADS)) for n in range(12)}
    rows = table(LEADS[["country", "collaboration"]].assign(**kinds), blank_means="lost")
    model = train(learner_named("logistic", 0), rows)
    blank = rows.leads.head(1).assign(**dict.fromkeys(kinds))
    each = [model.margins(blank.assign(**dict.fromkeys(kinds, kind))) for kind in "abcdef"]
    assert model.margins(blank) == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    ("frame", "options", "error", "message"),
    [
        (LEADS, {"group": "nation"}, DataError, "no column 'nation'"),
        (LEADS, {"group": "collaboration"}, ConfigError, "only one of"),
        (LEADS, {"outcome": "form"}, DataError, "--positive"),
        (LEADS, {"only": ["Peru"]}, ConfigError, "has only"),
        (LEADS.head(100), {}, DataError, "at least 10 of each"),
        (LEADS.head(0), {}, DataError, "at least 10 of each"),
        (LEADS.assign(country="Italy"), {}, DataError, "one group"),
        (pd.concat([LEADS, LEADS["form"]], axis=1), {}, DataError, "form"),
    ],
)
def test_a_table_that_cannot_be_studied_is_refused(frame, options, error, message):
    with pytest.raises(error, match=message):
        table(frame, **options)
