"""Look up single rows: why a lead was or was not selected, and which rows are set aside."""

from typing import Any

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.dtypes import TEXT
from calfair.errors import DataError
from calfair.metrics.counting import as_known
from calfair.metrics.labels import instants
from calfair.metrics.tally import PENDING, UNRESOLVED
from calfair.monitor.ingest.aside import LISTED
from calfair.results.explanation import Contribution, Explanation
from calfair.scoring.decide import compared_with_cut
from calfair.scoring.delta_p import delta_p
from calfair.scoring.predict import model_inputs, served_margins
from calfair.sources.parsing.cells import to_ids
from calfair.store.rows import keys_of
from calfair.store.store import Store

_OUTCOMES = {1: "won", 0: "lost", PENDING: "pending", UNRESOLVED: "unknown"}


def set_aside(monitor: Monitor, connect: Connect = from_environment) -> pd.DataFrame:
    """The rows that are set aside, and the bad rows of the last run if it took nothing in."""
    with Store.open(monitor, connect) as store:
        store.ledger.stored_run()
        return _bad_rows(store).reindex(columns=LISTED)


def _bad_rows(store: Store) -> pd.DataFrame:
    aside, refused = store.read_list("aside"), store.read_list("refused")
    if len(aside) and len(refused):
        aside = aside[~aside["mark"].isin(refused["mark"])]
    return pd.concat([aside, refused], ignore_index=True)


def explain(monitor: Monitor, lead: str, connect: Connect = from_environment) -> Explanation:
    ids = to_ids(pd.Series([lead], dtype=TEXT))
    with Store.open(monitor, connect) as store:
        store.ledger.stored_run()
        rows = store.leads.find(keys_of(ids))
        if rows.empty or not store.state.head:
            raise DataError(
                f"Lead {lead!r} is not in the store: {_why_absent(store, keys_of(ids)[0])}."
            )
        return _explain(store, as_known(monitor, rows, store.state.head))


def _why_absent(store: Store, key: int) -> str:
    bad, waiting = _bad_rows(store), store.read_list("waiting")
    if key in store.ledger.forgotten():
        return "it was forgotten"
    if len(bad) and (found := bad["key"] == key).any():
        return f"it was set aside ({bad['reason'][found].iloc[-1]})"
    if len(waiting) and (waiting["key"] == key).any():
        return "it is newer than the last run"
    return "no run has read it, or it is older than the model's training data or the retention"


def _explain(store: Store, rows: pd.DataFrame) -> Explanation:
    lead: dict[str, Any] = {
        name: None if pd.isna(value) else value for name, value in rows.iloc[0].items()
    }
    [(cut, _)] = store.timeline.at("cut", lead["model"], instants(rows["time"]))
    compared = compared_with_cut(rows, cut.applies_to)[0]
    fell_back = cut.decided_by == "threshold" and store.state.logs_refusals
    blank_is_no = "decision" in lead and store.monitor.columns.decision and not fell_back
    logged = lead.get("decision") is not None or blank_is_no
    is_scored = None not in (lead.get("margin"), lead["raw"])
    return Explanation(
        id=lead["id"],
        time=lead["time"],
        group=lead["group"],
        selected=None if lead["selected"] < 0 else bool(lead["selected"]),
        decided_by="log" if logged else cut.decided_by,
        compared=None if np.isnan(compared) else compared,
        applies_to=cut.applies_to,
        cut=lead["cut"],
        held=cut.is_held,
        model=lead["model"] or None,
        calibrator=lead["calibrator"],
        raw=lead["raw"],
        probability=lead["probability"],
        outcome=_OUTCOMES[lead.get("label", UNRESOLVED)],
        contributions=_contributions(store, rows) if is_scored else [],
    )


def _contributions(store: Store, rows: pd.DataFrame) -> list[Contribution]:
    """Largest first."""
    lead = rows.iloc[0]
    model = store.models.load(lead["model"])
    inputs = model_inputs(rows, model)
    served = store.timeline.served(lead["calibrator"], lead["group"])
    [changes] = delta_p(served_margins(rows), model.contributions(inputs).to_numpy(), served)
    found = [
        Contribution(feature=name, value=None if pd.isna(value) else value, delta_p=change)
        for (name, value), change in zip(inputs.iloc[0].items(), changes, strict=True)
    ]
    return sorted(found, key=lambda each: -abs(each.delta_p))
