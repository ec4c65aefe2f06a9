"""Write a proposal as a commented monitor file and a suite."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from calfair.bundled import bundled
from calfair.config import Monitor, load_monitor
from calfair.config.source import Source
from calfair.errors import ConfigError
from calfair.sources.infer.proposal import Proposal
from calfair.sources.infer.sample import name_of
from calfair.words import printable

_COMMENT_COLUMN = 34
_ROLES = {
    "id": "one per lead; a later copy corrects an earlier one",
    "time": "when the lead was scored",
    "group": "what fairness is compared by",
    "outcome": "blank while unknown",
    "outcome_time": "when the outcome became known",
    "decision": "the decision really taken; wins over any threshold",
}
_CHANNELS = """\
# Secrets come from Airflow's connections, or from AIRFLOW_CONN_<ID> in the environment.
# notify:
#   - {type: email, to: [sales@example.com], conn_id: smtp_default}
#   - {type: slack, conn_id: slack_default}"""


def write(
    proposal: Proposal,
    file: Path,
    trial: Callable[[Monitor], tuple[list[str], bool]],
    *,
    name: str | None,
    force: bool,
) -> tuple[Path, bool]:
    """Write the files and try them. Returns the suite's path, and whether a run could read them.

    What `trial` finds is added to the proposal's doubts.
    """
    stem = "leads" if proposal.leads.query else name_of(proposal.leads)
    stem = re.sub(
        r"[-_ .]*\d[-_ .\d]*$", "", stem.partition(".")[0] if proposal.leads.path else stem
    )
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", name or stem).strip("_.-")[:100] or "leads"
    suite = file.parent / "expectations" / f"{name}.json"
    if not force and (taken := [path for path in (file, suite) if path.exists()]):
        raise ConfigError(f"{taken[0]} exists. Add --force to replace it, or choose another --out.")
    try:
        suite.parent.mkdir(parents=True, exist_ok=True)
        suite.write_text(json.dumps(_suite(proposal, name), indent=2) + "\n", "utf-8")
        file.write_text("\n".join(_lines(proposal, name, file.parent)) + "\n", "utf-8")
        found, runs = trial(load_monitor(file))
        proposal.doubts += found
        file.write_text("\n".join(_lines(proposal, name, file.parent)) + "\n", "utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {error.filename}: {error.strerror}.") from None
    return suite, runs


def _lines(proposal: Proposal, name: str, folder: Path) -> Iterator[str]:
    yield "# Proposed by `calfair init`. Relative paths start at this file."
    yield from (f"# TO CHECK {printable(doubt)}" for doubt in proposal.doubts)
    yield from (printable(f"# Not read: {n} {why}.") for n, why in proposal.left_out.items())
    yield _line("name", name)
    yield _line("schedule", "0 6 * * 1", "cron: Mondays at 06:00")
    yield _line("timezone", "UTC", "of the schedule, and of times that name no zone")
    yield "\nsource:"
    yield from _source(proposal, proposal.leads, folder, "source")
    yield "\ncolumns:"
    yield from (_line(f"  {r}", column, _ROLES.get(r, "")) for r, column in proposal.roles.items())
    yield from _chosen(proposal, "columns")
    if proposal.segments:
        yield _line("  segments", proposal.segments, "stored, to explain a gap")
    yield from _model(proposal)
    yield from _outcomes(proposal, folder)
    yield from _decision(proposal)
    yield from _fairness(proposal)
    yield "\nvalidation:"
    yield _line("  suite", f"expectations/{name}.json", "rows that fail it are set aside")
    yield _line("  max_bad_share", 0.1, "more than this stops the run")
    yield f"\n{_CHANNELS}"


def _source(proposal: Proposal, source: Source, folder: Path, section: str) -> Iterator[str]:
    indent = "  " * len(section.split("."))
    if source.path:
        shown = _from(folder, source.path)
        yield _line(f"{indent}path", shown, "or a pattern such as exports/*.csv")
    else:
        if file := re.fullmatch(r"sqlite:///([^/?][^?]*)", source.url or ""):
            source = source.model_copy(update={"url": f"sqlite:///{_from(folder, file[1])}"})
        for key, setting in source.model_dump(exclude_defaults=True).items():
            yield _line(f"{indent}{key}", setting)
        yield _line(f"{indent}# updated_at", "COLUMN", "with it, a run reads only changed rows")
    for key, value in proposal.formats.items():
        if key != "sheet" or section == "source":
            yield _line(f"{indent}{key}", value)
    yield from _chosen(proposal, section)


def _from(folder: Path, path: str) -> str:
    """A path as a monitor file in that folder names it."""
    relative = os.path.relpath(path, folder.absolute())
    return str(Path(path).absolute()) if relative.startswith("../..") else relative


def _model(proposal: Proposal) -> Iterator[str]:
    if proposal.features:
        yield "\nmodel:"
        yield _line("  path", "model/", "written by `calfair train`")
        yield "  features:"
        yield from (_line(f"    {_yaml(name)}", kind) for name, kind in proposal.features.items())


def _outcomes(proposal: Proposal, folder: Path) -> Iterator[str]:
    if chosen := list(_chosen(proposal, "outcomes")):
        yield from ["\noutcomes:", *chosen]
    if proposal.wins:
        yield "  source:"
        yield from _source(proposal, Source(path=str(proposal.wins)), folder, "outcomes.source")
        if proposal.wins_id != proposal.roles["id"]:
            yield f"    rename: {{{_yaml(proposal.wins_id)}: {_yaml(proposal.roles['id'])}}}"


def _decision(proposal: Proposal) -> Iterator[str]:
    if "decision" not in proposal.roles:
        scale = proposal.choices.get("columns.score_range")
        middle = sum(scale.value) / 2 if scale else 0.5
        yield "\ndecision:"
        yield _line("  # threshold", float(f"{middle:g}"), "a lead at or above it is selected")


def _fairness(proposal: Proposal) -> Iterator[str]:
    yield "\nfairness:"
    yield _line("  band", 0.8, "the four-fifths rule")
    yield _line("  # reference", "highest", "or a group's name; by default the largest group")
    yield from _chosen(proposal, "fairness")
    if proposal.other_attributes:
        yield _line("  # also", proposal.other_attributes, "more columns to compare by")


def _chosen(proposal: Proposal, section: str) -> Iterator[str]:
    for setting, choice in proposal.choices.items():
        where, _, key = setting.rpartition(".")
        if where == section:
            yield _line("  " * len(section.split(".")) + key, choice.value, choice.why)


def _line(key: str, value: object, comment: str = "") -> str:
    text = f"{key}: {_yaml(value)}"
    return f"{text:<{_COMMENT_COLUMN}} # {comment}" if comment else text


def _yaml(value: object) -> str:
    """JSON is YAML, and keeps any column name as it is."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str) and re.fullmatch(r"[\w./][\w./-]*( \w+)*", value) and value != "null":
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _suite(proposal: Proposal, name: str) -> dict[str, object]:
    default = json.loads((bundled("expectations") / "leads.json").read_bytes())
    own = [
        {
            "type": "expect_column_values_to_be_between",
            "description": f"{column} is not negative",
            "kwargs": {"column": column, "min_value": 0},
        }
        for column in proposal.never_negative
    ]
    return {"name": name, "expectations": default["expectations"] + own}
