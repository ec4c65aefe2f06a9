"""A whole monitor file, and the rules that tie its sections together."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from croniter import croniter
from pydantic import AfterValidator, Field, PrivateAttr, field_validator, model_validator

from calfair.config.airflow import AirflowSettings
from calfair.config.alerts import Alerts
from calfair.config.base import Duration, Location, Section
from calfair.config.export import ExportSettings
from calfair.config.fairness import Fairness
from calfair.config.model import Calibration, ModelSettings
from calfair.config.notify import Channel, distinct
from calfair.config.source import Columns, Outcomes, Source, Validation


class Decision(Section):
    threshold: float | None = Field(None, allow_inf_nan=False)
    applies_to: Literal["score", "calibrated"] | None = None
    top: int | None = Field(None, ge=1)
    settles_after: Duration = timedelta(0)


class Report(Section):
    templates: Location | None = None
    note: str | None = None
    """Shown at the top of every report and email."""
    base_url: str | None = None
    """Where the store's `reports/` folder is served, for links in alerts."""


class StoreSettings(Section):
    path: Location | None = None
    conn_id: str | None = None
    """The connection of the ledger's database. Without it, SQLite in `path`."""
    storage_conn_id: str | None = None
    """The connection of the object store that `path` is in."""
    retention: Duration | None = None


class Monitor(Section):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)
    schedule: str = "0 6 * * 1"
    timezone: str = "UTC"
    source: Source
    columns: Columns
    model: ModelSettings | None = None
    outcomes: Outcomes = Outcomes()
    validation: Validation = Validation()
    calibration: Calibration = Calibration()
    decision: Decision = Decision()
    fairness: Fairness = Fairness()
    alerts: Alerts = Alerts()
    notify: Annotated[list[Channel], AfterValidator(distinct)] = []
    report: Report = Report()
    export: ExportSettings | None = None
    store: StoreSettings = StoreSettings()
    airflow: AirflowSettings = AirflowSettings()

    _file: Path = PrivateAttr(default_factory=lambda: Path("monitor.yml").absolute())

    @property
    def file(self) -> Path:
        return self._file

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def store_path(self) -> str:
        return self.store.path or str(self.file.parent / ".calfair" / self.name)

    @property
    def scores_leads(self) -> bool:
        """Whether the model file gives the scores. Beside logged ones, it only explains them."""
        return bool(self.model and not self.columns.score)

    @property
    def applies_to(self) -> Literal["score", "calibrated"]:
        """What a stated cut is compared with: the threshold, the capacity or `cut --to`."""
        if self.scores_leads and not (self.decision.applies_to or self.decision.top):
            return "calibrated"
        return self.f2_applies_to

    @property
    def f2_applies_to(self) -> Literal["score", "calibrated"]:
        """What a cut that calfair chose is compared with.

        On the score, no refit moves it. But group factors are asked for to take part in decisions.
        """
        by_group = self.scores_leads and self.calibration.by_group
        return self.decision.applies_to or ("calibrated" if by_group else "score")

    @property
    def score_range(self) -> tuple[float, float]:
        """The scale of a lead's score: that of the logged ones, or else a model's probability."""
        return self.columns.score_range if self.columns.score else (0.0, 1.0)

    @property
    def cut_range(self) -> tuple[float, float]:
        return self.score_range if self.applies_to == "score" else (0.0, 1.0)

    @property
    def has_outcomes(self) -> bool:
        return bool(self.columns.outcome or self.outcomes.source)

    @property
    def views(self) -> dict[str, list[str]]:
        """Each comparison's name and columns; the first is `columns.group`."""
        views = [[view] if isinstance(view, str) else view for view in self.fairness.also]
        return {" × ".join(view): view for view in [[self.columns.group], *views]}

    @property
    def other_attributes(self) -> list[str]:
        named = dict.fromkeys(column for view in self.views.values() for column in view)
        return [column for column in named if column != self.columns.group]

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        if len(schedule.split()) > 5 or not croniter.is_valid(schedule, strict=True):
            raise ValueError(f'{schedule!r} is not a cron schedule such as "0 6 * * 1".')
        return schedule

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin.") from None
        return name

    @model_validator(mode="after")
    def _has_one_way_to_decide(self) -> Self:
        columns, decision = self.columns, self.decision
        if self.model and columns.model_version:
            raise ValueError(
                "`columns.model_version` cannot go with `model`, whose file is the version."
            )
        if not (self.model or columns.score or columns.decision):
            raise ValueError(
                "nothing to judge. Add `columns.score`, `columns.decision` or `model`."
            )
        if decision.top and decision.threshold is not None:
            raise ValueError(
                "`decision.top` and `decision.threshold` both set the cut. Remove one."
            )
        low, high = self.cut_range
        if decision.threshold is not None and not low <= decision.threshold <= high:
            raise ValueError(
                f"`decision.threshold` is {decision.threshold:g}, outside {low:g} to {high:g}. "
                "If `columns.score` is not a probability, set `columns.score_range`."
            )
        return self

    @model_validator(mode="after")
    def _has_a_usable_store(self) -> Self:
        store = self.store
        if store.path and "://" in store.path and not store.conn_id:
            raise ValueError("a `store.path` that is a URL needs `store.conn_id` for the ledger.")
        waits = max(self.outcomes.matures_after, self.decision.settles_after)
        if store.retention is not None and store.retention <= waits:
            raise ValueError(
                "`store.retention` must be longer than `outcomes.matures_after` and "
                "`decision.settles_after`, or leads would be dropped before they are judged."
            )
        return self
