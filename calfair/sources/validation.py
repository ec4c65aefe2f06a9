"""Apply a Great Expectations suite to lead rows.

An expectation names a column by its role (`score`) or by its name in the source. Either way it
sees converted values: times in UTC, outcomes as 1 and 0, features in their reduced form.
"""

import json
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from calfair.bundled import bundled
from calfair.config import Monitor
from calfair.dtypes import TEXT
from calfair.errors import ConfigError, DataError
from calfair.results.run import Check
from calfair.schema import FEATURE, GROUPS
from calfair.sources.convert import Problems, role_columns
from calfair.sources.feed import HEADER
from calfair.sources.parsing.blocks import header_key
from calfair.sources.rules import Rule
from calfair.spelling import MISSING

if TYPE_CHECKING:
    from calfair.sources.reader import LeadReader

DELAY = "days_to_outcome"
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
            rules = [Rule.of(entry) for entry in json.loads(suite_text(monitor))["expectations"]]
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
        return len(self._applying(roles))

    def check_table(self, source: "LeadReader", features: Collection[str]) -> TableVerdict:
        """Apply the rules that need the whole table. `source` is read only if there are any.

        A critical one that fails and names no rows raises `DataError`.
        """
        declared = role_columns(self._monitor, features)
        roles = self._roles(declared)
        rules = [rule for rule in self._applying(roles) if rule.needs_whole_table]
        if not rules:
            return TableVerdict([], {})
        table, ids = _whole(source, lambda rows: _table(rows, rules, roles, declared.values()))
        if table is None:
            return TableVerdict([], {})
        checks, rows = [], {}
        results = self._validate(table, rules, roles, source.cursor.position.get(HEADER, []))
        for rule, result in results.items():
            failed = self._failed_rows(rule, result, table)
            if "unexpected_index_list" in result.result:
                hashes = _hashes(ids, table, rule)
                rows[rule] = hashes[failed], np.intersect1d(hashes[failed], hashes[~failed])
            else:
                checks.append(Check(name=rule.name, failed=int(failed.sum()), checked=len(table)))
        return TableVerdict(checks, rows)

    def check(
        self, rows: pd.DataFrame, whole: TableVerdict | None = None
    ) -> tuple[pd.DataFrame, list[Check]]:
        """The rows that fail, as `reason` and `value` under their index, and a count per rule.

        Rules that need the whole table are applied as `whole` found, and otherwise left out.
        """
        features = [FEATURE.name(name) for name in FEATURE.columns(rows)]
        declared = role_columns(self._monitor, features)
        roles, judged = self._roles(declared), whole.rows if whole else {}
        rules = [r for r in self._applying(roles) if r in judged or not r.needs_whole_table]
        problems, checks = Problems(rows.index), []
        if not rules or rows.empty:
            return problems.frame(), []
        table = _table(rows, rules, roles, declared.values())
        results = self._validate(table, [rule for rule in rules if rule not in judged], roles)
        for rule in rules:
            if rule in judged:
                failed = _among(_hashes(rows["id"], table, rule), *judged[rule])
            else:
                failed = self._failed_rows(rule, results[rule], table)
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

    def _applying(self, roles: dict[str, str]) -> list[Rule]:
        return [rule for rule in self._rules if self._applies(rule, roles)]

    def _applies(self, rule: Rule, roles: dict[str, str]) -> bool:
        """A rule about a role that this monitor lacks is skipped, so suites can be shared."""
        absent = [name for name in rule.columns if header_key(name) not in roles]
        unknown = [name for name in absent if name not in _ROLES]
        if rule.is_about_header and (unknown or "column" not in rule.kwargs):
            return True
        if unknown:
            raise ConfigError(
                f"{self._file} names the column {unknown[0]!r}, which the monitor does not read. "
                f"Use a declared column, a model feature or one of: {', '.join(_ROLES)}."
            )
        joined_later = (
            {"outcome", "outcome_time", DELAY} if self._monitor.outcomes.source else set()
        )
        return not absent and not joined_later & {roles[header_key(n)] for n in rule.columns}

    def _validate(
        self,
        table: pd.DataFrame,
        rules: list[Rule],
        roles: dict[str, str],
        header: Sequence[str] = (),
    ) -> dict[Rule, Any]:
        """Each rule's result. Those that see the table as it is share one pass over it."""
        results: dict[Rule, Any] = {}
        plain = []
        for rule in rules:
            if rule.is_about_header:
                results |= self._run(rule.header_table(list(header), roles), [rule], roles)
            elif (respelled := rule.respelled(table, roles)) is not table:
                results |= self._run(respelled, [rule], roles)
            else:
                plain.append(rule)
        return results | (self._run(table, plain, roles) if plain else {})

    def _run(
        self, table: pd.DataFrame, rules: list[Rule], roles: dict[str, str]
    ) -> dict[Rule, Any]:
        suite = _great_expectations().ExpectationSuite(name="calfair")
        batch = _batch_definition().get_batch({"dataframe": table})
        for at, rule in enumerate(rules):
            kwargs = rule.arguments(table, roles, self._monitor.zone) | {"meta": {"at": at}}
            suite.expectations.append(self._expectation(rule, kwargs))
        results = batch.validate(suite, result_format="COMPLETE").results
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

    def _failed_rows(self, rule: Rule, result: Any, table: pd.DataFrame) -> np.ndarray:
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
            raise DataError(f"The source fails a check of {self._file}. Expected: {rule.name}.")
        failed[positions] = True
        if rule.type.endswith(("values_to_be_unique", "columns_to_be_unique")):
            failed &= table.duplicated(rule.columns).to_numpy()
        return failed


def _suite_file(monitor: Monitor) -> Path:
    return Path(monitor.validation.suite or bundled("expectations") / "leads.json")


def _table(
    rows: pd.DataFrame, rules: list[Rule], roles: dict[str, str], own: Collection[str]
) -> pd.DataFrame:
    """The columns that the rules name. A row condition uses the source's own names."""
    rows = rows.reset_index(drop=True)
    if DELAY in roles.values():
        rows[DELAY] = (rows["outcome_time"] - rows["time"]) / pd.Timedelta(days=1)
    for role in GROUPS.columns(rows):
        rows[role] = rows[role].mask(rows[role] == MISSING)
    rules = [rule for rule in rules if not rule.is_about_header]
    names = [name for name in own if any(rule.has_condition_on(name) for rule in rules)]
    names = ["id", *names, *(name for rule in rules for name in rule.columns)]
    table = pd.DataFrame({name: rows[roles[header_key(name)]] for name in names}, copy=False)
    # Great Expectations does not know pandas' string type.
    typed = [name for rule in rules if "_type" in rule.type for name in rule.columns]
    return table.astype({name: object for name in typed if table[name].dtype == TEXT})


def _whole(
    source: "LeadReader", columns: Callable[[pd.DataFrame], pd.DataFrame]
) -> tuple[pd.DataFrame | None, pd.Series]:
    """Some columns of every row, and the ids. A later file's row replaces an earlier one's."""
    tables, keys = [], []
    for chunk in source:
        tables.append(columns(chunk.rows))
        keys.append(chunk.rows[["id"]].assign(origin=chunk.origin))
    if not tables:
        return None, pd.Series()
    table, key = (pd.concat(parts, ignore_index=True) for parts in (tables, keys))
    current = ~(key["origin"] < key.groupby("id")["origin"].transform("max"))
    return table[current].reset_index(drop=True), key["id"][current]


def _hashes(ids: pd.Series, table: pd.DataFrame, rule: Rule) -> np.ndarray:
    """What identifies a row from one read to the next: its id, and the values that are judged."""
    parts = [ids.reset_index(drop=True), *(table[name].astype(TEXT) for name in rule.columns)]
    return pd.util.hash_pandas_object(pd.concat(parts, axis=1), index=False).to_numpy()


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


@cache
def _batch_definition() -> Any:
    context = _great_expectations().get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("calfair").add_dataframe_asset("leads")
    return asset.add_batch_definition_whole_dataframe("new")
