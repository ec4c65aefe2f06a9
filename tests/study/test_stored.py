"""From a monitor's stored leads to a remedy, and back into the monitor."""

import re

import numpy as np
import pandas as pd
import pytest
import xgboost
import yaml
from scipy.special import expit, logit

from calfair.errors import ConfigError, DataError
from calfair.study.stored import read_monitor
from tests.monitor.shop import MATURES, Shop, leads, week
from tests.study.commands import calfair, strict, try_only


def marked_down():
    """Serbia's leads win as often as others, but are scored far lower."""
    frame = leads(4000, weeks=8)
    return frame.assign(
        score=expit(logit(frame["score"]) - 1.5 * (frame["country"] == "Serbia")),
        closed=frame["created"],
    )


def serbias_share(shop, after):
    rows = shop.leads().query("time > @after")
    rates = rows.groupby("group")["selected"].mean()
    return rates["Serbia"] / rates["Germany"]


def test_a_monitor_runs_the_remedy_saved_from_its_own_leads(monkeypatch, tmp_path):
    try_only(monkeypatch, "reweighting", "group_cutoffs")
    frame, out = marked_down(), tmp_path / "fix"
    shop = Shop(tmp_path, frame, schedule="0 6 */28 * *")
    first = shop.run(5)
    ran = calfair("mitigate", shop.file, "--allow-attribute", "--out", out)
    result = strict((out / "mitigate.json").read_text())
    by_method = {each["method"]: each for each in result["candidates"]}
    assert set(by_method) == {"none", "group_cutoffs"}
    assert result["data"]["rows"] == (frame["created"] + MATURES <= first.as_of).sum()
    assert by_method["none"]["selection_rate"] == pytest.approx(
        np.mean(frame["score"] >= 0.5), abs=0.03
    )
    assert serbias_share(shop, week(0)) < 0.5

    cutoffs = by_method["group_cutoffs"]["cutoffs"]
    assert logit(cutoffs["Germany"]) - logit(cutoffs["Serbia"]) == pytest.approx(1.5, abs=0.4)

    told = yaml.safe_load("\n".join(line for line in ran.stdout.splitlines() if ": {" in line))
    shop.configure(**told)
    assert shop.run(8).groups[0].metrics["influence"].value is not None
    assert 0.75 < serbias_share(shop, week(5)) < 1.3

    served = shop.leads()
    assert (served["selected"] == (served["x:score"] >= served["group"].map(cutoffs))).all()

    with pytest.raises(ConfigError, match="could be replaced"):
        calfair("mitigate", shop.file, "--out", out)
    again = strict(calfair("mitigate", shop.file, "--json", "--out", tmp_path / "again").stdout)
    assert again["baseline"] == "the monitor's model"
    assert again["data"]["rows"] == frame["created"].between(week(3), week(6)).sum()
    assert {each["method"] for each in again["candidates"]} == {*by_method, "reweighting"}


def test_outcomes_of_selected_leads_alone_cannot_judge_a_remedy(tmp_path):
    shop = Shop(tmp_path, leads(), outcomes={"observed_for": "selected"})
    shop.run(3)
    with pytest.raises(DataError, match="Only selected leads"):
        read_monitor(shop.monitor)


def test_after_a_drift_it_offers_to_leave_out_the_leads_before_it(tmp_path):
    frame = leads(6000, weeks=20)
    soured = (frame["country"] == "Serbia") & (frame["created"] > week(13))
    soured &= frame.index % 4 > 0  # With no wins at all, it would be a fault in the data.
    shop = Shop(tmp_path, frame.assign(won=frame["won"].mask(soured, 0), closed=frame["created"]))
    shop.run(20)
    since = re.search(r"--since (\S+)", " ".join(read_monitor(shop.monitor)[0].notes))[1]
    table, _ = read_monitor(shop.monitor, since=since)
    assert len(table) == frame["created"].between(pd.Timestamp(since, tz="UTC"), week(18)).sum()
    assert len(table) < len(frame) / 2
    assert "--since" not in " ".join(table.notes)


def test_a_table_needs_its_columns_named_and_a_monitor_refuses_them():
    assert calfair("mitigate", "leads.csv").exit_code == 2
    assert "settles this itself" in calfair("mitigate", "monitor.yml", "--group=country").stderr


@pytest.mark.parametrize("has_model", [True, False])
def test_no_remedy_is_saved_that_would_have_to_band_the_attribute(monkeypatch, tmp_path, has_model):
    try_only(monkeypatch, "reweighting", "group_cutoffs")
    frame, out = marked_down(), tmp_path / "fix"
    frame["age"] = np.where(frame["country"] == "Serbia", 60, 30) + np.arange(len(frame)) % 9
    columns = {"group": "age", "score": None if has_model else "score"}
    shop = Shop(tmp_path, frame, schedule="0 6 1 1 *", columns=columns)
    shop.configure(fairness={"bands": {"age": [50]}, "reference": "under 50"})
    if has_model:
        rows = xgboost.DMatrix(frame[["score", "age"]], frame["score"])
        xgboost.train({"objective": "binary:logistic"}, rows).save_model(tmp_path / "model.json")
        shop.configure(model={"path": "model.json"})
    shop.run(5)
    ran = calfair("mitigate", shop.file, "--allow-attribute", "--json", "--out", out)
    result = strict(ran.stdout)
    remedy = "reweighting" if has_model else "group_cutoffs"
    assert {each["method"] for each in result["candidates"]} == {"none", remedy}
    assert {each["group"] for each in result["tables"]["none"]["groups"]} == {
        "under 50",
        "50 and over",
    }
    assert not (out / "group_cutoffs").exists()
    assert has_model or result["recommended"] == "group_cutoffs"
