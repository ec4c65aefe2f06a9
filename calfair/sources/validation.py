"""Apply a Great Expectations suite to lead rows.

An expectation names a column by its role (`score`) or by its name in the source. `RuleValues`
decides which form of that column it sees.
"""

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from calfair.bundled import bundled
from calfair.config import Monitor
from calfair.errors import ConfigError, DataError
from calfair.results.run import Check
from calfair.schema import FEATURE
from calfair.sources.convert import Problems, role_columns
from calfair.sources.feed import HEADER
from calfair.sources.parsing.blocks import header_key
from calfair.sources.rule_values import DELAY, RuleValues
from calfair.sources.rules import Rule

if TYPE_CHECKING:
    from calfair.sources.reader import LeadReader

_ROLES = ("id", "time", "group", "outcome", "outcome_time", "score", "decision", "model", DELAY)


def suite_text(monitor: Monitor) -> str:
    file = _suite_file(monitor)
    try:
        return file.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ConfigError(f"Cannot read the suite {file}: {why}.") from None


@dataclass(frozen=True)
class TableVerdict:
    """What the rules that need the whole table found in it."""

    checks: list[Check]
    """Of the rules that name no rows, such as one on a mean."""
    rows: dict[Rule, tuple[np.ndarray, np.ndarray]]
    """For each other rule, the hashes of the rows that fail it, and of their twins that pass."""


class Suite:
    def __init__(self, monitor: Monitor, rules: list[Rule]) -> None:
        self._monitor, self._rules = monitor, rules
        self._file = _suite_file(monitor).name

    @classmethod
    def load(cls, monitor: Monitor) -> "Suite":
        """Checks the file's shape. What needs Great Expectations' import waits for `verify`."""
        try:
            suite = json.loads(suite_text(monitor))
            rules = [Rule.of(entry) for entry in suite["expectations"]]
        except json.JSONDecodeError as error:
            raise ConfigError(f"{_suite_file(monitor)} is not valid JSON: {error}.") from None
        except (KeyError, TypeError, ValueError, AttributeError):
            raise ConfigError(
                f"{_suite_file(monitor)} should hold `expectations`, a list in which each has a "
                "`type` and `kwargs`."
            ) from None
        parameters, file = suite.get("suite_parameters") or {}, _suite_file(monitor).name
        return cls(monitor, [_with_parameters(rule, parameters, file) for rule in rules])

    def verify(self, features: Collection[str]) -> int:
        """Refuse an unknown expectation or argument, and count the rules that apply."""
        roles = self._roles(role_columns(self._monitor, features))
        for rule in self._rules:
            self._expectation(rule, rule.kwargs)
        return len(self._applying(roles))

    def undeclared_columns(self, features: Collection[str]) -> list[str]:
        """The source's columns that only the suite names. They are read, and never stored."""
        roles = self._roles(role_columns(self._monitor, features))
        return [name for name in _names(self._applying(roles)) if header_key(name) not in roles]

    def check_table(self, source: "LeadReader", features: Collection[str]) -> TableVerdict:
        """Apply the rules that need the whole table. `source` is read only if there are any.

        A critical one that fails and names no rows raises `DataError`.
        """
        roles = self._roles(role_columns(self._monitor, features))
        rules = [rule for rule in self._applying(roles) if rule.needs_whole_table]
        if not rules:
            return TableVerdict([], {})
        parts, origins = [], []
        for chunk in source:
            parts.append(self._values(chunk.rows, chunk.cells, rules, roles))
            origins.append(chunk.origin)
        if not parts:
            return TableVerdict([], {})
        values, checks, rows = RuleValues.latest(parts, origins), [], {}
        results = self._validate(values, rules, source.cursor.position.get(HEADER, []))
        for rule, result in results.items():
            failed = self._failed_rows(rule, result, values)
            if "unexpected_index_list" in result.result:
                hashes = values.identities(rule)
                rows[rule] = hashes[failed], np.intersect1d(hashes[failed], hashes[~failed])
            else:
                checks.append(Check(name=rule.name, failed=int(failed.sum()), checked=len(failed)))
        return TableVerdict(checks, rows)

    def check(
        self,
        rows: pd.DataFrame,
        whole: TableVerdict | None = None,
        cells: pd.DataFrame | None = None,
    ) -> tuple[pd.DataFrame, list[Check]]:
        """The rows that fail, as `reason` and `value` under their index, and a count per rule.

        Rules that need the whole table are applied as `whole` found, and otherwise left out.
        `cells` are those of the chunk that the rows came from.
        """
        features = [FEATURE.name(name) for name in FEATURE.columns(rows)]
        roles = self._roles(role_columns(self._monitor, features))
        judged = whole.rows if whole else {}
        rules = [r for r in self._applying(roles) if r in judged or not r.needs_whole_table]
        problems, checks = Problems(rows.index), []
        if not rules or rows.empty:
            return problems.frame(), []
        values = self._values(rows, rows[[]] if cells is None else cells, rules, roles)
        results = self._validate(values, [rule for rule in rules if rule not in judged])
        for rule in rules:
            if rule in judged:
                failed = _among(values.identities(rule), *judged[rule])
            else:
                failed = self._failed_rows(rule, results[rule], values)
            # A row that is set aside is stored, so it shows only what the store may hold.
            shown = values.converted.get(rule.columns[0]) if rule.columns else None
            problems.add(failed & rule.critical, f"expected: {rule.name}", shown)
            checks.append(Check(name=rule.name, failed=int(failed.sum()), checked=len(rows)))
        return problems.frame(), checks

    def _values(
        self, rows: pd.DataFrame, cells: pd.DataFrame, rules: list[Rule], roles: dict[str, str]
    ) -> RuleValues:
        names = _names(rules)
        known = {*roles, *map(header_key, cells)}
        if unread := [name for name in names if header_key(name) not in known]:
            raise ConfigError(f"{self._file} names the column {unread[0]!r}, which was not read.")
        return RuleValues.of(self._monitor, rows, cells, names, roles)

    @staticmethod
    def _roles(declared: dict[str, str]) -> dict[str, str]:
        """From each name that a suite may use to its column of the rows. The user's names win."""
        roles = {header_key(role): role for role in declared}
        if "outcome_time" in declared:
            roles[header_key(DELAY)] = DELAY
        return roles | {header_key(name): role for role, name in reversed(declared.items())}

    def _applying(self, roles: dict[str, str]) -> list[Rule]:
        return [rule for rule in self._rules if self._applies(rule, roles)]

    def _applies(self, rule: Rule, roles: dict[str, str]) -> bool:
        """A rule about a role that this monitor lacks is skipped, so suites can be shared."""
        absent = [name for name in rule.columns if header_key(name) not in roles]
        if rule.is_about_header and "column" not in rule.kwargs:
            return True
        later = {"outcome", "outcome_time", DELAY} if self._monitor.outcomes.source else set()
        is_joined_later = any(roles.get(header_key(name)) in later for name in rule.columns)
        return not is_joined_later and not any(name in _ROLES for name in absent)

    def _validate(
        self, values: RuleValues, rules: list[Rule], header: Sequence[str] = ()
    ) -> dict[Rule, Any]:
        """Each rule's result. Those without a row condition share one pass over the table."""
        results: dict[Rule, Any] = {}
        for rule in rules:
            if rule.is_about_header:
                table = rule.header_table(list(header), values.roles)
                results |= self._run(table, {rule: rule.kwargs})
            elif rule.condition_columns:
                results |= self._run(*_judged(values, [rule], values.conditioned(rule)))
        plain = [rule for rule in rules if rule not in results]
        return results | (self._run(*_judged(values, plain, {})) if plain else {})

    def _run(self, table: pd.DataFrame, arguments: dict[Rule, dict[str, Any]]) -> dict[Rule, Any]:
        """With a validator of its own: a data source's batch would hash the table twice."""
        rules = list(arguments)
        configurations = [
            self._expectation(rule, arguments[rule] | {"meta": {"at": at}}).configuration
            for at, rule in enumerate(rules)
        ]
        results = _validator(table).graph_validate(configurations, {"result_format": "COMPLETE"})
        return {rules[result.expectation_config.meta["at"]]: result for result in results}

    def _expectation(self, rule: Rule, kwargs: dict[str, Any]) -> Any:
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

    def _failed_rows(self, rule: Rule, result: Any, values: RuleValues) -> np.ndarray:
        if cause := _exception(result.exception_info):
            raise ConfigError(f"{self._file}: {rule.name} cannot be applied: {cause}")
        failed = np.zeros(len(values.ids), bool)
        positions = result.result.get("unexpected_index_list")
        # With `mostly`, the rule is about the batch, and rows within its allowance are in order.
        if result.success:
            return failed
        if not positions and not rule.critical:
            return ~failed
        if not positions:
            raise DataError(f"The source fails a check of {self._file}. Expected: {rule.name}.")
        failed[positions] = True
        if rule.type.endswith(("values_to_be_unique", "columns_to_be_unique")):
            compared = pd.DataFrame({name: values.judged(rule, name) for name in rule.columns})
            failed &= compared.duplicated().to_numpy()
        return failed


def _suite_file(monitor: Monitor) -> Path:
    return Path(monitor.validation.suite or bundled("expectations") / "leads.json")


def _with_parameters(rule: Rule, parameters: dict[str, Any], file: str) -> Rule:
    """The rule with a value for each argument of the form `{"$PARAMETER": ...}`."""
    kwargs = dict(rule.kwargs)
    for key, value in rule.kwargs.items():
        if isinstance(value, dict) and "$PARAMETER" in value:
            errors = _great_expectations().exceptions
            from great_expectations.core.suite_parameters import parse_suite_parameter

            try:
                kwargs[key] = parse_suite_parameter(str(value["$PARAMETER"]), parameters)
            except errors.SuiteParameterError:
                raise ConfigError(
                    f"{file}: its `suite_parameters` give no value for {value['$PARAMETER']!r}."
                ) from None
    return replace(rule, kwargs=kwargs)


def _names(rules: list[Rule]) -> list[str]:
    """The columns whose values the rules look at."""
    named = ([*r.columns, *r.condition_columns] for r in rules if not r.is_about_header)
    return list(dict.fromkeys(name for names in named for name in names))


def _judged(
    values: RuleValues, rules: list[Rule], others: dict[str, pd.Series]
) -> tuple[pd.DataFrame, dict[Rule, dict[str, Any]]]:
    """A table for some rules, and their arguments. Each has its own form of a column."""
    columns, arguments = dict(others), {}
    for number, rule in enumerate(rules, 1):
        names = {name: f"{name} ({number})" for name in rule.columns}
        columns |= {names[name]: values.judged(rule, name) for name in names}
        arguments[rule] = values.arguments(rule) | rule.renamed(names)
    return pd.DataFrame(columns or {"id": values.ids}, copy=False), arguments


def _among(hashes: np.ndarray, failing: np.ndarray, also_passing: np.ndarray) -> np.ndarray:
    """Which rows fail. Of identical rows that both pass and fail, the first is the one to pass."""
    is_first = ~pd.Series(hashes).duplicated().to_numpy()
    return np.isin(hashes, failing) & ~(is_first & np.isin(hashes, also_passing))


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


def _validator(table: pd.DataFrame) -> Any:
    context = _context()
    from great_expectations.execution_engine import PandasExecutionEngine
    from great_expectations.validator.validator import Validator

    return Validator(PandasExecutionEngine(batch_data_dict={"leads": table}), data_context=context)


@cache
def _context() -> Any:
    context = _great_expectations().get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    return context
