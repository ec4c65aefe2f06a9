"""Turn one period's new and corrected leads into rows to store and changes to the counts."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from calfair import schema
from calfair.config import Monitor
from calfair.dtypes import arrays_of
from calfair.metrics.bunches import bunch_sizes
from calfair.metrics.count_table import CountTable
from calfair.metrics.counting import COUNTED, count, days_of
from calfair.metrics.labels import instant
from calfair.results.deployments import Deployment
from calfair.schedule import period_around
from calfair.scoring.decide import Capacity, with_decision
from calfair.scoring.explain import explain, with_weights
from calfair.scoring.predict import predict, unseen_values
from calfair.scoring.scorer import Remarks, Scorer
from calfair.scoring.timeline import cut_deployment
from calfair.store import parquet

_OF_THE_BATCH = ("known", "former_key")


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
    maturing: pa.Table
    """The stored leads that time alone moves to another count."""
    neighbours: pa.Table
    logs_refusals: bool


@dataclass(frozen=True)
class Upserted:
    rows: pa.Table
    counts: CountTable | None
    """Signed: what the count table gains and loses."""
    cuts: list[Deployment]
    """Those that a call capacity set, by which a late lead of this period is decided."""
    remarks: Remarks


def upsert(scorer: Scorer, leads: PeriodLeads) -> Upserted:
    """Serve the new leads as of their own time, correct the known ones, and count both."""
    monitor, aging, earlier = scorer.monitor, leads.maturing, leads.earlier
    gained, lost, moved, cuts, remarks = [], [], [], [], Remarks()
    if len(new := new_among(leads.arrived)):
        capacity = _capacity(monitor, leads)
        new = predict(scorer, new, logs_refusals=leads.logs_refusals, capacity=capacity)
        cuts = _capacity_cuts(monitor, new, capacity) if capacity else []
        if monitor.model:
            new, remarks = explain(scorer, with_weights(new))
            remarks += unseen_values(scorer, new)
        gained.append(_as_received(monitor, _to_store(new), leads))
    if len(earlier):
        corrected = _corrected(scorer, leads.arrived[leads.arrived["known"]], leads)
        moved.append(_to_store(_moved_away(corrected, earlier)))
        corrected, failures = explain(scorer, corrected)
        remarks += failures
        gained.append(_to_store(corrected))
        lost.append(_to_store(earlier))
        if len(aging):
            aging = aging.filter(~pd.Index(aging["key"].to_numpy()).isin(earlier["key"]))
    added = _count(monitor, [*gained, aging], leads.as_of)
    taken = _count(monitor, [*lost, aging], leads.head or leads.as_of)
    counts = CountTable.stack([*added, *(-table for table in taken)]) if added else None
    return Upserted(_stack([*gained, *moved]), counts, cuts, remarks)


def new_among(arrived: pd.DataFrame) -> pd.DataFrame:
    has_known = len(arrived) and arrived["known"].to_numpy().any()
    return arrived[~arrived["known"]] if has_known else arrived


def _as_received(monitor: Monitor, new: pa.Table, leads: PeriodLeads) -> pa.Table:
    """Add each lead's bunch, and when it and its outcome were read."""
    alike = ["time", "group", "raw"]
    together = arrays_of(_stack([new, leads.neighbours]).select(alike))
    sizes = bunch_sizes(days_of(monitor, together["time"]), together["group"], together["raw"])
    received, kind = np.full(len(new), instant(leads.read_at)), pa.timestamp("us", "UTC")
    return parquet.with_columns(
        new,
        bunch=sizes[: len(new)],
        received=pa.array(received, kind),
        outcome_received=pa.array(received, kind, mask=np.isnan(new["outcome"].to_numpy())),
        live=np.ones(len(new), bool),
    )


def _corrected(scorer: Scorer, updates: pd.DataFrame, leads: PeriodLeads) -> pd.DataFrame:
    """The stored leads with their corrections. What they were served stays."""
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
    return old[(old["time"] != new["time"]) | (old["key"] != new["key"])].assign(live=False)


def _to_store(rows: pd.DataFrame) -> pa.Table:
    table = parquet.to_table(rows)
    return table.select([name for name in table.schema.names if name not in _OF_THE_BATCH])


def _count(monitor: Monitor, tables: list[pa.Table], as_of: datetime) -> list[CountTable]:
    table = _stack(tables)
    counted = table.select(COUNTED.columns(table.schema.names))
    return count(monitor, arrays_of(counted), as_of) if len(table) else []


def _stack(tables: list[pa.Table]) -> pa.Table:
    return parquet.concat([table for table in tables if len(table)] or [pa.table({})])
