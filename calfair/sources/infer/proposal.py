"""A first monitor for a data file: its settings, and what the data could not decide."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calfair.config.source import Columns
from calfair.errors import DataError
from calfair.sources.infer import settings as inferred
from calfair.sources.infer.features import judge
from calfair.sources.infer.profile import ColumnProfile, profile
from calfair.sources.infer.roles import Casting
from calfair.sources.infer.settings import InferredSetting
from calfair.sources.parsing import cells
from calfair.sources.parsing.blocks import Reading
from calfair.sources.parsing.files import read_table
from calfair.sources.parsing.text import AmbiguousError

_ROWS_READ = 500_000


@dataclass
class Proposal:
    leads: Path
    wins: Path | None
    rows: int
    roles: dict[str, str]
    formats: dict[str, str]
    choices: dict[str, InferredSetting] = field(default_factory=dict)
    """By the setting's dotted name."""
    wins_id: str | None = None
    features: dict[str, str] = field(default_factory=dict)
    """Column to encoding, when there is a model to train."""
    never_negative: list[str] = field(default_factory=list)
    other_attributes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def propose(
    leads: Path,
    wins: Path | None = None,
    *,
    given: dict[str, str] | None = None,
    formats: dict[str, str] | None = None,
) -> Proposal:
    """`given` fixes some roles. `formats` holds `encoding`, `sheet`, `decimal` and `date_order`."""
    given, formats = given or {}, formats or {}
    own, notes = _casting(leads, formats)
    second = _casting(wins, formats | {"sheet": ""})[0] if wins else own
    for role, name in given.items():
        _cast_by_name(second if role == "outcome" else own, role, name)
    own.cast_leads(with_outcomes=not wins)
    if wins:
        second.cast_outcomes(own.roles.get("id"))
    _refuse_unmonitorable(own, second, leads, wins)
    cast = second.roles | own.roles
    roles = {role: cast[role].name for role in Columns.model_fields if role in cast}
    rows = len(own.roles["time"].values)
    proposal = Proposal(leads, wins, rows, roles, formats, doubts=own.doubts, notes=notes)
    proposal.wins_id = second.roles["id"].name if wins else None
    proposal.other_attributes = [column.name for column in own.other_attributes]
    _choose_settings(proposal, own, second)
    if not {"score", "decision"} & set(roles):
        _choose_features(proposal, own)
    return proposal


def _casting(file: Path, formats: dict[str, str]) -> tuple[Casting, list[str]]:
    table = read_table(
        file, encoding=formats.get("encoding"), sheet=formats.get("sheet") or None, limit=_ROWS_READ
    )
    cell_formats = {key: formats.get(key) for key in ("decimal", "date_order")}
    return Casting(profile(table, file.name, **cell_formats)), table.attrs["notes"]


def _cast_by_name(casting: Casting, role: str, name: str) -> None:
    at = Reading("The file", [name]).positions([column.name for column in casting.spare])[name]
    casting.cast(role, casting.spare[at])


def _refuse_unmonitorable(own: Casting, second: Casting, leads: Path, wins: Path | None) -> None:
    if "time" not in own.roles:
        raise DataError(
            f"{leads.name} has no column of dates, which a monitor needs (if it has, name it with "
            f"--time). For a single look at it, run:\n  {_single_look(own, leads)}"
        )
    for role, what in {"id": "tells leads apart", "group": "holds a group"}.items():
        if role not in own.roles:
            raise DataError(
                f"Cannot tell which column of {leads.name} {what}. Name it with --{role}. "
                f"For a single look at the file, run:\n  {_single_look(own, leads)}"
            )
    if wins and "id" not in second.roles:
        raise DataError(f"No column of {wins.name} holds the ids in {own.roles['id'].name!r}.")
    if not (wins or {"score", "decision", "outcome"} & set(own.roles)):
        raise DataError(
            f"{leads.name} seems to have no scores or decisions to judge, and no outcomes for "
            "`calfair train` to learn from. Name a column with --score or --outcome."
        )


def _single_look(own: Casting, file: Path) -> str:
    names = {role: column.name for role, column in own.roles.items()}
    judged = [role for role in ("score", "decision") if role in names][:1]
    words = ["calfair", "audit" if judged else "study", str(file)]
    for role in ["group", *["outcome"] * ("outcome" in names or not judged), *judged]:
        words += [f"--{role}", names.get(role, "COLUMN")]
    numbers = own.roles["score"].numbers if "score" in names else None
    if numbers is not None:
        words += ["--threshold", "0.5" if numbers.max() <= 1 else f"{numbers.median():g}"]
    return "".join(c if c.isprintable() else "?" for c in shlex.join(words))


def _choose_settings(proposal: Proposal, own: Casting, second: Casting) -> None:
    choices, leads = proposal.choices, _leads(proposal, own, second)
    choices["source.stale_after"] = _in_days(inferred.staleness(leads["time"]))
    if "score" in own.roles:
        choices["columns.score_range"] = inferred.score_range(_scores(own.roles["score"]))
    if proposal.wins or "outcome" in own.roles:
        maturity = inferred.maturity(leads)
        choices["outcomes.matures_after"] = _in_days(maturity)
        choices["outcomes.blank_means"] = inferred.meaning_of_blank(leads, maturity.value)
        choices["outcomes.observed_for"] = inferred.observed_for(leads)
    if positive := _positive(second):
        choices["outcomes.positive"] = InferredSetting(
            positive, "any other stage counts as not won"
        )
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


def _positive(casting: Casting) -> str | None:
    outcome = casting.roles.get("outcome")
    return outcome.win if outcome and not outcome.is_flag else None


def _scores(column: ColumnProfile) -> pd.Series:
    scores = cells.to_numbers(column.values, decimal=column.decimal, highest=1).dropna()
    if scores.empty:
        raise DataError(f"Column {column.name!r} holds no numbers, so it cannot be the score.")
    return scores


def _leads(proposal: Proposal, own: Casting, second: Casting) -> pd.DataFrame:
    leads = _converted(proposal, own, "source")
    if leads["time"].isna().all():
        raise DataError(f"Column {own.roles['time'].name!r} holds no dates.")
    if proposal.wins:
        outcomes = _converted(proposal, second, "outcomes.source")
        outcomes = outcomes if "outcome" in outcomes else outcomes.assign(outcome=1.0)
        leads = leads.merge(outcomes.dropna(subset="id").drop_duplicates("id"), "left", "id")
    blank: dict[str, Any] = {
        "outcome": np.nan,
        "outcome_time": leads["time"].where(leads.index < 0),
    }
    return leads.assign(**{role: value for role, value in blank.items() if role not in leads})


def _converted(proposal: Proposal, casting: Casting, section: str) -> pd.DataFrame:
    roles = casting.roles
    columns = {"id": cells.to_ids(roles["id"].values)} | _times(proposal, roles, section)
    for role, positive in {"outcome": _positive(casting), "decision": None}.items():
        if role in roles:
            columns[role] = cells.to_flags(roles[role].values, positive=positive)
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
    if memory:
        why = "as the dates in this file show"
        proposal.choices[f"{section}.date_order"] = InferredSetting(memory["date_order"], why)
    return {role: column.times(memory) for role, column in dated.items()}


def _choose_features(proposal: Proposal, own: Casting) -> None:
    proposal.features[own.roles["group"].name] = "category"
    for column in own.spare:
        if isinstance(verdict := judge(column), str):
            continue
        is_flag = set(column.levels) <= {"0", "1", "yes", "no", "true", "false"}
        proposal.features[column.name] = "flag" if is_flag else verdict.encoding
        if not is_flag and column.numbers is not None and column.numbers.min() >= 0:
            proposal.never_negative.append(column.name)
    proposal.doubts.append("`model.features`: remove any that is not known when a lead is scored.")
