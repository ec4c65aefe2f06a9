from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit
from sklearn.metrics import fbeta_score, roc_auc_score
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.config import load_monitor
from calfair.demo.leads import generate
from calfair.errors import ConfigError, ModelError
from calfair.features import reduce
from calfair.models.loading import load_model
from calfair.study.train import train

LEADS = generate(n=4_000, start="2024-01-01", end="2025-01-01", seed=3)
WON = LEADS.collaboration == 1
FEATURES = {
    "form": {"encoding": "flag", "equals": "email"},
    "email": "email",
    "country": "category",
    "projects": "count",
    "logins": "number",
    "number_of_visits": "number",
}
COLUMNS = {
    "id": "lead_id",
    "time": "created_at",
    "group": "country",
    "outcome": "collaboration",
    "outcome_time": "closed_at",
}


def monitor_in(folder, leads=LEADS, features=FEATURES, **sections):
    leads.to_csv(folder / "leads.csv", index=False)
    settings = {
        "name": "leads",
        "source": {"path": "leads.csv"},
        "columns": COLUMNS,
        "model": {"path": "model", "features": features},
    }
    (folder / "monitor.yml").write_text(yaml.safe_dump(settings | sections))
    return load_monitor(folder / "monitor.yml")


def test_the_command_saves_a_model_whose_cut_works_on_new_leads(tmp_path):
    monitor = monitor_in(tmp_path)
    result = CliRunner().invoke(app, ["train", str(monitor.file), "--until", "2024-10-31"])
    model = load_model(monitor.model)
    used = LEADS[LEADS.created_at < "2024-11-01"]
    new = generate(n=9_000, start="2025-01-01", end="2025-06-01", seed=4, exported="2026-01-01")
    inputs = pd.DataFrame({name: reduce(new[name], f) for name, f in model.features.items()})
    probability = expit(model.margins(inputs))

    assert f"{len(used):,} mature leads with {WON[used.index].sum()} wins" in result.output
    assert "leak" not in result.output
    assert model.trained_through == used.created_at.max()
    assert roc_auc_score(new.collaboration == 1, probability) > 0.9
    assert fbeta_score(new.collaboration == 1, probability >= model.cut, beta=2) > 0.6
    assert not (tmp_path / ".calfair").exists()
    assert not any(b"lead_0" in file.read_bytes() for file in (tmp_path / "model").iterdir())


def test_leads_still_pending_in_an_old_export_are_not_taken_for_losses(tmp_path):
    model = train(monitor_in(tmp_path)).model
    assert (
        datetime(2024, 12, 1, tzinfo=UTC)
        < model.trained_through
        < datetime(2024, 12, 2, tzinfo=UTC)
    )


def test_scores_are_out_of_fold(tmp_path):
    rng = np.random.default_rng(0)
    bunched = np.repeat(rng.random((2, len(LEADS) // 20)), 20, axis=1)
    noise = LEADS.assign(logins=bunched[0], collaboration=(bunched[1] < 0.3) * 1, closed_at=None)
    assert train(monitor_in(tmp_path, noise, {"logins": "number"})).auc < 0.62


def test_leaks_are_flagged_and_strong_features_are_not(tmp_path):
    half = np.arange(len(LEADS)) % 2 == 0
    leaky = LEADS.assign(
        stage=np.where(WON, "signed", "open"), deal_value=LEADS.logins.where(WON & half) + 1
    )
    features = FEATURES | {"stage": "category", "deal_value": "number"}
    warnings = train(monitor_in(tmp_path, leaky, features)).warnings
    assert {text.split("`")[1] for text in warnings if "leak" in text} == {"stage", "deal_value"}


def test_unworked_leads_are_left_out_where_only_selected_ones_have_outcomes(tmp_path):
    leads = LEADS.assign(called=(LEADS.logins > 3) * 1)
    monitor = monitor_in(
        tmp_path,
        leads,
        columns=COLUMNS | {"decision": "called"},
        outcomes={"observed_for": "selected"},
    )
    training = train(monitor, until="2024-10-31")
    assert training.leads == leads.called[leads.created_at < "2024-11-01"].sum()


@pytest.mark.parametrize(
    ("features", "until", "error", "message"),
    [
        ({}, None, ConfigError, "features:\n.*form:"),
        ({"closed_at": "number"}, None, ConfigError, "`closed_at` is not known when"),
        (FEATURES, "2024-01-10", ModelError, "needs 10 wins.* up to 2024-01-10"),
        (FEATURES, "last spring", ConfigError, "not a date"),
        ({"lead_id": "category"}, None, ModelError, "No value of `lead_id`"),
    ],
)
def test_what_cannot_be_trained_says_why_and_writes_nothing(
    features, until, error, message, tmp_path
):
    with pytest.raises(error, match=message):
        train(monitor_in(tmp_path, features=features), until=until)
    assert not (tmp_path / "model").exists()


def test_a_users_own_model_file_is_not_overwritten(tmp_path):
    (tmp_path / "model").write_text("mine")
    with pytest.raises(ModelError, match="left as it is"):
        train(monitor_in(tmp_path))
    assert (tmp_path / "model").read_text() == "mine"


def test_a_candidate_is_never_saved_over_the_live_model(tmp_path):
    with pytest.raises(ConfigError, match="where the live model is kept"):
        train(monitor_in(tmp_path), out=tmp_path / "other/../model")
