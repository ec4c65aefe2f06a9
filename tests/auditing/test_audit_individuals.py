import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit

from calfair import CalfairError, audit
from tests.metrics.leads import by_name, cells


def population(n=2000):
    rng = np.random.default_rng(0)
    serbian = rng.random(n) < 0.3
    visits = rng.normal(size=n)
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "email": [f"lead{number}@example.com" for number in range(n)],
            "country": np.where(serbian, "Serbia", "Germany"),
            "visits": visits,
            "logins": rng.poisson(3, n),
            "called": (visits > 0.3) * 1,
            "won": (rng.random(n) < expit(1.5 * visits - 1.5 * serbian)) * 1,
        }
    )


LEADS = population()
SERBIAN = (LEADS.country == "Serbia").to_numpy()
LOGGED = {"group": "country", "outcome": "won", "decision": "called"}


def biased(table):
    return expit(table.visits - 2 * (table.country == "Serbia"))


def test_proxies_are_ranked_by_how_well_they_give_the_group_away():
    rng = np.random.default_rng(1)
    leads = LEADS.assign(
        city=[f"city {code}" for code in rng.integers(0, 30, len(LEADS)) + 30 * SERBIAN],
        hour=rng.normal(SERBIAN, 1),
        campaign=[f"c{code}" for code in rng.integers(0, 700, len(LEADS))],
    )
    found = audit(leads, **LOGGED, proxies=True).proxies
    aucs = {proxy.feature: proxy.auc for proxy in found.features}
    assert list(aucs)[:2] == ["city", "hour"] and not {"id", "email", "won"} & set(aucs)
    # Two normals one standard deviation apart have an AUC of Φ(1 / √2).
    expected = {"city": 1, "hour": 0.76, "campaign": 0.5, "visits": 0.5, "logins": 0.5}
    assert aucs == pytest.approx(expected, abs=0.04)


def test_features_that_tell_nothing_alone_can_tell_everything_together():
    coin = np.random.default_rng(1).random(len(LEADS)) < 0.5
    leads = LEADS.assign(a=coin, b=coin ^ SERBIAN)
    found = audit(leads, **LOGGED, proxies=True, features=["a", "b"]).proxies
    assert found.features[-1].auc < 0.55 and found.together.auc > 0.99


def test_similar_leads_show_a_gap_only_where_the_group_itself_decides():
    fair, unfair = (
        audit(leads, **LOGGED, individual=True).individual
        for leads in (LEADS, LEADS.assign(called=biased(LEADS) > 0.5))
    )
    assert fair.consistency > 0.97 > unfair.consistency
    assert fair.groups[1].gap.low <= 0 <= fair.groups[1].gap.high
    assert (unfair.groups[1].group, unfair.groups[1].gap.high < -0.35) == ("Serbia", True)


def test_too_few_rows_give_a_note_and_no_figure():
    result = audit(LEADS[:12], **LOGGED, proxies=True, individual=True)
    assert (result.proxies, result.individual) == (None, None)
    assert any("at least 20 rows" in note for note in result.notes)


def test_the_same_lead_is_scored_again_with_the_references_country():
    result = audit(LEADS, group="country", model=biased, threshold=0.5, individual=True)
    [swap] = result.individual.swaps
    gained = LEADS.visits[SERBIAN].between(0, 2).sum()
    assert (swap.group, swap.as_group, swap.gained, swap.lost) == ("Serbia", "Germany", gained, 0)


def test_a_function_that_gives_no_score_a_row_is_refused():
    with pytest.raises(CalfairError, match="one score a row"):
        audit(LEADS, group="country", model=lambda table: [0.5], threshold=0.5)


def test_a_saved_model_also_gives_delta_p_and_influence(tmp_path):
    inputs = pd.get_dummies(LEADS[["visits", "country"]], dtype=float)
    trees = xgboost.XGBClassifier(n_estimators=20, max_depth=2, n_jobs=1).fit(inputs, LEADS.won)
    trees.save_model(tmp_path / "model.json")
    roles = {"group": "country", "outcome": "won", "threshold": 0.5}
    result = audit(LEADS, **roles, model=tmp_path / "model.json", individual=True)

    phi = trees.get_booster().predict(xgboost.DMatrix(inputs), pred_contribs=True)
    score, without = expit(phi.sum(axis=1)), expit(phi[:, [0, 3]].sum(axis=1))
    serbia, missed = by_name(result)["Serbia"], SERBIAN & (score < 0.5) & (LEADS.won == 1)
    assert cells(result) == cells(audit(LEADS.assign(score=score), **roles, score="score"))
    influence = score[SERBIAN].mean() / without[SERBIAN].mean()
    assert serbia.metrics["influence"].value == pytest.approx(influence, abs=1e-4)
    change = (score - without)[missed].mean()
    assert serbia.delta_p.false_negatives.raw.value == pytest.approx(change, abs=1e-4)
    assert result.individual.swaps[0].gained > 100
