import json
import shlex
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.config import load_monitor
from calfair.monitor.operations.leads import from_store
from calfair.sources.reader import OutcomeReader
from tests.sources.exports import Read


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def calfair(*words):
    return CliRunner().invoke(app, [str(word) for word in words])


def export(n=600):
    """A lead every 12 hours. A third are won, nine in ten of them within 20 days."""
    rng = np.random.default_rng(0)
    created = pd.date_range("2025-01-01 08:00", periods=n, freq="12h")
    won = rng.random(n) < 1 / 3
    delay = pd.to_timedelta(np.where(rng.random(n) < 0.96, rng.integers(1, 21, n), 60), "D")
    return pd.DataFrame(
        {
            "Owner ID": rng.integers(1, 9, n),
            "Lead ID": [f"{at:05}" for at in range(n)],
            "Last Modified": created + pd.Timedelta(days=1),
            "Created Date": created,
            "Email": [f"p{at}@example.com" for at in range(n)],
            "Land": rng.choice(["DE", "NO", "NA", "Serbia"], n),
            "Visits": rng.integers(0, 30, n),
            "Lead Score": rng.integers(0, 101, n),
            "Converted": np.where(won, "yes", ""),
            "Close Date": (created + delay).where(won),
        }
    )


def init(frame, *options, **saving):
    frame.to_csv("leads.csv", index=False, **saving)
    result = calfair("init", "leads.csv", *options)
    assert result.exit_code == 0, result.exception
    return load_monitor("monitor.yml"), result.output


def test_it_finds_the_roles_and_proposes_settings_from_the_data():
    monitor, output = init(export().drop(range(100, 139)))
    assert monitor.columns.model_dump(exclude_defaults=True) == {
        "id": "Lead ID",
        "time": "Created Date",
        "group": "Land",
        "outcome": "Converted",
        "outcome_time": "Close Date",
        "score": "Lead Score",
        "score_range": (0, 100),
        "segments": ["Owner ID"],
    }
    assert (monitor.outcomes.matures_after.days, monitor.source.stale_after.days) == (21, 40)
    assert monitor.outcomes.blank_means == "lost"
    assert "`decision.threshold`" in output.partition("could not decide")[2]


def test_what_it_writes_runs_as_it_is():
    init(export(100), sep=";", date_format="%d/%m/%Y %H:%M")
    result = calfair("run", "monitor.yml", "--as-of", "2025-02-21", "--json")
    assert len(json.loads(result.stdout)["groups"]) == 4
    assert len(from_store(load_monitor("monitor.yml"))) == 100


def test_where_losses_are_recorded_in_time_a_blank_is_unknown():
    leads = export()
    leads["Converted"] = leads["Converted"].replace("", "no")
    assert init(leads)[0].outcomes.blank_means == "unknown"


def test_where_losses_are_recorded_late_a_blank_is_lost():
    leads = export()
    leads["Converted"] = leads["Converted"].replace("", "no")
    leads["Close Date"] = leads["Close Date"].fillna(leads["Created Date"] + pd.Timedelta(days=90))
    assert init(leads)[0].outcomes.blank_means == "lost"


def test_a_column_of_stages_gets_its_winning_stage():
    leads = export().rename(columns={"Converted": "Status"})
    lost = np.resize(["Closed - Not Converted", "Won't buy", "Former customer"], len(leads))
    leads["Status"] = np.where(leads["Status"] == "yes", "Closed - Converted", lost)
    assert init(leads)[0].outcomes.positive == "Closed - Converted"


def test_it_notices_that_only_contacted_leads_are_ever_won():
    leads = export()
    leads["Contacted"] = (leads["Converted"] == "yes") | (leads["Lead Score"] > 70)
    monitor, _ = init(leads)
    assert (monitor.columns.decision, monitor.outcomes.observed_for) == ("Contacted", "selected")


def test_a_second_file_of_wins_is_joined_by_the_column_that_holds_the_ids():
    leads = export()
    wins = leads.loc[leads["Converted"] == "yes", ["Lead ID", "Close Date"]]
    wins.set_axis(["from", "signed"], axis=1).rename_axis("deal").to_csv("wins.csv")
    monitor, _ = init(leads.drop(columns=["Converted", "Close Date"]), "wins.csv")
    assert monitor.outcomes.matures_after.days == 21
    assert Read(monitor, reader=OutcomeReader).ids == list(wins["Lead ID"])


def test_without_scores_it_declares_features_and_points_to_train():
    monitor, output = init(export().drop(columns="Lead Score"))
    encodings = {name: feature.encoding for name, feature in monitor.model.features.items()}
    assert encodings == {
        "Land": "category",
        "Owner ID": "category",
        "Email": "email",
        "Visits": "number",
    }
    assert "calfair train monitor.yml" in output


def test_without_dates_it_gives_an_audit_command_that_works(tmp_path):
    export().select_dtypes(exclude="datetime").to_csv("my leads.csv", index=False)
    command = str(calfair("init", "my leads.csv").exception).splitlines()[-1]
    assert not (tmp_path / "monitor.yml").exists()
    result = calfair(*shlex.split(command)[1:], "--json")
    assert sum(group["n"] for group in json.loads(result.stdout)["groups"]) == 600


def test_ambiguous_dates_ask_for_the_option_and_keep_it():
    leads = export(20).drop(columns=["Close Date", "Last Modified"])
    leads.to_csv("leads.csv", index=False, date_format="%d/%m/%Y")
    assert "--date-order" in str(calfair("init", "leads.csv").exception)
    assert init(leads, "--date-order", "dmy", date_format="%d/%m/%Y")[0].source.date_order == "dmy"


@pytest.mark.parametrize("name", ["a: #b", "null", "NO", "x\ny", '"q"', "größe \x1b[31m"])
def test_any_column_name_survives_the_monitor_file(name):
    monitor, output = init(export(40).rename(columns={"Land": name}), "--group", name)
    assert len(Read(monitor).ids) == 40
    assert "\x1b" not in output


def test_it_replaces_no_file_unless_forced(tmp_path):
    (tmp_path / "monitor.yml").write_text("mine")
    export().to_csv("leads.csv", index=False)
    assert "--force" in str(calfair("init", "leads.csv").exception)
    assert (tmp_path / "monitor.yml").read_text() == "mine"
    assert init(export(), "--force")[0].name == "leads"


@pytest.mark.parametrize(
    ("file", "roles"),
    [
        ("compas.csv", ["id", "compas_screening_date", "race", "two_year_recid"]),
        ("bank-marketing.csv.gz", ["lead_id", "date", "marital", "y"]),
        ("hotel-bookings.csv.gz", ["booking_id", "booked_at", "country", "is_canceled"]),
    ],
)
def test_the_public_data_sets_get_their_documented_roles(real_data, file, roles):
    assert calfair("init", real_data / file).exit_code == 0
    columns = load_monitor("monitor.yml").columns
    assert [columns.id, columns.time, columns.group, columns.outcome] == roles


def test_it_proposes_segments_and_says_why_it_leaves_other_columns_out():
    number = np.arange(600)
    leads = export().assign(
        Channel=np.where(number % 3, "ads", "web"),
        Gender=np.where(number % 2, "f", "m"),
        Note=[f"rang on day {n}" for n in number],
        **{"Lost Reason": np.where(number % 5, "price", "")},
    )
    monitor, output = init(leads)
    assert monitor.columns.segments == ["Channel", "Owner ID"]
    assert "Note is an id or free text" in output and "Last Modified holds dates" in output


def test_a_category_of_hundreds_of_values_is_a_feature():
    leads = export(3000).drop(columns="Lead Score")
    monitor, _ = init(leads.assign(Page=[f"/offer/{n % 250}" for n in range(3000)]))
    assert monitor.model.features["Page"].encoding == "category"


def test_wins_that_were_exported_from_a_later_day_do_not_stretch_the_maturity():
    leads = export(1000)
    slow = leads["Created Date"][:300] + pd.Timedelta(days=250)
    leads["Close Date"] = leads["Close Date"].mask(leads.index < 300, slow)
    wins = leads[(leads["Converted"] == "yes") & (leads["Close Date"] > "2025-09-01")]
    wins[["Lead ID", "Close Date"]].to_csv("wins.csv", index=False)
    monitor, output = init(leads.drop(columns=["Converted", "Close Date"]), "wins.csv")
    assert monitor.outcomes.matures_after.days == 21
    assert "would count as lost" in output


def test_several_winning_stages_are_proposed_as_a_guess():
    leads = export()
    won = np.where(leads.index % 2, "Closed Won", "Closed Won Renewal")
    monitor, output = init(
        leads.assign(Converted=np.where(leads["Converted"] == "yes", won, "Lost"))
    )
    assert monitor.outcomes.positive == ["Closed Won", "Closed Won Renewal"]
    assert "`outcomes.positive`: a guess" in output


def test_a_dynamics_export_gets_the_complete_id_and_qualified_as_the_win():
    leads = export().drop(columns="Owner ID").rename(columns={"Lead ID": "(Do Not Modify) Lead"})
    leads["Status"] = np.where(leads.pop("Converted") == "yes", "Qualified", "Disqualified")
    leads["Account Number"] = [f"A{n}" * bool(n % 3) for n in leads.index]
    monitor, _ = init(leads)
    assert (monitor.columns.id, monitor.outcomes.positive) == ("(Do Not Modify) Lead", "Qualified")


def test_repeated_ids_and_rows_that_would_stop_a_run_are_pointed_out():
    leads = pd.concat([export(), export()[:200].assign(**{"Lead Score": None})])
    _, output = init(leads)
    assert "Lead ID repeats an earlier id in 200 rows" in output
    assert "would stop, as it cannot use 200 of 800 rows: Lead Score is blank" in output


def test_a_file_without_a_header_is_refused():
    export().to_csv("leads.csv", index=False, header=False)
    message = str(calfair("init", "leads.csv").exception)
    assert "header row" in message and "@" not in message


def test_without_dates_its_guesses_are_called_guesses_and_blank_scores_are_counted():
    rng = np.random.default_rng(0)
    chance = rng.random(400)
    table = {"race": rng.choice(["A", "B"], 400), "repaid": rng.random(400) < chance}
    table |= {"over_60": rng.random(400) < 0.3, "risk": np.where(np.arange(400) % 2, chance, None)}
    pd.DataFrame(table).to_csv("loans.csv", index=False)
    message = str(calfair("init", "loans.csv").exception)
    assert "outcome is a guess: 'repaid'" in message and "threshold is a guess" in message
    assert "200 of 400 rows, where risk is blank" in message


@pytest.mark.parametrize("rows", [("--table", "leads"), ("--query", "select *\nfrom leads")])
def test_it_proposes_from_a_table_or_a_query(tmp_path, rows):
    with closing(sqlite3.connect("crm.db")) as database:
        export().to_sql("leads", database, index=False)
    assert calfair("init", *rows, "--url", f"sqlite:///{tmp_path}/crm.db").exit_code == 0
    monitor = load_monitor("monitor.yml")
    assert (monitor.columns.id, len(Read(monitor).ids)) == ("Lead ID", 600)


def test_a_password_is_not_written_to_the_monitor_file(tmp_path):
    done = calfair("init", "--table", "leads", "--url", "sqlite://ana:hunter2@/crm.db")
    assert done.exit_code == 2 and "--conn-id" in done.output and "hunter2" not in done.output
    assert not (tmp_path / "monitor.yml").exists()


@pytest.mark.parametrize("name", ["is_lost", "not_converted"])
def test_a_flag_that_marks_a_loss_is_not_taken_for_the_win(name):
    leads = export(100)
    won = leads.pop("Converted") == "yes"
    monitor, output = init(leads.assign(**{name: ~won}))
    assert list(Read(monitor).rows["outcome"]) == list(won)
    assert "marks a loss" in output


def test_the_date_of_a_win_is_proposed_as_the_outcome_where_there_is_no_other():
    leads = export().rename(columns={"Close Date": "Became a Customer Date"})
    won = leads.pop("Converted") == "yes"
    monitor, output = init(leads)
    assert list(Read(monitor).rows["outcome"] == 1) == list(won)
    assert monitor.outcomes.matures_after.days == 21 and "counts as a win" in output


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"Created Date": "2150-01-01", "Close Date": None}, "dated in the future"),
        ({"Lead Score": lambda t: t["Lead Score"].mask(t["Converted"] == "yes", 500)}, "give the"),
    ],
)
def test_it_says_so_where_check_would_fail(change, reason):
    output = init(export().assign(**change))[1]
    assert reason in output.partition("A run would stop")[2]
    assert calfair("check", "monitor.yml").exit_code == 1


def test_a_numeric_attribute_gets_bands_and_one_bad_cell_does_not_hide_the_score():
    leads = export(60).assign(Age=range(20, 80), Staff=[">500"] * 5 + list(range(55)))
    leads["Lead Score"] = ["#REF!", *leads["Lead Score"][1:]]
    monitor, output = init(leads, "--group", "Age")
    assert (monitor.fairness.bands, monitor.columns.score) == ({"Age": [35, 50, 64]}, "Lead Score")
    assert "Staff holds numbers, but also text such as '>500'" in output
