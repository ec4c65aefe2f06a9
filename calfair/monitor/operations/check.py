"""Try each part of a monitor, without changing or sending anything."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit
from sqlalchemy.exc import DBAPIError

from calfair.config import Monitor
from calfair.config.model import Feature
from calfair.config.notify import Channel
from calfair.connections import Connect, from_environment
from calfair.errors import CalfairError, DataError, ModelError, StoreError
from calfair.models.loading import load_model
from calfair.models.model import Model
from calfair.monitor import settings
from calfair.monitor.ingest.batch import Batch
from calfair.monitor.operations.leads import trial_pull, try_next_pull
from calfair.monitor.release import current_model, model_to_serve
from calfair.notify import sender
from calfair.notify.routing import routed, unheard
from calfair.schedule import now, period_around
from calfair.scoring.decide import reaches
from calfair.scoring.predict import model_inputs
from calfair.sources.validation import Suite
from calfair.store import parquet
from calfair.store.damage import check_folder, ledger_failure
from calfair.store.database import open_engine, stored_format
from calfair.store.files import Files
from calfair.store.schema import FORMAT
from calfair.store.store import Store
from calfair.words import listing

_SCORED, _EXPLAINED = 1_000, 5
_LISTED, _MANY = 6, 100

PartState = Literal["ok", "warning", "FAILED"]
Said = Iterator[tuple[PartState, list[str]]]


@dataclass(frozen=True)
class CheckedPart:
    part: str
    state: PartState
    lines: list[str]


def check_monitor(monitor: Monitor, connect: Connect = from_environment) -> Iterator[CheckedPart]:
    """Yield what each part of the monitor gave. One part's failure does not hide the next."""
    trial = _Trial(monitor, connect)
    parts: list[tuple[str, Callable[[], Said]]] = [
        ("settings", trial.settings),
        ("model", trial.load_model),
        ("suite", trial.suite),
        ("source", trial.source),
        ("scores", trial.scores),
        ("scores", trial.explanations),
        ("store", trial.store),
        *(("channel", partial(trial.channel, channel)) for channel in monitor.notify),
        ("alerts", trial.coverage),
    ]
    for part, attempt in parts:
        try:
            yield from (CheckedPart(part, state, lines) for state, lines in attempt())
        except CalfairError as error:
            yield CheckedPart(part, "FAILED", [str(error)])


class _Trial:
    def __init__(self, monitor: Monitor, connect: Connect) -> None:
        self.monitor, self.connect = monitor, connect
        self.model: Model | None = None
        self.suite_works = False
        self.recent: pd.DataFrame | None = None
        self.scored: tuple[Model, pd.DataFrame] | None = None

    @property
    def features(self) -> dict[str, Feature]:
        declared = self.monitor.model.features if self.monitor.model else {}
        return self.model.features if self.model else declared

    def settings(self) -> Said:
        due = period_around(self.monitor, now())[1].astimezone(self.monitor.zone)
        yield "ok", [f"{self.monitor.name} is next due on {due:%Y-%m-%d at %H:%M %Z}."]

    def load_model(self) -> Said:
        """Load the model that a run would serve, which after a rollback is a stored one."""
        rolled_back = []
        if self.monitor.model and self.has_history:
            with Store.open(self.monitor, self.connect) as store:
                self.model, release = model_to_serve(store)
                if not release and (replaced := store.timeline.live("model").in_place_of):
                    rolled_back = [f"It serves in place of {replaced}, which is at `model.path`."]
        else:
            self.model = current_model(self.monitor)
        if self.model:
            about = f"Version {self.model.version}, with {len(self.features)} features."
            yield "ok", [about, *rolled_back]
            if self.model.mismatch:
                yield "warning", [self.model.mismatch, "Until then, its scores may not be its own."]

    def suite(self) -> Said:
        count = Suite.load(self.monitor).verify(self.features)
        self.suite_works = True
        yield "ok", [f"{count} expectations apply."]

    def source(self) -> Said:
        """Read the source, with the default suite if the monitor's own has failed."""
        monitor, needed = self.monitor, self.model.needs_values if self.model else ()
        if not self.suite_works:
            validation = monitor.validation.model_copy(update={"suite": None})
            monitor = monitor.model_copy(update={"validation": validation})
        if self.has_history:
            try_next_pull(monitor, self.features, self.connect)
        trial = trial_pull(
            monitor, self.features, self.connect, needed, doubts=not self.has_history
        )
        with trial as (store, batch):
            yield from self._pulled(store, batch)

    @cached_property
    def has_history(self) -> bool:
        """Whether a run would go on from stored leads. `store` reports a faulty store."""
        with suppress(CalfairError):
            if _format_of_ledger(self.monitor, self.connect) == FORMAT:
                with Store.open(self.monitor, self.connect) as store:
                    state = store.state
                settings.refuse_incompatible(self.monitor, state.settings)
                return state.newest is not None
        return False

    def _pulled(self, store: Store, batch: Batch) -> Said:
        if batch.stopped or not batch.parts:
            raise DataError(_why_none(batch))
        names = [batch.file("part", part) for part in range(batch.parts)]
        columns = ["time", "group", "outcome", *["score"] * bool(self.monitor.columns.score)]
        leads = parquet.to_frame(
            [parquet.read(store.files, name).select(columns) for name in names]
        )
        yield "ok", [*_summary(leads), *batch.notes]
        yield from (("warning", [text]) for text in _concerns(self.monitor, batch, leads))
        if self.model:
            recent = parquet.read_frame(store.files, names[-1]).tail(_SCORED)
            self.recent, trained = model_inputs(recent, self.model), self.model.trained_through
            if trained and leads["time"].max() <= trained:
                text = "No lead is newer than the model's training data, so none is judged."
                yield "warning", [text]

    def scores(self) -> Said:
        """Score recent leads as a run does: with the copy of the model that a store would keep."""
        if not (self.monitor.model and self.model) or self.recent is None or self.recent.empty:
            return
        leads, own = self.recent, expit(self.model.margins(self.recent))
        with TemporaryDirectory() as folder:
            self.model.with_background(leads).save(folder)
            copy = load_model(self.monitor.model.model_copy(update={"path": folder}))
        if not np.allclose(expit(copy.margins(leads)), own, rtol=0, atol=1e-6):
            raise ModelError("A saved copy of the model gives other scores than the model does.")
        self.scored = copy, leads
        lines = [
            f"{len(own):,} recent leads score from {own.min():.3g} to {own.max():.3g}, "
            f"{own.mean():.3g} on average. Compare these with the model's own."
        ]
        if 0 in copy.manifest.markers:
            lines.append("Every 0 is given to the model as missing, as in a sparse matrix.")
        if copy.cut is not None:
            share = reaches(own, copy.cut).mean()
            lines.append(f"The model's own cut, {copy.cut:.3g}, selects {share:.1%} of them.")
        lines += [
            f"{name} is blank in {blanks:,} of them. If your own code fills blanks before it "
            "scores, fill them in the source too."
            for name, blanks in leads.isna().sum().items()
            if blanks
        ]
        yield "ok", lines
        if len(own) > 1 and np.ptp(own) == 0:
            yield "warning", ["They all get the same score. Check the features' columns."]
        elif len(own) >= _MANY and (
            fixed := leads.columns[leads.nunique(dropna=False) < 2].tolist()
        ):
            yield "warning", [f"They all have the same {listing(fixed)}. Check the encodings."]
        for name, count in copy.unseen(leads).items():
            text = f"{count:,} of {len(own):,} recent leads have a {name} that is new to the model."
            yield "warning", [text]

    def explanations(self) -> Said:
        """Explain a few leads. A run completes even if that fails, so it is only a warning."""
        if self.scored:
            model, leads = self.scored
            try:
                model.contributions(leads.tail(_EXPLAINED))
            except ModelError as error:
                yield "warning", [str(error), "A run would complete without ΔP."]

    def store(self) -> Said:
        monitor = self.monitor
        _refuse_unusable_folder(monitor, self.connect)
        found = _format_of_ledger(monitor, self.connect)
        if found is None:
            check_folder(Files.open(monitor, self.connect), 0, [])
            yield "ok", ["It is empty; the first run creates it."]
        elif int(found) < int(FORMAT):
            yield "ok", [f"The next run upgrades it from format {found} to {FORMAT}."]
        else:
            with Store.open(monitor, self.connect) as store:
                store.verify()
            state = store.state
            if state.newest:
                settings.refuse_incompatible(monitor, state.settings)
            last = f"{state.head:%Y-%m-%d %H:%M} UTC" if state.head else "none yet"
            yield "ok", [f"Its history fits these settings. Last run: {last}."]

    def channel(self, channel: Channel) -> Said:
        try:
            tried = sender.probe(channel, self.connect)
        except CalfairError as error:
            yield "FAILED", [f"{channel.label}: {sender.describe(error)}."]
        else:
            yield "ok", [f"{channel.label}: {tried}.", f"Gets: {routed(self.monitor, channel)}"]

    def coverage(self) -> Said:
        if not self.monitor.notify:
            yield "warning", ["Nobody is told of anything. Add a channel under `notify`."]
        elif kinds := unheard(self.monitor):
            yield "warning", [f"No channel gets these: {', '.join(kinds)}."]


def first_run_failure(monitor: Monitor) -> str | None:
    """Why the source would stop a first run, with the declared features and no model yet."""
    features = monitor.model.features if monitor.model else {}
    try:
        with trial_pull(monitor, features, from_environment) as (_, batch):
            return _why_none(batch) if batch.stopped or not batch.parts else None
    except CalfairError as error:
        return str(error)


def _why_none(batch: Batch) -> str:
    if early := not batch.stopped and batch.intake.rows.not_yet_due:
        return f"All {early:,} leads are dated in the future. Check how their times are written."
    return batch.stopped or " ".join(["It has no leads yet.", *batch.notes])


def _summary(leads: pd.DataFrame) -> list[str]:
    sizes, outcomes = leads["group"].value_counts(), leads["outcome"]
    largest = ", ".join(f"{group} {size:,}" for group, size in sizes.head(_LISTED).items())
    first, last = leads["time"].min(), leads["time"].max()
    return [
        f"{len(leads):,} leads from {first:%Y-%m-%d} to {last:%Y-%m-%d}: "
        f"{(outcomes == 1).sum():,} won, {(outcomes == 0).sum():,} lost, "
        f"{outcomes.isna().sum():,} with no outcome.",
        f"{len(sizes):,} groups: {largest}{' and more' * (len(sizes) > _LISTED)}.",
    ]


def _concerns(monitor: Monitor, batch: Batch, leads: pd.DataFrame) -> Iterator[str]:
    for reason, count in batch.intake.set_aside.items():
        yield f"{count:,} set aside: {reason}."
    if batch.intake.unmatched_wins:
        yield f"{batch.intake.unmatched_wins:,} wins match no lead."
    if early := batch.intake.rows.not_yet_due:
        yield f"{early:,} leads are dated in the future, and wait until then."
    if monitor.has_outcomes and not (leads["outcome"] == 1).any():
        yield "No lead is won. Check `outcomes.positive`, and that both tables share their ids."
    if leads["group"].nunique() < 2:
        yield "There is one group, so nothing to compare."
    cut, scores = monitor.decision.threshold, leads.get("score")
    if cut is not None and scores is not None and monitor.applies_to == "score":
        selected = np.count_nonzero(reaches(scores.to_numpy(), cut))
        if len(leads) >= _MANY and not 0 < selected <= 0.99 * len(leads):
            yield (
                f"Scores run from {scores.min():g} to {scores.max():g}, so `decision.threshold` "
                f"selects {selected:,} of {len(leads):,} leads. Check that it is on their scale."
            )
    newest, limit = leads["time"].max(), monitor.source.stale_after
    if limit and now() - newest > limit:
        yield (
            "The newest lead is older than `source.stale_after`, so a run today reports no data. "
            f"To judge the past, run with --as-of {newest + pd.Timedelta(days=1):%Y-%m-%d}."
        )


def _refuse_unusable_folder(monitor: Monitor, connect: Connect) -> None:
    path = Path(monitor.store_path)
    if "://" not in monitor.store_path:
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise StoreError(f"{nearest} is not a folder that this user can write to.")
        return
    files = Files.open(monitor, connect)
    try:
        files.read("calibrator.json")
    except FileNotFoundError:
        return
    except Exception as error:  # Each object store's client has its own.
        raise StoreError(f"`store.path` cannot be read: {type(error).__name__}.") from None


def _format_of_ledger(monitor: Monitor, connect: Connect) -> str | None:
    """Read the stored format directly, since opening a `Ledger` would create or upgrade it."""
    engine = open_engine(monitor, connect, create=False)
    try:
        with engine.connect() as connection:
            return stored_format(connection)
    except DBAPIError as error:
        raise ledger_failure(monitor.name, error) from None
    finally:
        engine.dispose()
