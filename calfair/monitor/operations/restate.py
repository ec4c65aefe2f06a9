"""Restate stored leads under changed settings, from their own columns or from the source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.dtypes import TEXT
from calfair.monitor.ingest.corrections import differs
from calfair.monitor.operations import former
from calfair.monitor.operations.former import group_columns
from calfair.monitor.settings import describe
from calfair.schema import DELTA_P, GROUPS, OUTCOME, RAW_DELTA_P, SEGMENT, UNKNOWN_OUTCOME
from calfair.scoring.predict import scaled
from calfair.sources.convert import Converter, Problems, ReadingOptions, role_columns
from calfair.sources.parsing.times import to_utc
from calfair.spelling import MISSING

_SAME_MEANING = 0.98
"""Two columns that agree on this share of leads are one column under two names."""


def rebanded(monitor: Monitor, before: Mapping[str, Any]) -> set[str]:
    """The source columns whose bands have changed."""
    old, new = before["fairness"].get("bands", {}), monitor.fairness.bands
    return {name for name in {*old, *new} if old.get(name) != new.get(name)}


def columns_to_read(monitor: Monitor, before: Mapping[str, Any], changed: set[str]) -> list[str]:
    """The stored columns whose new values only the source has."""
    declared, had = role_columns(monitor, ()), group_columns(before)
    kept = had.keys() - rebanded(monitor, before)
    wanted = [role for role in GROUPS.columns(declared) if declared[role] not in kept]
    wanted += SEGMENT.columns(declared)
    if changed & {"columns.outcome", "outcomes.positive", "outcomes.source"}:
        wanted += OUTCOME
    settings = {
        "outcome_time": {"columns.outcome_time"},
        "time": {"columns.time"},
        "decision": {"columns.decision"},
        "score": {"columns.score", "columns.score_range"},
        "model": {"columns.model_version"},
    }
    wanted += [role for role, names in settings.items() if changed & names and role in declared]
    return list(dict.fromkeys(wanted))


def same_meaning(source: pd.DataFrame, stored: pd.DataFrame) -> set[str]:
    """The columns of `source` that say what is stored already. Both are indexed by key."""
    both = stored.index.intersection(source.index)
    now, was = source.loc[both], stored.loc[both]
    found = set()
    for name in now.columns.intersection(was.columns):
        # Most leads are neither won nor selected, so those that are tell more.
        rare = name in ("outcome", "decision")
        telling = (now[name] == 1) | (was[name] == 1) if rare else was[name].notna()
        if telling.any() and differs(now, was, [name])[telling].mean() <= 1 - _SAME_MEANING:
            found.add(name)
    return found


@dataclass(frozen=True)
class Restatement:
    monitor: Monitor
    before: Mapping[str, Any]
    """The settings that the leads were stored under."""
    source: pd.DataFrame = field(default_factory=pd.DataFrame)
    """By key, the `columns_to_read` of the leads that the source still has."""
    unchanged: set[str] = field(default_factory=set)
    """Those columns whose stored values still hold for the leads that it no longer has."""
    local_times: set[str] = field(default_factory=set)
    """The columns that were read in the old time zone, since their cells name none."""

    @property
    def regroups(self) -> bool:
        group = self.monitor.columns.group
        is_new = self.before["columns"]["group"] != group
        is_new |= group in rebanded(self.monitor, self.before)
        return is_new and "group" not in self.unchanged

    @cached_property
    def replaced(self) -> dict[str, str]:
        """The stored columns that get other values, and where their present ones are kept."""
        found = former.redefined(self.before, describe(self.monitor))
        # Of a number that is now banded, only the band may be stored.
        banded = self.monitor.fairness.bands.keys() - self.before["fairness"].get("bands", {})
        had = group_columns(self.before)
        unkept = self.unchanged | {had[name] for name in banded if name in had}
        return {column: name for column, name in found.items() if column not in unkept}

    @cached_property
    def _returning(self) -> dict[str, str]:
        """The columns whose new values an earlier rebuild may have kept, and where."""
        return former.redefined(describe(self.monitor), self.before)

    @property
    def rereads_outcomes(self) -> bool:
        """Whether a table of outcomes would now be read as other rows than it gave."""
        if "outcome" in self.unchanged:
            return False
        return any(name in self.replaced for name in OUTCOME)

    def of(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows as they would have been read under the present settings."""
        rows = self._regrouped(former.kept(self.in_new_zone(rows), self.replaced))
        has = rows["key"].isin(self.source.index)
        if not self.source.columns.empty:
            found = self.source.reindex(rows["key"]).set_axis(rows.index)
            for name in found:
                rows[name] = self._filled(rows, found[name], has)
        if "outcome_time" in self.replaced and not self.monitor.columns.outcome_time:
            rows["outcome_time"] = rows["outcome_time"].where(np.zeros(len(rows), bool))
        for column, name in self._returning.items():
            rows = former.restored(rows, column, name, but=has & (column in self.source))
        if "score" in self.source and "raw" in rows:
            rows = self._rescaled(rows)
        return rows

    def unfilled(self, stored: pd.DataFrame) -> dict[str, int]:
        """For each column to read: how many of these leads nothing gives a new value."""
        absent = ~stored["key"].isin(self.source.index)
        return {
            column: int((absent & ~former.was_kept(stored, self._returning.get(column))).sum())
            for column in self.source.columns.difference(self.unchanged)
        }

    def in_new_zone(self, rows: pd.DataFrame) -> pd.DataFrame:
        old, moved = ZoneInfo(self.before["timezone"]), {}
        earlier = [
            each for name in self.local_times for each in former.versions_of(name).columns(rows)
        ]
        for name in [*self.local_times.intersection(rows), *earlier]:
            clock = rows[name].dt.tz_convert(old).dt.tz_localize(None).to_numpy()
            moved[name] = pd.to_datetime(to_utc(clock, self.monitor.zone), utc=True)
        return rows.assign(**moved)

    def _regrouped(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Move each stored attribute to the column that its source column now has."""
        declared, had = role_columns(self.monitor, ()), group_columns(self.before)
        moved = {
            role: rows[had[declared[role]]].fillna(MISSING)
            for role in GROUPS.columns(declared)
            if had.get(declared[role], role) != role and had[declared[role]] in rows
        }
        is_renamed = self.before["columns"]["group"] != self.monitor.columns.group
        if self.regroups and is_renamed and "dp" in rows:
            explained, attribute = rows["dp"].notna(), self.monitor.columns.group
            for family in (DELTA_P, RAW_DELTA_P):
                own = rows.get(family(attribute), pd.Series(0.0, rows.index))
                moved[family.prefix] = own.fillna(0).where(explained)
            moved["flips"] = np.nan
        return rows.assign(**moved)

    def _filled(self, rows: pd.DataFrame, found: pd.Series, has: pd.Series) -> pd.Series:
        name = str(found.name)
        stored = rows.get(name, found.where(np.zeros(len(rows), bool)))
        if name in SEGMENT or name == "score":
            # These stand as first seen, and a lead that a model scored needs no logged score.
            blank = stored.isna() & (name in SEGMENT or rows.get("raw", stored).isna())
            return stored.mask(blank, found)
        if name == "model":
            return stored.mask((stored.fillna("") == "") & has, found)
        if name not in self.unchanged and name in GROUPS:
            stored = self._without_source(name, stored)
        if name not in self.unchanged and name == "outcome":
            stored = pd.Series(UNKNOWN_OUTCOME, rows.index)
        return stored.mask(has, found)

    def _without_source(self, role: str, stored: pd.Series) -> pd.Series:
        """Stored numbers go in their new bands. Any other stored group says nothing of the new."""
        column, bands = role_columns(self.monitor, ())[role], self.monitor.fairness.bands
        unbanded = group_columns(self.before).keys() - self.before["fairness"].get("bands", {})
        if column not in unbanded or column not in bands:
            return pd.Series(MISSING, stored.index, TEXT)
        converter = Converter(ReadingOptions(decimal=self.monitor.source.decimal, bands=bands))
        return converter.column(role, stored.rename(column), Problems(stored.index))

    def _rescaled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give new scores a probability, and old ones another if only their range was wrong."""
        raw = pd.Series(scaled(rows["score"], self.monitor.columns.score_range), rows.index)
        is_due = raw.between(0, 1) & (rows["raw"].isna() | ("score" in self.unchanged))
        return rows.assign(
            raw=rows["raw"].mask(is_due, raw), probability=rows["probability"].fillna(raw)
        )
