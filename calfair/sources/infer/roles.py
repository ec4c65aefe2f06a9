"""Infer which column has which role. A choice that the data does not back is called a guess."""

from dataclasses import dataclass, field

from calfair.config.model import Feature
from calfair.sources.infer.features import judge
from calfair.sources.infer.profile import ColumnProfile, best_named
from calfair.sources.parsing import cells

_ID = "id|uuid|guid|key|identifier|ref|reference|number|nr|no"
_CREATED = "created|create|creation|submitted|received|booked|signup|scored|erstellt"
_WON_AT = "won|win|converted|conversion|customer|purchased|signed"
_CLOSED = "outcome|won|win|converted|conversion|closed|close|resolved|signed|cancel*|became"
_NEGATED = "not|non|lost|loss|unconverted|unqualified|disqualified|rejected"
_TOUCHED = "updated|modified|last|birth|dob|export*|sync*"
_GROUP = "country|nationality|race|ethnicity|sex|gender|marital|region|language|religion|age"
_SCORE = "score|probability|proba|prob|propensity|likelihood|prediction|pred|risk|rating"
_DECISION = "decision|selected|contacted|called|worked|approved|accepted|flagged|shortlisted"
_OUTCOME = (
    "outcome|label|target|y|won|win|convert*|conversion|collaboration|purchased|subscribed|"
    "cancel*|churn*|recid*|fraud*|status|stage|result|success|risk|default*"
)
_UNFAVOURABLE = "cancel*|churn*|recid*|fraud*|default*"
_MAX_LEVELS = 250
_MOST_SEGMENTS = 6


@dataclass
class Roles:
    """Columns with no role yet are `spare`."""

    spare: list[ColumnProfile]
    roles: dict[str, ColumnProfile] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def assign(self, role: str, column: ColumnProfile | None) -> None:
        if column and role not in self.roles:
            self.roles[role] = column
            self.spare = [other for other in self.spare if other is not column]

    def infer_for_leads(self, *, with_outcomes: bool) -> None:
        self._times(with_outcomes)
        self._id()
        if with_outcomes:
            self.assign("outcome", self._named_outcome())
        self._score()
        flags = [column for column in self.spare if column.is_flag]
        self.assign("decision", best_named(flags, f"{_DECISION}|prediction|predicted|pred"))
        if "score" in self.roles:
            self.assign("model_version", best_named(self._categories(), "model|version"))
        self._group()
        if with_outcomes:
            self._unnamed_outcome()

    def infer_for_outcomes(self, ids: ColumnProfile | None) -> None:
        """In a second table, the id is the column whose values the leads have too."""
        if ids:
            known = cells.to_ids(ids.values)
            shares = [cells.to_ids(column.values).isin(known).mean() for column in self.spare]
            fits = [c for c, share in zip(self.spare, shares, strict=True) if share > 0.2]
            same_name = [c for c in self.spare if c.name.casefold() == ids.name.casefold()]
            fits = [c for c in fits if not c.is_flag]
            shared = [c for c in same_name if c in fits]
            self.assign(
                "id", next(iter(shared), None) or best_named(fits, "lead|" + _ID) or _first(fits)
            )
        dated = [column for column in self.spare if column.is_time]
        self.assign("outcome_time", best_named(dated, _CLOSED) or _first(dated))
        self.assign("outcome", self._named_outcome())

    @property
    def other_attributes(self) -> list[ColumnProfile]:
        named = [column for column in self._categories() if column.is_named(_GROUP)]
        return [column for column in named if column.numbers is None]

    @property
    def segments(self) -> list[ColumnProfile]:
        """Categories that could explain a gap. None is sensitive or seems to follow the outcome."""
        later = f"{_GROUP}|{_OUTCOME}|{_CLOSED}|{_DECISION}|reason|lost"
        found = [
            column
            for column in self.spare
            if column.numbers is None or column.is_named("id")
            if not (column.is_named(later) or column.wins)
            if judge(column) == Feature(encoding="category")
        ]
        return sorted(found, key=lambda column: len(column.levels))[:_MOST_SEGMENTS]

    @property
    def unfavourable(self) -> bool:
        return "outcome" in self.roles and self.roles["outcome"].is_named(_UNFAVOURABLE)

    @property
    def inverted(self) -> bool:
        """Whether the outcome is a flag that is set for a loss, such as `is_lost`."""
        outcome = self.roles.get("outcome")
        return bool(outcome and outcome.is_flag and outcome.is_named(_NEGATED) and not outcome.wins)

    @property
    def wins_by_date(self) -> bool:
        return "outcome" in self.roles and self.roles["outcome"] is self.roles.get("outcome_time")

    def _categories(self) -> list[ColumnProfile]:
        few = [column for column in self.spare if 0 < len(column.levels) <= _MAX_LEVELS]
        return [column for column in few if not (column.is_time or column.is_email)]

    def _times(self, with_outcomes: bool) -> None:
        dated = [c for c in self.spare if c.is_time and not c.is_named(_TOUCHED)]
        full = [c for c in dated if len(c.filled) > 0.9 * len(c.values) and not c.is_named(_CLOSED)]
        if "time" not in self.roles:
            named = best_named(full, _CREATED)
            self.assign("time", named or _first(full))
            if len(full) > 1 and not named:
                self._guessed("time", full)
        if with_outcomes:
            if (given := self.roles.get("outcome")) and given.is_time:
                self.assign("outcome_time", given)
            self.assign("outcome_time", best_named([c for c in dated if c in self.spare], _CLOSED))

    def _id(self) -> None:
        """An export may repeat a lead, so an id need not be unique. But it must be filled."""
        if "id" in self.roles:
            return
        plain = [column for column in self.spare if not column.is_time and _is_whole(column)]
        plain = [column for column in plain if len(column.filled) > 0.9 * len(column.values)]
        named = [c for c in plain if c.is_named(_ID) and c.distinct_share > 0.3]
        unique = [c for c in plain if c.distinct_share > 0.98 and not c.is_named(_SCORE)]
        unique.sort(key=lambda column: (column.is_email, not column.is_named("lead")))
        self.assign(
            "id", max(named, key=lambda c: round(c.distinct_share, 1), default=_first(unique))
        )
        if "id" in self.roles and not named:
            self._guessed("id", unique)

    def _score(self) -> None:
        if "score" in self.roles:
            return
        numeric = [c for c in self.spare if c.numbers is not None and not c.is_flag]
        named = [column for column in numeric if column.is_named(_SCORE)]
        shares = [
            c for c in numeric if c.numbers is not None and c.numbers.dropna().between(0, 1).all()
        ]
        candidates = [column for column in named if column in shares] or named or shares
        self.assign("score", best_named(candidates, _SCORE) or _first(candidates))
        if len(named) > 1 or (shares and not named):
            self._guessed("score", named or shares)

    def _group(self) -> None:
        if "group" in self.roles:
            return
        categories = self._categories()
        countries = [column for column in self.spare if column.is_country]
        words = [column for column in categories if column.numbers is None]
        named = best_named(countries + words, _GROUP)
        self.assign(
            "group", best_named(countries, _GROUP) or _first(countries) or named or _first(words)
        )
        if "group" in self.roles and not (countries or named):
            self._guessed("group", words)

    def _named_outcome(self) -> ColumnProfile | None:
        possible = [column for column in self.spare if column.is_flag or column.wins]
        plain = [column for column in possible if not column.is_named(_NEGATED)]
        named = best_named(plain, _OUTCOME) or best_named(possible, _OUTCOME)
        return named or _first([column for column in possible if column.wins])

    def _unnamed_outcome(self) -> None:
        flags = [column for column in self.spare if column.is_flag]
        dated = self.roles.get("outcome_time")
        if "outcome" not in self.roles and dated and dated.is_named(_WON_AT):
            self.assign("outcome", dated)
            self.doubts.append(f"The outcome is a guess: a date in {dated.name!r} counts as a win.")
        if "outcome" not in self.roles and flags:
            self.assign("outcome", max(reversed(flags), key=self._goes_with_score))
            self._guessed("outcome", flags)

    def _goes_with_score(self, flag: ColumnProfile) -> float:
        """How much higher the score is where the flag is set, as it is for a real outcome."""
        scores = self.roles["score"].numbers if "score" in self.roles else None
        if scores is None:
            return 0.0
        means = scores.groupby(cells.to_flags(flag.values).fillna(0)).mean().dropna()
        return float(means.iloc[-1] - means.iloc[0]) if len(means) else 0.0

    def _guessed(self, role: str, candidates: list[ColumnProfile]) -> None:
        chosen = self.roles[role]
        others = ", ".join(repr(column.name) for column in candidates[:6] if column is not chosen)
        alternatives = f" It could also be {others}." if others else ""
        self.doubts.append(f"The {role} is a guess: {chosen.name!r}.{alternatives}")


def _first(columns: list[ColumnProfile]) -> ColumnProfile | None:
    return columns[0] if columns else None


def _is_whole(column: ColumnProfile) -> bool:
    return column.numbers is None or bool((column.numbers.dropna() % 1 == 0).all())
