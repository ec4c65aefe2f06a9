"""Generated sales leads with the columns, countries and rarity of wins of a published study.

The study's own data is private. These leads share its shape, and none of its findings: country has
no effect on winning, unless a `Drift` gives it one.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from scipy.special import expit

from calfair.dtypes import TEXT

COUNTRIES = {
    "Germany": 1123,
    "Croatia": 388,
    "Serbia": 372,
    "Italy": 331,
    "Montenegro": 326,
    "Slovenia": 313,
}
"""Of 2,853 leads. The study gives Germany, Serbia and Montenegro; the rest share what is left."""
CHANNELS = {"paid": 0.6, "search": 0.2, "referral": 0.1, "events": 0.1}

_SERVICES = ["SEO", "analytics", "advertising", "social", "content", "design", "video", "CRM"]
# Gmail allows no underscore in a name, so these private addresses can belong to nobody.
_PRIVATE_DOMAINS = ["gmail.com", "googlemail.com"]
_BUSINESS_DOMAINS = ["example.com", "example.org", "example.net"]
_KEEN_SHARE = 0.027
_INTERCEPT = -10.69
"""Set so that 1.4% of leads are won."""

When = str | date


@dataclass(frozen=True)
class Drift:
    """From `start`, the leads of `country` look the same but win `ratio` times as often."""

    country: str = "Serbia"
    start: When = "2025-07-01"
    ratio: float = 0.4
    channel: str | None = None
    """Only the leads of this channel drift. It needs `channels`."""


def generate(
    *,
    n: int,
    start: When,
    end: When,
    seed: int,
    drift: Drift | None = None,
    exported: When | None = None,
    channels: bool = False,
) -> pd.DataFrame:
    """Give `n` leads from `start` up to `end`, oldest first, with their `true_probability`.

    Outcomes are as an export on the day `exported` (by default `end`) would show them: a win is
    known within four weeks, a loss after three weeks to four months, or never. Only the outcomes
    depend on `drift` and `exported`, so one seed gives a drifting set and its fair twin, or the
    same export on several days. `channels` adds a column `channel`, which says nothing of a lead.
    """
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(_utc(start).timestamp(), _utc(end).timestamp(), n))
    number = pd.Series(np.arange(1, n + 1)).astype(TEXT).str.zfill(7)
    traits = _traits(rng, n)
    shares = np.array(list(COUNTRIES.values())) / sum(COUNTRIES.values())
    leads = pd.DataFrame(
        {
            "lead_id": "L" + number,
            "created_at": pd.to_datetime(seconds, unit="s", utc=True).as_unit("us"),
            "form": _texts(["contact form", "email"], traits.by_email),
            "email": "lead_" + number + "@" + _domains(rng, traits.business),
            "country": _texts(list(COUNTRIES), rng.choice(len(shares), n, p=shares)),
            "projects": _projects(rng, traits.projects),
        }
    ).join(traits[["days_to_contact", "logins", "number_of_visits"]])
    if channels:
        picks = np.random.default_rng([seed, 1]).choice(len(CHANNELS), n, p=[*CHANNELS.values()])
        leads["channel"] = _texts(list(CHANNELS), picks)
    chance = _chance(traits)
    if drift:
        drifted = (leads.country == drift.country) & (leads.created_at >= _utc(drift.start))
        if drift.channel:
            drifted &= leads["channel"] == drift.channel
        chance = chance.mask(drifted, (chance * drift.ratio).clip(upper=1))
    outcomes = _outcomes(rng, leads.created_at, chance, _utc(exported or end))
    return leads.join(outcomes).assign(true_probability=chance)


def _traits(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """A few leads are keen, and it shows in all that they do."""
    keen = rng.random(n) < _KEEN_SHARE
    waited = rng.random(n) < np.where(keen, 0.8, 0.4)
    visits = 2.5 + rng.lognormal(np.where(keen, 3.2, 0.3), np.where(keen, 0.6, 1.3))
    return pd.DataFrame(
        {
            "by_email": rng.random(n) < np.where(keen, 0.5, 0.81),
            "business": rng.random(n) < np.where(keen, 0.8, 0.195),
            "projects": 1 + rng.binomial(len(_SERVICES) - 1, np.where(keen, 0.4, 0.08)),
            "days_to_contact": (waited * rng.exponential(60, n)).clip(max=225).astype(int),
            "logins": rng.negative_binomial(np.where(keen, 8, 0.7), np.where(keen, 0.42, 0.3)).clip(
                max=24
            ),
            "number_of_visits": visits.round().clip(max=746).astype(int),
        }
    )


def _chance(traits: pd.DataFrame) -> pd.Series:
    return expit(
        _INTERCEPT
        + 1.25 * np.log(traits.number_of_visits.clip(upper=60))
        + 1.4 * np.log1p(traits.logins)
        + 0.6 * traits.projects.clip(upper=5)
        + 1.2 * traits.business
        - 0.5 * traits.by_email
        - 0.002 * traits.days_to_contact
    )


def _outcomes(
    rng: np.random.Generator, created: pd.Series, chance: pd.Series, exported: pd.Timestamp
) -> pd.DataFrame:
    n = len(created)
    won = rng.random(n) < chance
    days = np.where(won, rng.gamma(3, 3, n).clip(0.5, 28), rng.uniform(21, 120, n))
    closed = created + (days * 86_400).astype("timedelta64[s]")
    known = (won | (rng.random(n) < 0.6)) & (closed <= exported)
    return pd.DataFrame(
        {"collaboration": won.astype(float).where(known), "closed_at": closed.where(known)}
    )


def _domains(rng: np.random.Generator, business: pd.Series) -> pd.Series:
    private = rng.integers(len(_PRIVATE_DOMAINS), size=len(business))
    firm = len(_PRIVATE_DOMAINS) + rng.integers(len(_BUSINESS_DOMAINS), size=len(business))
    return _texts(_PRIVATE_DOMAINS + _BUSINESS_DOMAINS, np.where(business, firm, private))


def _projects(rng: np.random.Generator, counts: pd.Series) -> pd.Series:
    """`count` different services, separated by semicolons."""
    size = len(_SERVICES)
    lists = [
        ";".join((_SERVICES * 2)[first : first + count])
        for count in range(size + 1)
        for first in range(size)
    ]
    return _texts(lists, counts * size + rng.integers(size, size=len(counts)))


def _texts(choices: list[str], picks: np.ndarray | pd.Series) -> pd.Series:
    return pd.Series(pd.array(choices, dtype=TEXT).take(np.asarray(picks, dtype=int)))


def _utc(when: When) -> pd.Timestamp:
    return pd.to_datetime(when, utc=True)
