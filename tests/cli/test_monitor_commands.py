import csv
import json
import subprocess
import sys

import pytest

from calfair.cli.app import main
from tests.monitor.shop import Shop, leads


@pytest.fixture
def calfair(monkeypatch, capsys):
    """Gives the exit status, standard output and standard error."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["calfair", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, error = capsys.readouterr()
        code = stop.value.code
        return (1, out, error + code) if isinstance(code, str) else (code, out, error)

    return call


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_run_status_and_history_give_the_same_strict_json(tmp_path, calfair):
    file = Shop(tmp_path, leads()).file
    assert calfair("replay", file, "--from", "2026-01-12", "--to", "2026-01-26")[0] == 0
    code, out, _ = calfair("run", file, "--as-of", "2026-02-02T06:00", "--json")
    result = strict(out)
    assert (code, result["as_of"]) == (0, "2026-02-02T06:00:00Z")
    assert strict(calfair("status", file, "--json")[1]) == result
    history = [strict(line) for line in calfair("history", file, "--json")[1].splitlines()]
    assert [each["as_of"][:10] for each in history] == [
        "2026-01-12",
        "2026-01-19",
        "2026-01-26",
        "2026-02-02",
    ]
    assert history[-1] == result
    assert "Serbia" in calfair("status", file)[1]
    assert "2026-01-19" in calfair("history", file)[1]


def test_exit_statuses(tmp_path, calfair):
    shop = Shop(tmp_path, leads())
    assert calfair("status", shop.file)[0] == 1
    assert calfair("run")[0] == calfair("run", shop.file, "--fail-on", "rain")[0] == 2
    assert calfair("run", shop.file, "--as-of", "2026-01-13", "--fail-on", "alert")[0] == 0
    assert calfair("status", shop.file, "--fail-on", "alert,warming_up")[0] == 3
    shop.export(leads().drop(columns="country"))
    code, out, error = calfair("run", shop.file, "--as-of", "2026-01-20", "--json")
    assert (code, strict(out)["status"]) == (1, "invalid_data")
    assert "country" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--as-of", "03/04/2026"], "is not a date"),
        (["run", "--as-of", "2999-01-01"], "in the future"),
        (["replay", "--from", "2026-02-01", "--to", "2026-01-01"], "has no run from"),
        (["rollback"], "has not run yet"),
        (["explain", "L1"], "has not run yet"),
        (["forget", "L1"], "has not run yet"),
    ],
)
def test_a_wrong_request_gets_one_message_and_leaves_no_store(
    tmp_path, calfair, arguments, message
):
    shop = Shop(tmp_path, leads())
    code, out, error = calfair(arguments[0], shop.file, *arguments[1:])
    assert (code, out) == (1, "")
    assert message in error
    assert not shop.store.exists()


def test_a_run_that_cannot_deliver_still_shows_its_result(tmp_path, calfair):
    shop = Shop(tmp_path, leads(), notify=[{"type": "email", "to": "sales@example.com"}])
    code, out, error = calfair("run", shop.file, "--as-of", "2026-01-12", "--json")
    assert (code, strict(out)["status"]) == (1, "warming_up")
    assert "AIRFLOW_CONN_SMTP_DEFAULT" in error


def test_score_keeps_every_row_and_cell_and_runs_no_formula(tmp_path, calfair):
    shop, out = Shop(tmp_path), tmp_path / "calls.csv"
    (tmp_path / "new.csv").write_text("id;Score;selected\n007;0,5;=1+1\n008;0,49;-3\n009;high;NA\n")
    assert calfair("score", shop.file, tmp_path / "new.csv", "--out", out)[0] == 0
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["id", "Score", "selected (input)", "probability", "selected", "problem"]
    assert [row[:5] for row in rows] == [
        ["007", "0,5", "'=1+1", "0.5", "1"],
        ["008", "0,49", "-3", "0.49", "0"],
        ["009", "high", "NA", "", ""],
    ]
    assert "score" in rows[2][5]
    assert calfair("score", shop.file, out, "--out", out)[0] == 1


def test_explain_set_aside_and_forget(tmp_path, calfair):
    frame = leads()
    frame.loc[0, "score"], frame.loc[1, "score"] = 9, 0.25
    shop = Shop(tmp_path, frame)
    shop.run(3)
    said = calfair("explain", shop.file, "L0-00001")[1]
    assert "was not selected: its score, 0.25, is below the threshold 0.5." in said
    assert "it was set aside" in calfair("explain", shop.file, "L0-00000")[2]
    assert "leads.csv:2, id L0-00000: score is outside" in calfair("set-aside", shop.file)[1]
    shop.export(frame[:2], "erase.csv")
    assert "Erased 2 of 2" in calfair("forget", shop.file, "--file", tmp_path / "erase.csv")[1]
    assert strict(calfair("set-aside", shop.file, "--json")[1]) == []


@pytest.mark.parametrize(("command", "heavy"), [("--help", "pydantic"), ("status", "pandas")])
def test_quick_commands_import_no_heavy_library(tmp_path, command, heavy):
    shop = Shop(tmp_path, leads())
    shop.run(1)
    script = "from calfair.cli.app import main; main()"
    arguments = [sys.executable, "-X", "importtime", "-c", script, command, shop.file]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {heavy, "numpy", "airflow", "alembic"}
