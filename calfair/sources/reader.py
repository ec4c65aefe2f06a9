"""Read lead rows from a monitor's source, in chunks: only what changed since a cursor."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.config.model import Feature
from calfair.config.source import Source
from calfair.connections import Connect, from_environment
from calfair.errors import ConfigError
from calfair.memory.cursor import Cursor
from calfair.schema import FEATURE
from calfair.sources.convert import OUTCOME_ROLES, Converter, Problems, ReadingOptions, role_columns
from calfair.sources.feed import Feed, Parts
from calfair.sources.parsing.blocks import Reading
from calfair.sources.parsing.text import AmbiguousError
from calfair.sources.unmatched import NamedValues
from calfair.sources.validation import suite_text

_NOT_ABOUT_READING = {"stale_after", "overlap", "read_all_every", "part_rows", "path", "url"}
_HINTS = {"score": " (`columns.score_range`)", "outcome": " (`outcomes.positive` names the win)"}


@dataclass(frozen=True)
class Chunk:
    origin: int
    """Rises from one file to the next. A later file's row replaces an earlier one's."""
    source: str
    rows: pd.DataFrame
    """With the unreadable ones, and each row's `line`."""
    problems: pd.DataFrame
    """`reason` and `value`, indexed like the rows that cannot be used."""
    only_scoring: pd.Index
    """Those of them with nothing wrong but their score, model version or features."""
    cells: pd.DataFrame
    """The rows as the source holds them, for the suite. They are never stored."""


class _Reader:
    """Once it has been iterated to the end, `cursor` says where the next read starts."""

    def __init__(
        self,
        monitor: Monitor,
        source: Source,
        roles: dict[str, str],
        converter: Converter,
        connect: Connect,
        suite: str = "",
        also: Collection[str] = (),
    ) -> None:
        self._monitor, self._source, self._roles = monitor, source, roles
        self._converter, self._connect, self._also = converter, connect, also
        self.cursor = converter.cursor
        self.notes: list[str] = []
        self._named = NamedValues(monitor, source, roles, converter)
        settings = self._settings_digest(suite)
        if self.cursor.settings != settings:
            self.cursor.settings, self.cursor.position = settings, {}

    def __iter__(self) -> Iterator[Chunk]:
        position = deepcopy(self.cursor.position)
        origin, last = -1, None
        for reading, block in self._parts(position, self.notes):
            origin, last = origin + (reading is not last), reading
            for part in block.slices():
                table = reading.frame(part.cells)
                rows, problems, only_scoring = self._convert(table, part.broken)
                self._named.record(table, rows)
                rows = self._whole(rows, part.lines)
                yield Chunk(origin, reading.name, rows, problems, only_scoring, table)
        self.cursor.position = position
        self.notes += self._named.notes() if last else []

    def _whole(self, rows: pd.DataFrame, lines: np.ndarray) -> pd.DataFrame:
        return _with_outcomes(rows).assign(line=lines)

    def _convert(
        self, table: pd.DataFrame, broken: np.ndarray
    ) -> tuple[pd.DataFrame, pd.DataFrame, pd.Index]:
        try:
            return self._converter.convert(table, self._roles, broken)
        except AmbiguousError:
            self._look_ahead()
            return self._converter.convert(table, self._roles, broken)

    def _look_ahead(self) -> None:
        """Another column, or a later row or file, may settle what this chunk cannot."""
        formats = self.cursor.formats
        first = dict(formats)
        for reading, block in self._parts(deepcopy(self.cursor.position), []):
            table = reading.frame(block.cells)
            for role, name in self._roles.items():
                with suppress(AmbiguousError):
                    self._converter.column(role, table[name], Problems(table.index))
            first = formats | first
        formats |= first

    def _parts(self, position: dict[str, Any], notes: list[str]) -> Parts:
        source, columns = self._source, list(dict.fromkeys([*self._roles.values(), *self._also]))
        feed = Feed(source, self._monitor.file.parent, columns, position, self._connect, notes)
        if source.path:
            from calfair.sources.folder import folder_parts

            return folder_parts(feed)
        if source.python:
            from calfair.sources.function import function_parts

            return function_parts(feed)
        from calfair.sources.database import database_parts

        return database_parts(feed)

    def _settings_digest(self, suite: str) -> str:
        """Of everything that changes what a cell becomes, or which rows are set aside."""
        monitor, source, options = self._monitor, self._source, self._converter.options
        settings = [
            source.model_dump(mode="json", exclude=_NOT_ABOUT_READING, exclude_defaults=True),
            (source.url or "").rpartition("@")[2].partition("?")[0],
            self._roles,
            {name: feature.model_dump(mode="json") for name, feature in options.features.items()},
            [monitor.timezone, monitor.columns.score_range, monitor.outcomes.positive, suite],
        ]
        if options.bands:
            settings.append(options.bands)
        return sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


class LeadReader(_Reader):
    def __init__(
        self,
        monitor: Monitor,
        *,
        features: Mapping[str, Feature] | None = None,
        cursor: Cursor | None = None,
        connect: Connect = from_environment,
        also: Collection[str] = (),
    ) -> None:
        """`also` names undeclared columns that each chunk's `cells` should hold."""
        roles = role_columns(monitor, features or {})
        if monitor.outcomes.source:
            roles = {role: name for role, name in roles.items() if role not in OUTCOME_ROLES}
        converter = _converter(monitor, monitor.source, features, cursor)
        suite = suite_text(monitor)
        super().__init__(monitor, monitor.source, roles, converter, connect, suite, also)


class OutcomeReader(_Reader):
    """The rows of `outcomes.source`. With no `columns.outcome`, each is a win."""

    def __init__(
        self,
        monitor: Monitor,
        *,
        cursor: Cursor | None = None,
        connect: Connect = from_environment,
    ) -> None:
        if not (source := monitor.outcomes.source):
            raise ConfigError(f"Monitor {monitor.name} has no `outcomes.source`.")
        declared = role_columns(monitor, ())
        roles = {role: declared[role] for role in ("id", *OUTCOME_ROLES) if role in declared}
        super().__init__(monitor, source, roles, _converter(monitor, source, {}, cursor), connect)

    def _whole(self, rows: pd.DataFrame, lines: np.ndarray) -> pd.DataFrame:
        return super()._whole(rows if "outcome" in rows else rows.assign(outcome=1.0), lines)


def to_leads(
    table: pd.DataFrame,
    monitor: Monitor,
    *,
    features: Mapping[str, Feature] | None = None,
    cursor: Cursor | None = None,
    roles: Collection[str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The given roles and every feature of a table from `read_table`, and its problems."""
    declared = role_columns(monitor, features or {})
    wanted = {role: name for role, name in declared.items() if role in roles or role in FEATURE}
    reading = Reading(
        "The file", list(dict.fromkeys(wanted.values())), rename=monitor.source.rename
    )
    positions = reading.positions([str(name) for name in table.columns])
    cells = table.iloc[:, list(positions.values())].set_axis(list(positions), axis="columns")
    converter = _converter(monitor, monitor.source, features, cursor)
    broken = table.isna().all(axis="columns").to_numpy()
    return converter.convert(cells.reset_index(drop=True), wanted, broken)[:2]


def _converter(
    monitor: Monitor, source: Source, features: Mapping[str, Feature] | None, cursor: Cursor | None
) -> Converter:
    if idle := monitor.fairness.bands.keys() - {monitor.columns.group, *monitor.other_attributes}:
        raise ConfigError(
            f"`fairness.bands` is for {min(idle)!r}, which is neither `columns.group` nor in "
            "`fairness.also`."
        )
    options = ReadingOptions(
        decimal=source.decimal,
        date_order=source.date_order,
        zone=monitor.zone,
        positive=monitor.outcomes.wins,
        score_range=monitor.columns.score_range,
        bands=monitor.fairness.bands,
        features=features or {},
        is_stored=True,
        hints=_HINTS,
    )
    return Converter(options, (cursor or Cursor()).model_copy(deep=True))


def _with_outcomes(rows: pd.DataFrame) -> pd.DataFrame:
    never = pd.Series(pd.NaT, rows.index, "datetime64[us, UTC]")
    blank = {"outcome": np.nan, "outcome_time": never}
    return rows.assign(**{role: value for role, value in blank.items() if role not in rows})
