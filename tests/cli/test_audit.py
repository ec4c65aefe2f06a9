import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from calfair.cli.app import app
from tests.metrics.leads import from_cells

ROLES = "--group group --outcome label --decision selected"


@pytest.fixture
def file(tmp_path):
    rows = from_cells(Germany=(120, 80, 80, 320), Serbia=(20, 80, 80, 220), Croatia=(1, 1, 1, 1))
    rows.to_csv(tmp_path / "leads.csv", index=False)
    return tmp_path / "leads.csv"


def invoke(file, options=""):
    return CliRunner().invoke(app, ["audit", str(file), *shlex.split(f"{ROLES} {options}")])


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 0),
        ("--fail-on breach", 3),
        ("--fail-on alert", 3),
        ("--fail-on breach --criterion accuracy", 0),
        ("--fail-on inconclusive --criterion accuracy", 3),
        ("--fail-on never", 2),
        ("--region Serbia", 2),
        ("--outcome selected", 2),
        ("--json --json", 0),
    ],
)
def test_a_finding_changes_the_exit_status_only_with_fail_on(file, options, status):
    assert invoke(file, options).exit_code == status


def test_json_is_strict_and_the_page_is_written_beside_it(file):
    page = file.parent / "out" / "audit.html"
    done = invoke(file, f"--json --html {page} --region 'Balkans=RS, HR' --fail-on breach")
    result = json.loads(done.stdout, parse_constant=pytest.fail)
    assert [(own["group"], own["n"]) for own in result["groups"]][1] == ("Balkans", 404)
    assert (done.exit_code, result["status"]) == (3, "alert")
    assert "Balkans" in page.read_text(encoding="utf-8")


def test_the_terminal_names_the_group_and_the_criteria(file):
    assert all(word in invoke(file).stdout for word in ("Serbia", "Equalized odds"))


def test_the_page_never_replaces_the_audited_file(file):
    before = file.read_bytes()
    assert invoke(file, f"--html {file}").exit_code == 1
    assert file.read_bytes() == before


def test_a_missing_file_is_one_line_and_status_1(tmp_path):
    command = [Path(sys.executable).with_name("calfair"), "audit", "absent.csv", *ROLES.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "absent.csv" in done.stderr
