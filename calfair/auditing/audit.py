"""Judge one table's fairness, with no store: `calfair audit` and `calfair.audit`."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from html import escape
from pathlib import Path
from typing import Any, ParamSpec

import pandas as pd
from numpy.typing import ArrayLike

from calfair.auditing.arrays import holds_values, with_arrays
from calfair.auditing.closer_look import Sample, swaps
from calfair.auditing.criteria import CRITERIA, base_rates, criteria, impossibility
from calfair.auditing.groupings import Grouping
from calfair.auditing.options import Options
from calfair.auditing.scores import profile
from calfair.auditing.split import splits
from calfair.auditing.table import AuditedTable, Decider
from calfair.errors import ConfigError
from calfair.metrics.assess import assess, unobserved_below_cut
from calfair.metrics.count_table import CountTable
from calfair.metrics.ratios import default_reference
from calfair.metrics.tally import UNRESOLVED, Counter
from calfair.metrics.totals import ObservedFor
from calfair.results.audit import Audit, AuditStatus, AuditTable, Individual
from calfair.sources.table import MAX_BAD_SHARE, as_pandas, load_table

P = ParamSpec("P")

_UNOBSERVED = (
    "No unselected lead has a positive outcome, though their scores promised many. They were "
    "probably never worked, so they do not count as losses. If they lost, pass --observed-for all."
)
_TOO_FEW = "Proxies and similar leads need at least 20 rows in a group and 20 outside it."


class NotebookAudit(Audit):
    """An audit that shows as its page."""

    def html(self) -> str:
        from calfair.report.page import render_audit

        return render_audit(self)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe srcdoc="{escape(self.html())}" title="Fairness audit" '
            'style="width:100%;height:720px;border:0"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Audit of {self.model} by {self.attribute}: {self.status}>"

    __str__ = __repr__


def _suggesting_options(function: Callable[P, NotebookAudit]) -> Callable[P, NotebookAudit]:
    """Answer a misspelt option with the nearest one, as a monitor file does."""

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> NotebookAudit:
        if unknown := kwargs.keys() - {"frame", *Options.model_fields}:
            Options.of(**dict.fromkeys(unknown))
        return function(*args, **kwargs)

    return checked


@_suggesting_options
def audit(
    frame: Any,
    *,
    group: str | Sequence[str] | ArrayLike,
    outcome: str | ArrayLike | None = None,
    score: str | Sequence[str] | ArrayLike | None = None,
    threshold: float | Sequence[float] | None = None,
    decision: str | ArrayLike | None = None,
    model: Any = None,
    reference: str | Sequence[str] | None = None,
    positive: Any = None,
    selected: Any = None,
    favourable: bool = True,
    band: float = 0.8,
    criteria: str | Sequence[str] | None = None,
    score_range: tuple[float, float] | None = None,
    blank_means: str | None = None,
    observed_for: str | None = None,
    bunch: str | None = None,
    regions: Mapping[str, Sequence[str]] | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    min_size: int = 0,
    segments: str | Sequence[str] | None = None,
    proxies: bool = False,
    individual: bool = False,
    features: Sequence[str] | Mapping[str, Any] | None = None,
    missing: float | str | None = None,
    allow_pickle: bool = False,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> NotebookAudit:
    """Compare groups' rates in a table, each with its interval and verdict.

    `frame` is a data file's path, or a pandas, Polars or Arrow table. Give `score` with
    `threshold`, `decision`, or `model`: a saved model's path, a fitted classifier or pipeline, or
    a function from a frame to scores. Several groups add their intersection; several scores or
    models are set side by side. A column is given by its name or as an array. docs/audit.md
    describes each option.

        result = calfair.audit(leads, group="country", outcome="won", score="p", threshold=0.3)
        assert not result.fails("breach")
    """
    given = {name: value for name, value in locals().items() if value is not None}
    given.pop("frame", None)
    source = Path(frame).name if isinstance(frame, str | Path) else ""
    roles = {role: given.get(role) for role in ("group", "outcome", "score", "decision")}
    reading: dict[str, Any] = {"encoding": encoding, "sheet": sheet}
    if not source and (idle := [name for name, value in reading.items() if value]):
        raise ConfigError(f"`{idle[0]}` has no effect on a table that is not a file.")
    if any(map(holds_values, roles.values())):
        cells = load_table(frame, (), **reading) if source else as_pandas(frame)
        frame, roles = with_arrays(cells, roles)
    options = Options.of(**given | roles)
    named = list(dict.fromkeys([*options.roles, *options.segments, *options.features]))
    table = load_table(frame, named, only_named=not options.needs_features, **reading)
    return _Auditor(AuditedTable(table, options)).result(source)


class _Auditor:
    def __init__(self, subject: AuditedTable) -> None:
        self.subject, self.options = subject, subject.options
        self.view, self.first = subject.views[0], subject.candidates[0]
        self.rows = subject.scored_rows(self.view, self.first)
        self._references: dict[str, str | None] = {}
        self._explanations: dict[int, Any] = {}
        self.counts = self._tally(self.view, self.first, self.rows)
        self.notes = list(subject.notes)
        self.observed_for: ObservedFor = self.options.observed_for or "all"
        if self.options.observed_for is None and unobserved_below_cut(self.counts):
            self.observed_for = "selected"
            self.notes.append(_UNOBSERVED)

    def result(self, source: str) -> NotebookAudit:
        subject, score = self.subject, self.first.score
        main = self._table(self.view, self.first, self.counts)
        breakdowns = [self._compare(view, self.first) for view in subject.views[1:]]
        others = [self._compare(self.view, candidate) for candidate in subject.candidates[1:]]
        closer = self._closer_look(main) if len(subject.table) else {}
        conflict = [note for table in (main, *breakdowns) for note in impossibility(table)][:1]
        return NotebookAudit(
            **dict(main) | closer | {"notes": [*self.notes, *conflict, *main.notes]},
            source=source,
            status=self._status([main, *breakdowns, *others]),
            judged=self._judged(),
            rows=subject.rows,
            set_aside=subject.set_aside,
            breakdowns=breakdowns,
            models=[main, *others] if others else [],
            splits=splits(subject.segments(), self.rows, main) if self.options.segments else [],
            scores=profile(score.values, self.rows, main) if score else None,
        )

    def _tally(self, view: Grouping, candidate: Decider, rows: pd.DataFrame) -> CountTable:
        if candidate is not self.first and self.observed_for == "selected":
            # Outcomes exist for the leads that were really worked, whatever this model selects.
            rows["label"] = rows["label"].where(self.first.selected == 1, UNRESOLVED)
        if candidate.model and candidate.model.saved and len(rows):
            if id(candidate) not in self._explanations:
                self._explanations[id(candidate)] = candidate.model.explain(
                    self.subject.table, rows
                )
            rows = self._explanations[id(candidate)].added_to(
                rows, view.columns, candidate.threshold
            )
        names = view.groups.categories.to_numpy()
        return Counter(rows, view.groups.codes, len(names)).table({"group": names})

    def _compare(self, view: Grouping, candidate: Decider) -> AuditTable:
        rows = self.subject.scored_rows(view, candidate)
        return self._table(view, candidate, self._tally(view, candidate, rows))

    def _table(self, view: Grouping, candidate: Decider, counts: CountTable) -> AuditTable:
        if view.name not in self._references:
            # The first decisions settle it, so that all models are compared with one group.
            groups = counts.keys["group"].tolist()
            default = default_reference(groups, counts["n"], counts["selected"])
            self._references[view.name] = view.reference or default
        table = assess(
            counts,
            attribute=view.name,
            reference=self._references[view.name],
            band=self.options.band,
            favourable=self.options.favourable,
            observed_for=self.observed_for,
            blank_means="unknown" if counts["pending"].any() else "lost",
        )
        judged, lucky = criteria(table)
        return AuditTable(
            **dict(table) | {"notes": [*lucky, *table.notes]},
            model=candidate.name,
            threshold=candidate.threshold,
            criteria=judged,
            base_rates=base_rates(table.groups),
        )

    def _judged(self) -> list[str]:
        """Those asked for, or else all that this kind of table can speak to."""
        if self.options.judged:
            return self.options.judged
        if self.options.outcome is None:
            return ["Demographic parity"]
        if self.observed_for == "selected":
            return ["Demographic parity", "Predictive parity"]
        return list(CRITERIA)

    def _status(self, tables: list[AuditTable]) -> AuditStatus:
        rows, judged = self.subject.rows, self._judged()
        found = {each.verdict for table in tables for each in table.criteria if each.name in judged}
        if not rows.used:
            return "no_data"
        if rows.set_aside > MAX_BAD_SHARE * rows.read:
            return "invalid_data"
        if "breach" in found:
            return "alert"
        is_vacuous = any(each.selects_nearly_all for each in self.subject.candidates)
        return "ok" if found == {"pass"} and not is_vacuous else "inconclusive"

    def _closer_look(self, main: AuditTable) -> dict[str, Any]:
        subject, options = self.subject, self.options
        if not (options.proxies or options.individual):
            return {}
        sample = Sample(subject.table, self.view, options, next(iter(subject.models), None))
        found: dict[str, Any] = {"proxies": sample.proxies()} if options.proxies else {}
        if options.individual:
            found["individual"] = self._with_swaps(sample.individual(self.first.selected), main)
        if None in found.values():
            self.notes.append(_TOO_FEW)
        return found

    def _with_swaps(self, similar: Individual | None, main: AuditTable) -> Individual | None:
        subject = self.subject
        if not subject.models or subject.scores[0].threshold is None:
            return similar
        swapped = swaps(subject.table, self.view, main, subject.models[0], subject.scores[0])
        return (similar or Individual(rows=0)).model_copy(update={"swaps": swapped})
