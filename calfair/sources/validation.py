"""A Great Expectations suite, applied to lead rows.

An expectation names a column by its role (`score`) or by its name in the source. Either way it
sees converted values: times in UTC, outcomes as 1 and 0, features in their reduced form.
"""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from datetime import tzinfo
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calfair.bundled import bundled
from calfair.config import Monitor
from calfair.errors import ConfigError, DataError
from calfair.results.run import Check
from calfair.schema import FEATURE, GROUPS
from calfair.sources.convert import Problems, role_columns
from calfair.sources.parsing.blocks import header_key
from calfair.sources.parsing.cells import to_times
from calfair.spelling import MISSING, match

DELAY = "days_to_outcome"
_ROLES = ("id", "time", "group", "outcome", "outcome_time", "score", "decision", "model", DELAY)
_COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")


def suite_text(monitor: Monitor) -> str:
    file = _suite_file(monitor)
    try:
        return file.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ConfigError(f"Cannot read the suite {file}: {why}.") from None


@dataclass(frozen=True)
class _Rule:
    type: str
    kwargs: dict[str, Any]
    name: str
    critical: bool = True
    """A rule of a lower `severity` is only counted."""

    @property
    def columns(self) -> list[str]:
        named = [self.kwargs[key] for key in _COLUMN_KEYS if key in self.kwargs]
        return [str(name) for names in named for name in np.atleast_1d(names)]


class Suite:
    def __init__(self, monitor: Monitor, rules: list[_Rule]) -> None:
        self._monitor, self._rules = monitor, rules
        self._file = _suite_file(monitor).name

    @classmethod
    def load(cls, monitor: Monitor) -> "Suite":
        """Checks the file's shape. What needs Great Expectations' import waits for `verify`."""
        try:
            rules = [_rule(entry) for entry in json.loads(suite_text(monitor))["expectations"]]
        except json.JSONDecodeError as error:
            raise ConfigError(f"{_suite_file(monitor)} is not valid JSON: {error}.") from None
        except (KeyError, TypeError, ValueError, AttributeError):
            raise ConfigError(
                f"{_suite_file(monitor)} should hold `expectations`, a list in which each has a "
                "`type` and `kwargs`."
            ) from None
        return cls(monitor, rules)

    def verify(self, features: Collection[str]) -> int:
        """Refuse an unknown expectation, argument or column, and count the rules that apply."""
        roles = self._roles(role_columns(self._monitor, features))
        for rule in self._rules:
            self._expectation(rule, rule.kwargs)
        return sum(self._applies(rule, roles) for rule in self._rules)

    def check(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Check]]:
        """The rows that fail, as `reason` and `value` under their index, and a count per rule."""
        features = [FEATURE.name(name) for name in FEATURE.columns(rows)]
        declared = role_columns(self._monitor, features)
        roles = self._roles(declared)
        rules = [rule for rule in self._rules if self._applies(rule, roles)]
        problems, checks = Problems(rows.index), []
        if not rules or rows.empty:
            return problems.frame(), []
        table = _table(rows, rules, roles, declared.values())
        for rule, result in zip(rules, self._validate(table, rules, roles), strict=True):
            failed = self._failed_rows(rule, result, table)
            shown = table[rule.columns[0]] if rule.columns else None
            problems.add(failed & rule.critical, f"expected: {rule.name}", shown)
            checks.append(Check(name=rule.name, failed=int(failed.sum()), checked=len(rows)))
        return problems.frame(), checks

    @staticmethod
    def _roles(declared: dict[str, str]) -> dict[str, str]:
        """From each name that a suite may use to its column of the rows. The user's names win."""
        roles = {header_key(role): role for role in declared}
        if "outcome_time" in declared:
            roles[header_key(DELAY)] = DELAY
        return roles | {header_key(name): role for role, name in reversed(declared.items())}

    def _applies(self, rule: _Rule, roles: dict[str, str]) -> bool:
        """A rule about a role that this monitor lacks is skipped, so suites can be shared."""
        absent = [name for name in rule.columns if header_key(name) not in roles]
        if unknown := [name for name in absent if name not in _ROLES]:
            raise ConfigError(
                f"{self._file} names the column {unknown[0]!r}, which the monitor does not read. "
                f"Use a declared column, a model feature or one of: {', '.join(_ROLES)}."
            )
        joined_later = (
            {"outcome", "outcome_time", DELAY} if self._monitor.outcomes.source else set()
        )
        return not absent and not joined_later & {roles[header_key(n)] for n in rule.columns}

    def _validate(
        self, table: pd.DataFrame, rules: list[_Rule], roles: dict[str, str]
    ) -> list[Any]:
        gx = _great_expectations()
        suite = gx.ExpectationSuite(name="calfair")
        batch = _batch_definition().get_batch({"dataframe": table})
        for at, rule in enumerate(rules):
            kwargs = _fitted(rule, table, roles, self._monitor.zone) | {"meta": {"at": at}}
            suite.expectations.append(self._expectation(rule, kwargs))
        results = batch.validate(suite, result_format="COMPLETE").results
        return sorted(results, key=lambda result: result.expectation_config.meta["at"])

    def _expectation(self, rule: _Rule, kwargs: dict[str, Any]) -> Any:
        """Built one by one: loaded as a suite, a misspelt type is only logged and dropped."""
        _great_expectations()
        from great_expectations.expectations import registry

        known = registry.list_registered_expectation_implementations()
        if rule.type not in known:
            nearest = get_close_matches(rule.type, known, n=1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            raise ConfigError(f"{self._file}: there is no expectation {rule.type!r}.{hint}")
        try:
            return registry.get_expectation_impl(rule.type)(**kwargs)
        except (ValueError, TypeError) as error:
            detail = " ".join(str(error).split("\n")[1:] or [str(error)])
            raise ConfigError(f"{self._file}: {rule.name}: {' '.join(detail.split())}") from None

    def _failed_rows(self, rule: _Rule, result: Any, table: pd.DataFrame) -> np.ndarray:
        if cause := _exception(result.exception_info):
            raise ConfigError(f"{self._file}: {rule.name} cannot be applied: {cause}")
        failed = np.zeros(len(table), bool)
        positions = result.result.get("unexpected_index_list")
        # With `mostly`, the rule is about the batch, and rows within its allowance are in order.
        if result.success:
            return failed
        if not positions and not rule.critical:
            return ~failed
        if not positions:
            raise DataError(f"The new rows fail a check of {self._file}. Expected: {rule.name}.")
        failed[positions] = True
        if rule.type.endswith(("values_to_be_unique", "columns_to_be_unique")):
            failed &= table.duplicated(rule.columns).to_numpy()
        return failed


def _suite_file(monitor: Monitor) -> Path:
    return Path(monitor.validation.suite or bundled("expectations") / "leads.json")


def _rule(entry: dict[str, Any]) -> _Rule:
    kind, kwargs = (
        str(entry.get("type") or entry["expectation_type"]),
        dict(entry.get("kwargs", {})),
    )
    kwargs.pop("result_format", None)
    return _Rule(
        kind,
        kwargs,
        str(entry.get("description") or _describe(kind, kwargs)),
        entry.get("severity", "critical") == "critical",
    )


def _describe(kind: str, kwargs: dict[str, Any]) -> str:
    """`score to be between (min_value 0, max_value 1)`."""
    columns = ", ".join(_Rule(kind, kwargs, "").columns)
    words = kind.removeprefix("expect_").removeprefix("column_").removeprefix("values_")
    given = {key: value for key, value in kwargs.items() if key not in _COLUMN_KEYS}
    arguments = ", ".join(f"{key} {value}" for key, value in given.items() if value is not None)
    detail = f" ({arguments[:80]}{'…' * (len(arguments) > 80)})" if arguments else ""
    return f"{columns} {words.replace('_', ' ')}{detail}".strip()


def _table(
    rows: pd.DataFrame, rules: list[_Rule], roles: dict[str, str], own: Collection[str]
) -> pd.DataFrame:
    """Under the source's own names, which row conditions use, and any others that rules give."""
    rows = rows.reset_index(drop=True)
    if DELAY in roles.values():
        rows[DELAY] = (rows["outcome_time"] - rows["time"]) / pd.Timedelta(days=1)
    for role in GROUPS.columns(rows):
        rows[role] = rows[role].mask(rows[role] == MISSING)
    names = [*own, *(name for rule in rules for name in rule.columns)]
    table = pd.DataFrame({name: rows[roles[header_key(name)]] for name in names}, copy=False)
    # Great Expectations does not know pandas' string type.
    typed = [name for rule in rules if "_type" in rule.type for name in rule.columns]
    return table.astype({name: object for name in typed if table[name].dtype == "str"})


def _fitted(
    rule: _Rule, table: pd.DataFrame, roles: dict[str, str], zone: tzinfo
) -> dict[str, Any]:
    """Its arguments read as cells are: `DE` also means `Germany`, and a date is a local time."""
    kwargs, column = dict(rule.kwargs), rule.kwargs.get("column")
    role = roles[header_key(column)] if column else ""
    if role in GROUPS and (listed := kwargs.get("value_set")):
        groups = pd.Series(table[column].dropna().unique())
        kwargs["value_set"] = [*listed, *groups[match(groups, listed).notna()]]
    if role in ("time", "outcome_time"):
        for bound in {"min_value", "max_value"} & {key for key in kwargs if kwargs[key]}:
            moment = to_times(pd.Series([kwargs[bound]], name=bound), zone=zone)[0]
            kwargs[bound] = kwargs[bound] if pd.isna(moment) else moment.to_pydatetime()
    return kwargs


def _exception(info: dict[str, Any] | None) -> str | None:
    """An expectation that raised lists no rows. Its report is flat, or nested under metric ids."""
    reports = [info, *info.values()] if info else []
    raised = [r for r in reports if isinstance(r, dict) or hasattr(r, "raised_exception")]
    messages = [r["exception_message"] for r in raised if r.get("raised_exception")]
    return str(messages[0]).partition("\n")[0][:200] if messages else None


def _great_expectations() -> Any:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations

    return great_expectations


@cache
def _batch_definition() -> Any:
    context = _great_expectations().get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("calfair").add_dataframe_asset("leads")
    return asset.add_batch_definition_whole_dataframe("new")
