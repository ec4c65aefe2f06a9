import pytest
import typer
from typer.testing import CliRunner

from calfair.cli.app import app

COMMANDS = typer.main.get_command(app).commands


def shown(*arguments):
    """As in a terminal of 80 columns, of which Click uses 78."""
    return CliRunner().invoke(app, [*arguments, "--help"], terminal_width=78).output


@pytest.mark.parametrize("name", ["audit", "init", "mitigate", "study"])
def test_a_long_list_of_options_is_grouped_by_job_and_loses_none(name):
    by_job, _, others = shown(name).partition("\nOther:\n")
    options = [each.opts[0] for each in COMMANDS[name].params if each.param_type_name == "option"]
    assert all(f"\n  {option}" in by_job for option in options)
    assert others.split()[:2] == ["-h,", "--help"]
