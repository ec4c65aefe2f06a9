"""Which changes to a monitor file its history can absorb."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from calfair.config import Monitor
from calfair.errors import ConfigError
from calfair.results.run import Event

_PRIVATE: dict[str, Any] = {
    **dict.fromkeys(["source", "notify", "store", "airflow"], True),
    "model": {"path", "background"},
    "outcomes": {"source"},
    "validation": {"suite"},
    "alerts": {"runbook"},
    "report": {"templates", "base_url"},
}
# Stored rows and counts were made under these, and would mean something else under others.
_FIXED = (
    "timezone",
    "columns.",
    "outcomes.matures_after",
    "outcomes.blank_means",
    "outcomes.positive",
    "outcomes.source",
    "decision.settles_after",
    "fairness.also",
)


def describe(monitor: Monitor) -> dict[str, Any]:
    """The settings that results record: nothing that could hold a path, address or secret."""
    described = monitor.model_dump(mode="json", exclude=_PRIVATE)
    described["outcomes"]["source"] = "a second table" if monitor.outcomes.source else None
    return described


def events(monitor: Monitor, stored: dict[str, Any], at: datetime) -> list[Event]:
    """A line of the journal for each setting that has changed."""
    return [
        Event(
            at=at,
            kind="settings",
            summary=f"{name} changed from {old} to {new}",
            detail={"setting": name, "old": old, "new": new},
        )
        for name, (old, new) in _changes(monitor, stored).items()
    ]


def _changes(monitor: Monitor, stored: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Each changed setting's old and new value."""
    before, after = dict(_flatten(stored)), dict(_flatten(describe(monitor)))
    return {
        name: (before[name], after.get(name)) for name in before if before[name] != after.get(name)
    }


def refuse_incompatible(monitor: Monitor, stored: dict[str, Any]) -> None:
    for name, (old, new) in _changes(monitor, stored).items():
        if name.startswith(_FIXED):
            renamed = name.startswith("columns.") and isinstance(old, str) and new
            raise ConfigError(
                f"`{name}` was {old!r} when the stored history was made and is now {new!r}; "
                "the two cannot be mixed. Restore it, or set a new `store.path` and run again, "
                "which rebuilds the history from the source."
                + (
                    f" If only the header changed, use `source.rename: {{{new}: {old}}}`."
                    if renamed
                    else ""
                )
            )


def _flatten(settings: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for section, values in settings.items():
        if isinstance(values, dict):
            yield from ((f"{section}.{name}", value) for name, value in values.items())
        else:
            yield section, values
