"""Declare the columns of leads, predictions and counts, so that an unknown one raises."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Family:
    """Columns named `prefix:name`, one for each of some names that the user chose."""

    prefix: str

    def __call__(self, name: str) -> str:
        return f"{self.prefix}:{name}"

    def __contains__(self, column: str) -> bool:
        return column.startswith(self(""))

    def columns(self, among: Iterable[str]) -> list[str]:
        return [column for column in among if column in self]

    def name(self, column: str) -> str:
        return column.removeprefix(self(""))


@dataclass(frozen=True, eq=False)
class Schema:
    """Some columns by name, and whole families of them."""

    what: str
    members: tuple["str | Family | re.Pattern[str] | Schema", ...]

    def __contains__(self, column: str) -> bool:
        return _declares(self, column)

    def columns(self, among: Iterable[str]) -> list[str]:
        return [column for column in among if column in self]

    def check(self, columns: Iterable[str]) -> None:
        """Raise `KeyError` for a column that is not declared, which is a mistake in the code."""
        if unknown := [column for column in columns if column not in self]:
            raise KeyError(f"The schema of {self.what} has no column {unknown[0]!r}.")


@cache
def _declares(schema: Schema, column: str) -> bool:
    def matches(member: str | Family | re.Pattern[str] | Schema) -> bool:
        if isinstance(member, re.Pattern):
            return bool(member.fullmatch(column))
        return member == column if isinstance(member, str) else column in member

    return any(map(matches, schema.members))


ATTRIBUTE = Family("group")
"""The columns of `fairness.also`."""
SEGMENT = Family("segment")
FEATURE = Family("x")
SHAP = Family("phi")
"""In log-odds. They are turned into ΔP before a lead is stored."""
DELTA_P = Family("dp")
RAW_DELTA_P = Family("dp_raw")
FORMER = Family("former")
"""What a rebuild replaced, kept so that a rebuild under the earlier settings can put it back."""

OUTCOME = ["outcome", "outcome_time"]
UNKNOWN_OUTCOME = -1.0
"""In `outcome`, beside 1, 0 and blank: it was recorded under a definition that no longer holds."""
GROUPS = Schema("groups", ("group", ATTRIBUTE))
SCORING = Schema("what a lead was scored on", ("score", "model", FEATURE))
"""These stand as first seen."""
CORRECTABLE = Schema("what an export may correct", (GROUPS, "time", "decision", *OUTCOME))
LEAD = Schema("leads", ("id", CORRECTABLE, SCORING, SEGMENT))
"""What a source says of a lead."""

EXPLANATION = Schema("explanations", ("dp", "dp_raw", DELTA_P, RAW_DELTA_P, "flips"))
"""ΔP of the attribute and of each feature, and whether the attribute's changes the decision."""
PREDICTION = Schema(
    "predictions",
    ("margin", "raw", "calibrator", "probability", "cut", "selected", "weight", EXPLANATION),
)
"""What a lead was served. `raw` is the probability before calibration, and `weight` its weight
in the sample that is explained."""

PROVENANCE = Schema(
    "provenance",
    (
        "key",  # A hash of the id.
        "source",  # The file or table.
        "digest",  # A hash of the row as the source last gave it.
        "feature_digest",
        "received",  # The as-of of the run that first read the lead.
        "outcome_received",  # That of the run that first read its present outcome.
        "sequence",
        "live",
    ),
)
STORED = Schema("stored leads", (LEAD, PREDICTION, PROVENANCE, FORMER, "bunch"))
LABELLED = Schema("labelled leads", (STORED, "label", "blank", "late_win", "day"))
"""With what was known of the outcome at some moment."""

COUNT_KEYS = ["view", "day", "group", "model"]
DATED_OUTCOMES = ["dated_wins", "dated_losses"]
"""Outcomes by the day they happened. Every other count is by the day of the lead."""
UNDATED_OUTCOMES = ["undated_wins", "undated_losses"]
WON_WITHIN = Family("won_within")
"""Selected leads' wins in time, by the days of life at the end of the age in which they came."""
MISSED_WITHIN = Family("missed_within")
"""The same, for the leads that were not selected."""
INFLUENCE = Family("influence")
SAMPLED_DELTA_P = Family("dp_all")
"""A feature's ΔP, summed over the explained sample with its weights."""
COUNTS = Schema(
    "counts",
    (
        *COUNT_KEYS,
        *("n", "decided", "selected", "tp", "fp", "fn", "tn", "unresolved", "blank", "late_wins"),
        *("pending", "pending_selected", "pending_scored", "pending_expected"),
        *DATED_OUTCOMES,
        *UNDATED_OUTCOMES,
        WON_WITHIN,
        MISSED_WITHIN,
        *("weight", "flips", "flips_weight", SAMPLED_DELTA_P),
        # The sum of the leads' bunch sizes.
        re.compile(r"bunch_(decided|selected|chosen|tp|fn|tn)"),
        # Calibration before and after the calibrator, on each side of the cut, by bin.
        re.compile(
            r"(raw|probability):(below|above):((n|wins|expected)\d+|\w+_(lost|won)|log_loss)"
        ),
        re.compile(r"influence:(leads|with|without|with_with|with_without|without_without)"),
        # The moments of ΔP over each kind of error.
        re.compile(r"(?s)f[pn]_(n|sum|squares):dp(_raw)?(:.*)?"),
    ),
)
