"""Record a monitor's settings, and tell which changes to them need a rebuild."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from calfair.config import Monitor
from calfair.errors import ConfigError
from calfair.results.run import Event

_PRIVATE: dict[str, Any] = {
    **dict.fromkeys(["source", "notify", "store", "airflow", "export"], True),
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
    "fairness.bands",
)


def describe(monitor: Monitor) -> dict[str, Any]:
    """The settings that results record: nothing that could hold a path, address or secret."""
    described = monitor.model_dump(mode="json", exclude=_PRIVATE)
    described["outcomes"]["source"] = "a second table" if monitor.outcomes.source else None
    # Unset, it is left out, so that it reads the same as in stores that are older than it.
    if not monitor.fairness.bands:
        del described["fairness"]["bands"]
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
        for name, (old, new) in changes(monitor, stored).items()
    ]


def changes(monitor: Monitor, stored: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Each changed setting's old and new value."""
    before, after = dict(_flatten(stored)), dict(_flatten(describe(monitor)))
    if before:
        before.setdefault("fairness.bands", None)
    return {
        name: (before[name], after.get(name)) for name in before if before[name] != after.get(name)
    }


def refuse_incompatible(monitor: Monitor, stored: dict[str, Any]) -> None:
    """Raise if the stored counts would mean something else under the present settings."""
    free = ["columns.segments"]
    if bool(stored.get("model")) != bool(monitor.model):
        # Going from logged scores to a model file, or back, is a release like any other.
        free += ["columns.score", "columns.score_range", "columns.model_version"]
    for name, (old, new) in changes(monitor, stored).items():
        if name.startswith(_FIXED) and name not in free:
            advice = "Restore it, or run `calfair rebuild`, which derives the history again."
            if name.startswith("columns.") and isinstance(old, str) and new:
                advice += f" If only the header changed, use `source.rename: {{{new}: {old}}}`."
            raise ConfigError(
                f"`{name}` was {old!r} when the stored history was made and is now {new!r}; "
                f"the two cannot be mixed. {advice}"
            )


def _flatten(settings: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for section, values in settings.items():
        if isinstance(values, dict):
            yield from ((f"{section}.{name}", value) for name, value in values.items())
        else:
            yield section, values
