"""Propose a first monitor for a source: its settings, and what the data could not decide."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calfair.config.source import Columns, Source
from calfair.errors import DataError
from calfair.sources.infer import doubts
from calfair.sources.infer import settings as inferred
from calfair.sources.infer.features import judge
from calfair.sources.infer.profile import ColumnProfile, profile
from calfair.sources.infer.roles import Roles
from calfair.sources.infer.sample import name_of, read_sample
from calfair.sources.infer.settings import InferredSetting
from calfair.sources.parsing import cells
from calfair.sources.parsing.blocks import Reading
from calfair.sources.parsing.text import AmbiguousError


class NotMonitorableError(DataError):
    """A table lacks what a monitor needs, though an audit or a study may do with what it has."""

    def __init__(self, message: str, found: Roles, options: dict[str, Any]) -> None:
        super().__init__(message)
        self.guesses, self.options = found.doubts, options
        """Those of `calfair.audit` or, with no score and no decision, of a study."""


@dataclass
class Proposal:
    leads: Source
    wins: Path | None
    rows: int
    roles: dict[str, str]
    formats: dict[str, str]
    choices: dict[str, InferredSetting] = field(default_factory=dict)
    """By the setting's dotted name."""
    wins_id: str | None = None
    features: dict[str, str] = field(default_factory=dict)
    """Column to encoding, when there is a model to train."""
    segments: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The columns that the monitor will not read, and why."""
    never_negative: list[str] = field(default_factory=list)
    other_attributes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def propose(
    leads: Source,
    wins: Path | None = None,
    *,
    given: dict[str, str] | None = None,
    formats: dict[str, str] | None = None,
) -> Proposal:
    """`given` fixes some roles. `formats` holds `encoding`, `sheet`, `decimal` and `date_order`."""
    given, formats = given or {}, formats or {}
    own, notes = _profiled(leads, formats)
    second = _profiled(Source(path=str(wins)), formats | {"sheet": ""})[0] if wins else own
    for role, name in given.items():
        _assign_by_name(second if role == "outcome" else own, role, name)
    own.infer_for_leads(with_outcomes=not wins)
    if wins:
        second.infer_for_outcomes(own.roles.get("id"))
    _refuse_unmonitorable(own, second, name_of(leads), wins)
    assigned = second.roles | own.roles
    roles = {role: assigned[role].name for role in Columns.model_fields if role in assigned}
    rows = len(own.roles["time"].values)
    proposal = Proposal(leads, wins, rows, roles, formats, doubts=own.doubts, notes=notes)
    proposal.wins_id = second.roles["id"].name if wins else None
    proposal.other_attributes = [column.name for column in own.other_attributes]
    _choose_settings(proposal, own, second)
    if {"score", "decision"} & set(roles):
        _choose_segments(proposal, own)
    else:
        _choose_features(proposal, own)
    return proposal


def _profiled(source: Source, formats: dict[str, str]) -> tuple[Roles, list[str]]:
    table = read_sample(source, formats.get("encoding"), formats.get("sheet") or None)
    cell_formats = {key: formats.get(key) for key in ("decimal", "date_order")}
    return Roles(profile(table, name_of(source), **cell_formats)), table.attrs["notes"]


def _assign_by_name(found: Roles, role: str, name: str) -> None:
    at = Reading("The file", [name]).positions([column.name for column in found.spare])[name]
    found.assign(role, found.spare[at])


def _refuse_unmonitorable(own: Roles, second: Roles, name: str, wins: Path | None) -> None:
    lacks = {
        "time": f"{name} has no column of dates, which a monitor needs. If it has,",
        "id": f"Cannot tell which column of {name} tells leads apart. If one does,",
        "group": f"Cannot tell which column of {name} holds a group. If one does,",
    }
    for role, lack in lacks.items():
        if role not in own.roles:
            raise NotMonitorableError(f"{lack} name it with --{role}.", own, _single_look(own))
    if wins and "id" not in second.roles:
        raise DataError(f"No column of {wins.name} holds the ids in {own.roles['id'].name!r}.")
    if not (wins or {"score", "decision", "outcome"} & set(own.roles)):
        raise DataError(
            f"{name} seems to have no scores or decisions to judge, and no outcomes for "
            "`calfair train` to learn from. Name a column with --score or --outcome."
        )


def _single_look(own: Roles) -> dict[str, Any]:
    roles = ("group", "outcome", "score", "decision")
    options: dict[str, Any] = {role: own.roles[role].name for role in roles if role in own.roles}
    numbers = own.roles["score"].numbers if "score" in own.roles else None
    if own.wins_by_date:
        del options["outcome"]
    if numbers is not None and "group" in options and "decision" not in options:
        is_even = numbers.min() < 0.5 < numbers.max() <= 1
        options["threshold"] = 0.5 if is_even else float(f"{numbers.median():g}")
        own.doubts.append("The threshold is a guess. Give the cut that is in use.")
    return options | {"positive": _positive(own)}


def _choose_settings(proposal: Proposal, own: Roles, second: Roles) -> None:
    choices, leads = proposal.choices, _leads(proposal, own, second)
    choices["source.stale_after"] = _in_days(inferred.staleness(leads["time"]))
    if "score" in own.roles:
        choices["columns.score_range"] = inferred.score_range(_scores(own.roles["score"]))
    if proposal.wins or "outcome" in own.roles:
        maturity = inferred.maturity(leads)
        choices["outcomes.matures_after"] = _in_days(maturity)
        choices["outcomes.blank_means"] = inferred.meaning_of_blank(leads, maturity.value)
        choices["outcomes.observed_for"] = inferred.observed_for(leads)
        if not own.roles.keys() & {"score", "decision"}:
            proposal.doubts += doubts.about_training(leads, maturity.value)
    if positive := _positive(second):
        why = "a guess from the stages' names; any other stage counts as not won"
        why = "a guess, as the column's name says that it marks a loss" if second.inverted else why
        value = positive if len(positive) > 1 else positive[0]
        choices["outcomes.positive"] = InferredSetting(value, why, doubtful=True)
    if bands := inferred.bands(own.roles["group"].name, own.roles["group"].numbers):
        choices["fairness.bands"] = bands
    if second.unfavourable:
        why = "the name suggests that this outcome is a bad one"
        choices["outcomes.favourable"] = InferredSetting(False, why, doubtful=True)
    proposal.doubts += [f"`{key}`: {c.why}." for key, c in choices.items() if c.doubtful]
    proposal.doubts += _what_is_missing(proposal)


def _what_is_missing(proposal: Proposal) -> list[str]:
    has_outcomes, missing = proposal.wins or "outcome" in proposal.roles, []
    if not has_outcomes:
        missing.append("No column looks like an outcome, so only selection rates can be judged.")
    if "score" in proposal.roles and "decision" not in proposal.roles:
        fallback = "calfair picks the F2-best cut" if has_outcomes else "no lead has a decision"
        missing.append(f"`decision.threshold`: set the cut that is in use. Without it, {fallback}.")
    return missing


def _in_days(choice: InferredSetting) -> InferredSetting:
    return InferredSetting(f"{choice.value}d", choice.why, choice.doubtful)


def _positive(found: Roles) -> list[str]:
    outcome = found.roles.get("outcome")
    if not outcome or found.wins_by_date:
        return []
    return outcome.noes if found.inverted else [] if outcome.is_flag else outcome.wins


def _scores(column: ColumnProfile) -> pd.Series:
    scores = cells.to_numbers(column.values, decimal=column.decimal, highest=1).dropna()
    if scores.empty:
        raise DataError(f"Column {column.name!r} holds no numbers, so it cannot be the score.")
    return scores


def _leads(proposal: Proposal, own: Roles, second: Roles) -> pd.DataFrame:
    leads = _converted(proposal, own, "source")
    if leads["time"].isna().all():
        raise DataError(f"Column {own.roles['time'].name!r} holds no dates.")
    proposal.doubts += doubts.about_ids(leads["id"], own.roles["id"].name)
    if proposal.wins:
        outcomes = _converted(proposal, second, "outcomes.source")
        outcomes = outcomes if "outcome" in outcomes else outcomes.assign(outcome=1.0)
        proposal.doubts += doubts.about_wins(leads, outcomes)
        leads = leads.merge(outcomes.dropna(subset="id").drop_duplicates("id"), "left", "id")
    blank: dict[str, Any] = {
        "outcome": np.nan,
        "outcome_time": leads["time"].where(leads.index < 0),
    }
    return leads.assign(**{role: value for role, value in blank.items() if role not in leads})


def _converted(proposal: Proposal, found: Roles, section: str) -> pd.DataFrame:
    roles = found.roles
    columns = {"id": cells.to_ids(roles["id"].values)} | _times(proposal, roles, section)
    for role, positive in {"outcome": _positive(found), "decision": None}.items():
        if role in roles:
            columns[role] = cells.to_flags(roles[role].values, positive=positive)
    if found.wins_by_date:
        columns["outcome"] = columns["outcome_time"].notna().map({True: 1.0})
    return pd.DataFrame(columns)


def _times(
    proposal: Proposal, roles: dict[str, ColumnProfile], section: str
) -> dict[str, pd.Series]:
    """Either column may settle the order of day and month for both."""
    dated = {role: roles[role] for role in ("time", "outcome_time") if role in roles}
    memory: dict[str, str] = {}
    for column in dated.values():
        with suppress(AmbiguousError):
            column.times(memory)
    if "date_order" in memory and "date_order" not in proposal.formats:
        why = "as the dates in this file show"
        proposal.choices[f"{section}.date_order"] = InferredSetting(memory["date_order"], why)
    return {role: column.times(memory) for role, column in dated.items()}


def _choose_segments(proposal: Proposal, own: Roles) -> None:
    proposal.segments = [column.name for column in own.segments]
    for column in own.spare:
        if column.name in proposal.other_attributes:
            proposal.left_out[column.name] = "could be compared by, with `fairness.also`"
        elif column.name not in proposal.segments:
            verdict = judge(column)
            unused = "could explain gaps, in `columns.segments`"
            if isinstance(verdict, str) or verdict.encoding == "email":
                unused = verdict if isinstance(verdict, str) else "holds email addresses"
            proposal.left_out[column.name] = unused


def _choose_features(proposal: Proposal, own: Roles) -> None:
    is_banded = "fairness.bands" in proposal.choices
    proposal.features[own.roles["group"].name] = "number" if is_banded else "category"
    for column in own.spare:
        if isinstance(verdict := judge(column), str):
            proposal.left_out[column.name] = verdict
            continue
        is_flag = set(column.levels) <= {"0", "1", "yes", "no", "true", "false"}
        proposal.features[column.name] = "flag" if is_flag else verdict.encoding
        if not is_flag and column.numbers is not None and column.numbers.min() >= 0:
            proposal.never_negative.append(column.name)
    proposal.doubts.append("`model.features`: remove any that is not known when a lead is scored.")
