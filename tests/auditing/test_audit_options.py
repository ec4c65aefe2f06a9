import inspect

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from typer.testing import CliRunner

from calfair import CalfairError, audit
from calfair.auditing.options import Options
from calfair.cli.app import app
from calfair.report.rendering import render
from tests.metrics.leads import by_name, cells, export, from_cells

ROLES = {"group": "country", "outcome": "won", "score": "score", "threshold": 0.5}
LOGGED = {"group": "group", "outcome": "label", "decision": "selected"}
MODELLED = {"group": "country", "outcome": "won", "threshold": 0.5}
RNG = np.random.default_rng(1)
LEADS = export().assign(
    plan=RNG.choice(["free", "pro", "team"], 400),
    opt=RNG.random(400) < 0.5,
    age=RNG.integers(18, 80, 400),
)
LEADS["won"] = (RNG.random(400) < expit(2 * LEADS.opt + (LEADS.plan == "pro") - 1.5)).astype(int)


def trees(file, columns):
    inputs = pd.get_dummies(LEADS[columns], dtype=float)
    fitted = xgboost.XGBClassifier(n_estimators=8, max_depth=2, n_jobs=1).fit(inputs, LEADS.won)
    file.parent.mkdir(exist_ok=True)
    fitted.save_model(file)
    return fitted.predict_proba(inputs)[:, 1]


def counts_of(scores):
    return cells(audit(LEADS.assign(score=scores), **ROLES))


def test_the_signature_shows_every_option():
    assert set(inspect.signature(audit).parameters) == {"frame", *Options.model_fields}


@pytest.mark.parametrize("convert", [pa.table, lambda table: pl.from_arrow(pa.table(table))])
def test_arrow_and_polars_tables_are_audited_like_frames(convert):
    assert audit(convert(LEADS), **ROLES) == audit(LEADS, **ROLES)


def test_columns_can_be_given_as_arrays():
    expected, both = cells(audit(LEADS, **ROLES)), np.column_stack([1 - LEADS.score, LEADS.score])
    for score in (LEADS.score.to_numpy(), list(LEADS.score), LEADS.score[::-1], both):
        roles = {"score": score, "group": LEADS.country.to_numpy(), "outcome": LEADS.won}
        assert cells(audit(LEADS[["plan"]], **ROLES | roles)) == expected


def test_a_fitted_pipeline_scores_as_at_home_and_gives_delta_p():
    encode = make_column_transformer(
        (OneHotEncoder(), ["country", "plan"]), remainder="passthrough"
    )
    inputs = LEADS[["country", "plan", "opt"]]
    pipeline = make_pipeline(encode, LogisticRegression()).fit(inputs, LEADS.won)
    result = audit(LEADS, **MODELLED, model=pipeline)
    assert cells(result) == counts_of(pipeline.predict_proba(inputs)[:, 1])
    assert set(result.delta_p) == {"country", "plan", "opt"}


def test_true_and_false_in_a_file_are_the_numbers_that_the_model_learned(tmp_path):
    scores = trees(tmp_path / "m.json", ["opt", "plan"])
    LEADS.to_csv(tmp_path / "leads.csv", index=False)
    result = audit(tmp_path / "leads.csv", **MODELLED, model=tmp_path / "m.json")
    assert cells(result) == counts_of(scores)


def test_a_declared_feature_is_read_by_its_encoding_and_a_bad_cell_is_set_aside(tmp_path):
    scores = trees(tmp_path / "m.json", ["opt", "plan"])
    worded = LEADS.assign(opt=np.where(LEADS.opt, "ja", "nein"))
    pd.concat([worded, worded[:1].assign(opt="perhaps")]).to_csv(tmp_path / "l.csv", index=False)
    result = audit(
        tmp_path / "l.csv", **MODELLED, model=tmp_path / "m.json", features={"opt": "flag"}
    )
    assert (cells(result), result.set_aside) == (counts_of(scores), {"opt is not yes or no": 1})
    words = f"audit {tmp_path}/l.csv --group country --outcome won --threshold 0.5 --json"
    done = CliRunner().invoke(app, f"{words} --model {tmp_path}/m.json --feature opt=flag")
    assert done.stdout.strip() == result.model_dump_json()


def test_each_of_two_models_has_its_own_decisions_and_influence(tmp_path):
    files = [tmp_path / "a" / "m.json", tmp_path / "b" / "m.json"]
    trees(files[0], ["opt", "country"]), trees(files[1], ["plan", "country"])
    both = audit(LEADS, **MODELLED, model=files)
    alone = [audit(LEADS, **MODELLED, model=file).groups for file in files]
    assert [table.groups for table in both.models] == alone and alone[0] != alone[1]


def test_influence_stands_beside_logged_decisions_only_if_the_model_made_them(tmp_path):
    scores = trees(tmp_path / "m.json", ["opt", "plan", "country"])
    roles = {"group": "country", "outcome": "won", "model": tmp_path / "m.json"}
    own, other = (audit(LEADS, **roles, decision=each >= 0.5) for each in (scores, LEADS.score))
    assert own.delta_p and own.groups[0].metrics["influence"].value
    assert not other.delta_p and other.groups[0].metrics["influence"].value is None
    assert "does not follow" in other.notes[0]


def test_several_values_can_be_positive():
    stage = np.where(LEADS.won, np.where(LEADS.opt, "Won", "Renewed"), "Dropped")
    result = audit(LEADS.assign(won=stage), **ROLES, positive=["won", "renewed"])
    assert cells(result) == cells(audit(LEADS, **ROLES))


def test_a_numeric_attribute_is_grouped_in_bands():
    result = audit(LEADS, **ROLES | {"group": "age"}, bands={"age": [30, 60]})
    names = ["under 30", "30 to under 60", "60 and over"]
    sizes = pd.cut(LEADS.age, [0, 30, 60, 200], right=False, labels=names).value_counts()
    assert {group.group: group.n for group in result.groups} == dict(sizes)


@pytest.mark.parametrize("blank", ["", "Unknown", "(other)", "prefer not to say"])
def test_a_blank_or_pooled_group_is_never_the_reference(blank):
    rows = from_cells(m=(0, 50, 0, 50), f=(0, 45, 0, 55), **{blank: (0, 210, 0, 90)})
    roles = {"group": "group", "decision": "selected"}
    highest = audit(rows, **roles, reference="highest")
    assert by_name(highest)["f"].metrics["selection_rate"].ratio == 0.9
    assert not highest.fails("outside") and audit(rows, **roles).reference in ("m", "f")


def test_a_group_that_is_never_selected_is_not_the_default_reference():
    result = audit(from_cells(big=(0, 0, 100, 400), small=(30, 30, 20, 120)), **LOGGED)
    assert (result.reference, result.criteria[0].breached) == ("small", ["big"])


def test_a_threshold_that_selects_nearly_everyone_does_not_pass():
    leads = export(3000).assign(score=lambda table: 1 + 99 * table.score)
    leads.loc[0, "score"] = 0
    result = audit(leads, **ROLES, criteria="selection_rate")
    assert result.fails("inconclusive") and "2,999 of 3,000" in " ".join(result.notes)


def test_a_member_of_a_region_that_matches_nothing_is_named():
    result = audit(LEADS, **ROLES, regions={"North": ["NO", "Sweeden"]})
    assert "'Sweeden'" in result.notes[0] and "'NO'" not in result.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": [1, "Renewd"]}, "has no 'Renewd'"),
        ({"selected": "yes"}, "no effect without --decision"),
        ({"features": ["plan"]}, "no effect without --proxies"),
        ({"bands": {"age": [30]}}, "not a --group"),
        ({"bands": {"country": [60, 30]}}, "rising"),
        ({"score": np.zeros(3)}, "for 400 rows"),
        ({"score": LEADS.score.set_axis(LEADS.index + 1)}, "index"),
        ({"segments": "won"}, "cannot split"),
    ],
)
def test_an_option_that_would_do_nothing_or_harm_is_refused(options, message):
    with pytest.raises(CalfairError, match=message):
        audit(LEADS, **ROLES | options)


@pytest.mark.parametrize("reference", ["a", "highest", "rest"])
def test_a_gap_is_split_into_mix_and_rate(reference, tmp_path):
    # Both groups win 50% by referral and 10% by ads, but b has more ads.
    rows = pd.concat(
        [
            from_cells(a=(40, 40, 0, 0), b=(10, 10, 0, 0)).assign(channel="referral"),
            from_cells(a=(2, 18, 0, 0), b=(8, 72, 0, 0)).assign(channel="<ads>"),
        ]
    ).assign(site="one")
    result = audit(rows, **LOGGED, reference=reference, segments=["channel", "site"])
    found = {
        s.column: (s.mix, s.rate) for s in result.splits if (s.group, s.metric) == ("b", "ppv")
    }
    assert found["channel"] == pytest.approx((-0.24, 0))
    assert found["site"] == pytest.approx((0, -0.24))
    assert "&lt;ads&gt;" in render("parts/split.html", audit=result)
    rows.to_csv(tmp_path / "l.csv", index=False)
    words = f"audit {tmp_path}/l.csv --group group --outcome label --decision selected"
    assert "−24" in CliRunner().invoke(app, f"{words} --segment channel").stdout


def test_polars_categories_and_a_named_index_are_columns_like_any_other():
    expected = audit(LEADS, **ROLES).groups
    coded = pl.from_pandas(LEADS).with_columns(pl.col("country").cast(pl.Categorical))
    assert audit(coded, **ROLES).groups == expected
    assert audit(LEADS.set_index("country"), **ROLES).groups == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"group": ["country", "country"]}, "--group names a column twice"),
        ({"score": ["score", "score"]}, "--score names a column twice"),
        ({"segments": ["plan", "plan"]}, "--segment names a column twice"),
        ({"allow_pickle": True}, "no effect without --model"),
        ({"sheet": "Leads"}, "no effect on a table"),
    ],
)
def test_an_option_that_repeats_or_does_nothing_is_refused(given, message):
    with pytest.raises(CalfairError, match=message):
        audit(LEADS, **ROLES | given)


def test_a_number_that_is_named_like_a_one_hot_column_is_read_as_a_number():
    leads = LEADS.assign(plan_age=LEADS["age"], country_Risk=LEADS["score"])
    table = pd.get_dummies(leads[["country", "plan", "plan_age", "country_Risk"]])
    own = LogisticRegression(max_iter=500).fit(table, leads["won"])
    expected = audit(leads, **MODELLED, score=own.predict_proba(table)).calibration.raw.brier
    assert audit(leads, **MODELLED, model=own).calibration.raw.brier == pytest.approx(expected)
