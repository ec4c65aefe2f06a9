"""The manual's commands and examples work, its links lead somewhere, and it names every setting."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import typer
import yaml
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.config import Monitor, load_monitor
from calfair.config.base import Section
from calfair.demo.leads import Drift, generate
from calfair.monitor.run import run
from calfair.schedule import now
from calfair.study.train import train
from tests import servers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FEATURES = ["logins", "number_of_visits"]
COLUMNS = {"id": "lead_id", "time": "created_at", "group": "country", "outcome": "won"}
# These take a minute, and tests/demo and tests/study run them. Here they are only parsed.
SLOW = ("demo", "study")


def blocks(page, language):
    text = page if isinstance(page, str) else page.read_text()
    found = re.findall(rf"^( *)```{language}\n(.*?)^ *```", text, re.M | re.S)
    return [re.sub(rf"(?m)^{indent}", "", block) for indent, block in found]


def commands(text):
    lines = text.replace("\\\n", " ").splitlines()
    starts = [line.partition(" > ")[0] for line in lines if line.strip().startswith("calfair ")]
    return [shlex.split(line, comments=True)[1:] for line in starts]


def parse(arguments):
    typer.main.get_command(app).commands[arguments[0]].make_context(arguments[0], arguments[1:])


@pytest.fixture(scope="module")
def export():
    """Generated leads up to today. Serbia's have lately stopped converting."""
    today = pd.Timestamp(now().date())
    span = {"start": "2025-01-01", "end": today}
    drift = Drift("Serbia", today - pd.Timedelta(weeks=35), 0.05)
    fair, leads = (generate(n=100_000, seed=1, drift=each, **span) for each in (None, drift))
    leads["score"] = fair["true_probability"]
    return leads.drop(columns="true_probability").rename(columns={"collaboration": "won"})


@pytest.fixture(scope="module")
def monitored(tmp_path_factory, export):
    """A folder with the export and a monitor that has run, and has Serbia's drift open."""
    folder = tmp_path_factory.mktemp("manual")
    export.to_csv(folder / "leads.csv", index=False)
    export.to_parquet(folder / "holdout.parquet")
    with servers.webhook() as hook:
        settings = {
            "name": "leads",
            "schedule": "0 6 1 * *",
            "source": {"path": "leads.csv"},
            "columns": COLUMNS,
            "model": {"path": "model", "features": dict.fromkeys([*FEATURES, "score"], "number")},
            "notify": [{"type": "webhook", "url": hook.url}],
        }
        (folder / "monitor.yml").write_text(yaml.safe_dump(settings))
        train(load_monitor(folder / "monitor.yml"), until="2025-06-30")
        run(load_monitor(folder / "monitor.yml"))
        yield folder


@pytest.fixture
def sandbox(monitored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(monitored, tmp_path / "sandbox"))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if commands("".join(blocks(p, "sh")))], ids=lambda p: p.name
)
def test_each_pages_commands_work_in_order(page, sandbox, request, monkeypatch):
    home = Path.cwd()
    for section in page.read_text().split("\n## "):
        monkeypatch.chdir(home)
        run_commands(section, request, monkeypatch)


def run_commands(section, request, monkeypatch):
    """From `init` on, they run in a folder that has only the export."""
    for arguments in commands("".join(blocks(section, "sh"))):
        if any("$CALFAIR_DATA" in argument for argument in arguments):
            monkeypatch.setenv("CALFAIR_DATA", str(request.getfixturevalue("real_data")))
        arguments = list(map(os.path.expandvars, arguments))
        if arguments[0] == "init":
            fresh = request.getfixturevalue("tmp_path_factory").mktemp("init")
            shutil.copy("leads.csv", fresh)
            monkeypatch.chdir(fresh)
        if arguments[0] in SLOW:
            parse(arguments)
            continue
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code in ((0, 3) if "--fail-on" in arguments else (0,)), done.output


@pytest.mark.parametrize("name", ["how-it-works.md", "audit.md", "demo.md"])
def test_python_examples_run(name, sandbox, export):
    pipeline = LogisticRegression().fit(export[FEATURES], np.nan_to_num(export["won"]))
    names = {"leads": export, "features": FEATURES, "pipeline": pipeline}
    examples = blocks(ROOT / "docs" / name, "python")
    assert examples
    for example in examples:
        exec(example, names)


@pytest.mark.parametrize("name", sorted(typer.main.get_command(app).commands))
def test_each_commands_help_has_examples_that_parse(name, sandbox):
    examples = commands(typer.main.get_command(app).commands[name].help.rpartition("\b")[2])
    assert name in [arguments[0] for arguments in examples]
    for arguments in examples:
        parse(arguments)


def test_help_lists_every_command_with_its_whole_summary():
    shown = " ".join(CliRunner().invoke(app, ["--help"]).output.split())
    for name, command in typer.main.get_command(app).commands.items():
        summary = command.help.splitlines()[0]
        assert summary.endswith(".")
        assert f"{name} {summary}" in shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_yaml_examples_are_valid_settings(page, tmp_path):
    base = {
        "name": "leads",
        "source": {"path": "a.csv"},
        "columns": COLUMNS | {"decision": "called"},
    }
    for block in blocks(page, "yaml"):
        # A block may show several forms of one section, or one more channel.
        for example in (
            re.split(r"(?m)^(?=source:)", block) if block.count("source: {") > 2 else [block]
        ):
            given = yaml.safe_load(example) or {}
            given = {"notify": given} if isinstance(given, list) else given
            if "scrape_configs" not in given:
                (tmp_path / "monitor.yml").write_text(yaml.safe_dump(base | given))
                assert load_monitor(tmp_path / "monitor.yml").name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]


def settings_of(kind):
    if isinstance(kind, type) and issubclass(kind, Section):
        for name, field in kind.model_fields.items():
            yield from (name, *settings_of(field.annotation))
    for part in get_args(kind):
        yield from settings_of(part)


def test_the_manual_names_every_setting_and_command():
    manual = "".join(page.read_text() for page in PAGES)
    assert [
        name for name in settings_of(Monitor) if not re.search(rf"[`.]{name}[`:.]", manual)
    ] == []
    commands = typer.main.get_command(app).commands
    assert [name for name in commands if f"calfair {name}" not in manual] == []
