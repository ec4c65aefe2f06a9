"""Say which of a monitor's settings match nothing in its source."""

from collections.abc import Iterator

import pandas as pd

from calfair.config import Monitor
from calfair.config.source import Source
from calfair.metrics.groups import absent_members, region_of
from calfair.schema import FEATURE
from calfair.sources.convert import Converter
from calfair.sources.feed import HEADER
from calfair.sources.parsing.blocks import header_key
from calfair.sources.parsing.cells import to_flags
from calfair.spelling import Spellings

_FOR_FILES, _NOT_FOR_FILES = {"encoding", "sheet"}, {"overlap", "read_all_every"}


class NamedValues:
    """Remembers, in the cursor, which of the values that the settings name a row has had.

    A value that no row has yet may still come, so a monitor says so and goes on.
    """

    def __init__(
        self, monitor: Monitor, source: Source, roles: dict[str, str], converter: Converter
    ) -> None:
        self._monitor, self._source, self._roles = monitor, source, roles
        self._features, self._cursor = converter.options.features, converter.cursor
        self._section = "source" if "time" in roles else "outcomes.source"

    def record(self, cells: pd.DataFrame, rows: pd.DataFrame) -> None:
        """Take a part of the source, as it was read and as it was converted."""
        seen = self._cursor.formats
        for value in self._unseen_wins():
            if (to_flags(cells[self._roles["outcome"]], positive=value) == 1).any():
                seen[f"win:{value}"] = "seen"
        for name, value in self._unseen_flags().items():
            if rows[FEATURE(name)].any():
                seen[f"equals:{name}:{value}"] = "seen"

    def notes(self) -> list[str]:
        """Raises `ConfigError` if a group turns out to be in two regions."""
        return [*self._values(), *self._groups(), *self._columns(), *self._idle_settings()]

    def _unseen_wins(self) -> list[str]:
        """Of several winning values. A single one that is wrong shows as a lack of any win."""
        wins = self._monitor.outcomes.wins
        wins = wins if len(wins) > 1 and "outcome" in self._roles else []
        return [value for value in wins if f"win:{value}" not in self._cursor.formats]

    def _unseen_flags(self) -> dict[str, str]:
        return {
            name: feature.equals
            for name, feature in self._features.items()
            if feature.equals and f"equals:{name}:{feature.equals}" not in self._cursor.formats
        }

    def _values(self) -> Iterator[str]:
        for value in self._unseen_wins():
            column = self._roles["outcome"]
            yield f"`outcomes.positive` has {value!r}, which no row has in {column}."
        for name, value in self._unseen_flags().items():
            yield f"`equals` is {value!r}, which no row has in {name}."

    def _groups(self) -> list[str]:
        if not (column := self._roles.get("group")):
            return []
        regions = self._monitor.fairness.regions
        spellings = Spellings(self._cursor.spellings.get(column))
        region_of(regions, spellings)
        return [*absent_members(regions, spellings, column), *spellings.notes(column)]

    def _columns(self) -> Iterator[str]:
        header = {header_key(name): name for name in self._cursor.position.get(HEADER, ())}
        for old in self._source.rename:
            if header and header_key(old) not in header:
                yield f"`{self._section}.rename` has {old!r}, but there is no such column."
        for name, feature in self._features.items():
            keys = [header_key(f"{name}_{level}") for level in feature.categories]
            clashes = [header[key] for key in keys if key in header]
            # With all of them, the source holds the one-hot columns too.
            if clashes and 2 * len(clashes) <= len(keys) and clashes[0] not in self._features:
                yield (
                    f"The model's input {clashes[0]} is filled from the category {name}, and not "
                    "from the column of that name. If it is a feature of its own, declare it."
                )

    def _idle_settings(self) -> Iterator[str]:
        source, monitor = self._source, self._monitor
        idle, kind = (_NOT_FOR_FILES, "on") if source.path else (_FOR_FILES, "without")
        for key in sorted(idle & source.model_dump(exclude_defaults=True).keys()):
            yield f"`{self._section}.{key}` has no effect {kind} a `path`."
        if monitor.columns.outcome_time and not monitor.has_outcomes:
            yield (
                "`columns.outcome_time` has no effect without an outcome. If a date there means a "
                "win, name the same column as `columns.outcome`."
            )
