"""Turn one period's new and corrected leads into rows to store and changes to the counts."""

from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from calfair import schema
from calfair.config import Monitor
from calfair.metrics.bunches import bunch_sizes
from calfair.metrics.count_table import CountTable
from calfair.metrics.counting import count, days_of
from calfair.results.deployments import Deployment
from calfair.schedule import period_around
from calfair.scoring.decide import Capacity, with_decision
from calfair.scoring.explain import explain, with_weights
from calfair.scoring.predict import predict, unseen_values
from calfair.scoring.scorer import Remarks, Scorer
from calfair.scoring.timeline import cut_deployment


@dataclass(frozen=True)
class PeriodLeads:
    """The leads that one period is about."""

    head: datetime | None
    as_of: datetime
    read_at: datetime
    """The as-of of the run that read the export, which is later in a catch-up."""
    arrived: pd.DataFrame
    earlier: pd.DataFrame
    """The stored versions of those of them that are `known`, under the same index."""
    maturing: pd.DataFrame
    """The stored leads that time alone moves to another count."""
    neighbours: pd.DataFrame
    logs_refusals: bool


@dataclass(frozen=True)
class Upserted:
    rows: pd.DataFrame
    counts: CountTable | None
    """Signed: what the count table gains and loses."""
    cuts: list[Deployment]
    """Those that a call capacity set, by which a late lead of this period is decided."""
    remarks: Remarks


def upsert(scorer: Scorer, leads: PeriodLeads) -> Upserted:
    """Serve the new leads as of their own time, correct the known ones, and count both."""
    monitor, arrived, earlier = scorer.monitor, leads.arrived, leads.earlier
    rows, stored, cuts, remarks = pd.DataFrame(), pd.DataFrame(), [], Remarks()
    if len(arrived):
        capacity = _capacity(monitor, leads)
        new = _served(scorer, arrived[~arrived["known"]], leads, capacity)
        corrected = _corrected(scorer, arrived[arrived["known"]], leads)
        rows = _stack(new, corrected).drop(columns=["known", "former_key"], errors="ignore")
        rows, remarks = explain(scorer, rows)
        stored = _stack(rows, _moved_away(corrected, earlier))
        if len(new):
            remarks += unseen_values(scorer, new) if monitor.model else Remarks()
            cuts = _capacity_cuts(monitor, new, capacity) if capacity else []
    aging = leads.maturing
    aging = aging[~aging["key"].isin(earlier.get("key", []))] if len(aging) else aging
    gained = count(monitor, _stack(rows, aging), leads.as_of)
    lost = count(monitor, _stack(earlier, aging), leads.head or leads.as_of)
    counts = CountTable.stack([*gained, *(-table for table in lost)]) if gained else None
    return Upserted(stored, counts, cuts, remarks)


def _served(
    scorer: Scorer, new: pd.DataFrame, leads: PeriodLeads, capacity: Capacity | None
) -> pd.DataFrame:
    if new.empty:
        return new
    rows = predict(scorer, new, logs_refusals=leads.logs_refusals, capacity=capacity)
    together = _stack(rows[["time", "group", "raw"]], leads.neighbours)
    days = days_of(scorer.monitor, together["time"])
    received = pd.Series(pd.Timestamp(leads.read_at), rows.index)
    rows = rows.assign(
        bunch=bunch_sizes(days, together["group"], together["raw"].to_numpy())[: len(rows)],
        received=received,
        outcome_received=received.where(rows["outcome"].notna()),
        live=True,
    )
    return with_weights(rows) if scorer.monitor.model else rows


def _corrected(scorer: Scorer, updates: pd.DataFrame, leads: PeriodLeads) -> pd.DataFrame:
    """The stored leads with their corrections. What they were served stays."""
    if updates.empty:
        return pd.DataFrame()
    earlier = leads.earlier
    taken = [*schema.CORRECTABLE.columns(updates), *schema.SEGMENT.columns(updates)]
    rows = earlier.assign(**updates[[*taken, "id", "key", "digest", "source"]])
    is_news = rows["outcome"] != earlier["outcome"]
    received = rows["outcome_received"].mask(is_news, pd.Timestamp(leads.read_at))
    rows["outcome_received"] = received.where(rows["outcome"].notna())
    if "decision" in updates:
        rows["selected"] = with_decision(scorer, rows, logs_refusals=leads.logs_refusals)[
            "selected"
        ]
    return rows


def _capacity(monitor: Monitor, leads: PeriodLeads) -> Capacity | None:
    """`decision.top`, of which a run between two scheduled ones gets its share."""
    size, head = monitor.decision.top, leads.head
    if size and head:
        start, end = period_around(monitor, head)
        size = round(size * min((leads.as_of - head) / (end - start), 1))
    return Capacity(size, head) if size else None


def _capacity_cuts(monitor: Monitor, new: pd.DataFrame, capacity: Capacity) -> list[Deployment]:
    cuts = new.loc[capacity.covers(new), ["model", "cut"]].dropna().drop_duplicates()
    return [
        cut_deployment(monitor, model, capacity.after, cut=cut, decided_by="top")
        for model, cut in cuts.itertuples(index=False)
    ]


def _moved_away(new: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """The stored versions that no longer stand at their time or under their key."""
    if old.empty:
        return old
    return old[(old["time"] != new["time"]) | (old["key"] != new["key"])].assign(live=False)


def _stack(*frames: pd.DataFrame) -> pd.DataFrame:
    filled = [frame for frame in frames if len(frame)] or frames[:1]
    return pd.concat(filled, ignore_index=True) if filled[1:] else filled[0].reset_index(drop=True)
