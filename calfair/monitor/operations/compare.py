"""Try a candidate model on a monitor's stored leads before it ships. The store is only read."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from calfair import words
from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.cores import in_threads
from calfair.diagnosis import outlook
from calfair.diagnosis.leads import RATES, groups_in, regions_among, sides
from calfair.diagnosis.paired import Cells, Contrast, Decisions
from calfair.drift.watched import WATCHED
from calfair.errors import DataError
from calfair.memory.cursor import Cursor
from calfair.metrics.count_table import CountTable
from calfair.metrics.counting import as_known, count, days_of
from calfair.metrics.labels import instant, instants
from calfair.metrics.tally import UNDECIDED, UNRESOLVED
from calfair.models.model import Model
from calfair.monitor import score_gap
from calfair.monitor.calibrator_file import current_version
from calfair.monitor.operations.candidate import (
    load_candidate,
    served_by,
    stored_leads,
    with_features,
)
from calfair.monitor.period.measure import Measurement, first_day_measured
from calfair.results.assessment import Assessment, Estimate
from calfair.results.comparison import Comparison, GroupChange, Outlook, Side
from calfair.results.incidents import Incident
from calfair.schedule import TICK, Moment, to_moment
from calfair.schema import UNKNOWN_OUTCOME
from calfair.store.store import Store


def compare(
    monitor: Monitor,
    model: str | Path,
    *,
    trained_through: Moment | None = None,
    since: Moment | None = None,
    connect: Connect = from_environment,
) -> Comparison:
    """Judge both models on the leads of the last run's table that neither was trained on."""
    through = to_moment(monitor, trained_through, end_of_day=True) if trained_through else None
    candidate = load_candidate(monitor, model, through)
    with Store.open(monitor, connect) as store:
        as_of = store.state.head or store.ledger.stored_run().as_of
        measured = _measure(store, store.counts.since(first_day_measured(monitor, as_of)), as_of)
        version = current_version(store)
        trained = [through, candidate.trained_through]
        trained.append(store.timeline.live("model", version).trained_through)
        first = to_moment(monitor, since) - TICK if since else None
        start = max(filter(None, [measured.span.start - TICK, first, *trained]))
        live, notes = _live_leads(store, start, as_of, version)
        if measured.observed_for == "selected":
            live.loc[live["selected"] != 1, "outcome"] = UNKNOWN_OUTCOME
        rows, from_source = with_features(store, live, candidate)
        if from_source:
            notes.append(f"{words.listing(from_source)} came from the source, as it is today.")
        pair = _Pair(store, measured, live, served_by(store, rows, candidate, as_of))
        return pair.result(version, candidate, store.ledger.open_incidents(), notes)


def _measure(store: Store, counts: CountTable | None, as_of: datetime) -> Measurement:
    cursor = store.state.cursors.get("leads", Cursor())
    return Measurement(store.monitor, counts, store.state, as_of, cursor)


def _live_leads(
    store: Store, start: datetime, as_of: datetime, version: str
) -> tuple[pd.DataFrame, list[str]]:
    """The decided leads as they were served, or as the live model would have served them."""
    monitor, rows = store.monitor, stored_leads(store, start, as_of)
    if len(rows):
        decided = as_known(monitor, rows, as_of)["selected"] != UNDECIDED
        rows = rows[decided].reset_index(drop=True)
    if rows.empty or not rows["selected"].any():
        raise DataError(
            f"No stored lead after {words.day(start.astimezone(monitor.zone))} has been selected, "
            "and earlier ones are too old or were trained on. Train the candidate with an earlier "
            "--until, or wait for more runs."
        )
    earlier = rows["model"] != version
    if not (earlier.any() and monitor.scores_leads and not monitor.columns.decision):
        return rows, []
    model = store.models.load(version)
    again = served_by(store, with_features(store, rows[earlier], model)[0], model, as_of)
    # The stored `model` says how each lead's features were encoded.
    rows = pd.concat([rows[~earlier], again.assign(model=rows["model"])]).sort_index()
    note = f"{words.plural(earlier.sum(), 'lead')} from before model {version} were scored with it."
    return rows, [note]


class _Pair:
    """The same leads under both models."""

    def __init__(
        self, store: Store, measured: Measurement, live: pd.DataFrame, candidate: pd.DataFrame
    ) -> None:
        self.monitor, self.as_of = store.monitor, measured.span.end
        self.leads, self.raw = live, candidate["raw"].to_numpy()
        jobs = (partial(count, self.monitor, rows, self.as_of) for rows in (live, candidate))
        self.live, self.candidate = (
            _measure(store, CountTable.stack(counts), self.as_of) for counts in in_threads(jobs)
        )
        for each in (self.live, self.candidate):
            each.references, each.observed_for = measured.references, measured.observed_for
        self.tables = self.live.assessments(), self.candidate.assessments()
        label = as_known(self.monitor, live, self.as_of).get("label", UNRESOLVED)
        held = measured.is_held(days_of(self.monitor, live["time"]), live["group"])
        self.decisions = Decisions(
            live["selected"].to_numpy(int),
            candidate["selected"].to_numpy(int),
            np.where(held, UNRESOLVED, label),
            live["bunch"].fillna(1).to_numpy(float),
        )
        self.everyone = self.decisions.of(np.ones(len(live), bool))
        self.knows_wins = measured.observed_for == "all" and (self.decisions.label == 1).any()
        can_know = self.monitor.has_outcomes and measured.observed_for == "all"
        self.awaits_outcomes = can_know and not self.knows_wins
        self.regions = regions_among(self.monitor, live["group"])

    def result(
        self, version: str, model: Model, incidents: list[Incident], notes: list[str]
    ) -> Comparison:
        decisions, (live, candidate) = self.decisions, self.tables
        share = float(decisions.live.mean())
        cut = float(np.nanquantile(self.raw, 1 - share, method="higher"))
        mislogged = {each.group for each in incidents if each.cause == score_gap.CAUSE}
        outlooks = [
            outlook.despite_score_gap(each) if mislogged & {each.group, None} else each
            for each in self._open(incidents)
        ]
        return Comparison(
            monitor=self.monitor.name,
            as_of=self.as_of.astimezone(self.monitor.zone),
            start=self.leads["time"].min().to_pydatetime().astimezone(self.monitor.zone),
            leads=len(self.leads),
            wins=int((decisions.label == 1).sum()),
            share_selected=share,
            cut=cut,
            live=self._side(live, version or None, decisions.live),
            candidate=self._side(candidate, model.version, decisions.candidate),
            wins_change=self.everyone.wins_change() if self.knows_wins else Estimate(),
            changes=list(self._changes(live[0])),
            awaits_outcomes=self.awaits_outcomes,
            incidents=[*outlooks, *self._new()],
            notes=[*notes, *self._notes(model, share, cut)],
        )

    def _side(self, tables: list[Assessment], model: str | None, selected: np.ndarray) -> Side:
        caught = int(selected[self.decisions.label == 1].sum()) if self.knows_wins else None
        return Side(**dict(tables[0]), model=model, wins_caught=caught, breakdowns=tables[1:])

    def _cells(self, view: str | None) -> dict[str, Cells]:
        groups = groups_in(self.monitor, self.leads, view, self.regions)
        cells = self.decisions.by_group(groups.codes, len(groups.categories))
        return dict(zip(groups.categories, cells, strict=True))

    def _contrasts(self, table: Assessment, view: str | None) -> dict[tuple[str, str], Contrast]:
        """Each group against the reference, or against the rest if that is not one group."""
        cells, reference = self._cells(view), table.reference or ""
        return {
            (group, metric): Contrast(own, cells.get(reference) or self.everyone - own, metric)
            for group, own in cells.items()
            if group != reference
            for metric in RATES
            if self.knows_wins or metric == "selection_rate"
        }

    def _changes(self, table: Assessment) -> Iterator[GroupChange]:
        cells, contrasts = self._cells(None), self._contrasts(table, None)
        for name in (each.group for each in table.groups):
            own = {metric: contrasts.get((name, metric)) for metric in RATES}
            yield GroupChange(
                group=name,
                gained=cells[name].gained,
                lost=cells[name].lost,
                selection_rate=cells[name].selection_change(),
                ratios={metric: each.change() for metric, each in own.items() if each},
            )

    def _open(self, incidents: list[Incident]) -> Iterator[Outlook]:
        """Each is judged on the leads since it began."""
        for each in incidents:
            if each.metric == "influence":
                yield outlook.of_influence(each, self.tables[0][0], self.tables[1][0])
            elif each.metric in RATES and not each.group:
                band = self.monitor.fairness.band
                yield outlook.of_performance(each, self.everyone, band, knowable=self.knows_wins)
            elif each.metric in RATES and each.group and each.since:
                since = instants(self.leads["time"]) >= instant(each.since)
                groups = groups_in(self.monitor, self.leads, each.view, self.regions)
                own, other = (self.decisions.of(side & since) for side in sides(each, groups))
                knowable = self.knows_wins or each.metric == "selection_rate"
                contrast = Contrast(own, other, each.metric)
                yield outlook.of_rate(each, contrast, self.monitor.fairness.band, knowable=knowable)

    def _new(self) -> Iterator[Outlook]:
        yield from outlook.new_influence(self.tables[0][0], self.tables[1][0])
        for at, table in enumerate(self.tables[0]):
            view = table.attribute if at else None
            watched = {
                key: c for key, c in self._contrasts(table, view).items() if key[1] in WATCHED
            }
            yield from outlook.new_drifts(watched, view, table.band)

    def _notes(self, model: Model, share: float, cut: float) -> Iterator[str]:
        decision, win = self.monitor.decision, words.win(self.monitor.outcomes.favourable)
        if self.live.observed_for == "selected":
            yield (
                "Only selected leads have outcomes, so nothing shows how the leads that only the "
                f"candidate selects would end. PPV and {win}s are not compared."
            )
        elif not self.knows_wins:
            yield f"None of these leads is a mature {win}, so {win}s and PPV are not compared."
        if unscored := int(np.isnan(self.raw).sum()):
            yield f"The candidate cannot score {words.plural(unscored, 'lead')} with blanks."
        own = model.cut if decision.threshold is None else decision.threshold
        if own is not None and self.monitor.scores_leads and not decision.top:
            yield (
                f"Shipped as it is, the candidate starts with a cut of {own:.3g}, which selects "
                f"{words.percent(np.mean(self.raw >= own))} of these leads. A cut of {cut:.3g} "
                f"selects the {words.percent(share)} compared here."
            )
