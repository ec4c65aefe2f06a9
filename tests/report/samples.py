"""Runs and histories to render. Their tables come from the real statistics, on generated rows."""

import csv
import io
import re
from datetime import UTC, datetime, timedelta
from functools import cache
from html import unescape
from urllib.request import urlopen

import numpy as np
import pandas as pd
from scipy.special import expit

from calfair.auditing.audit import audit
from calfair.metrics.assess import assess
from calfair.metrics.tally import tally
from calfair.report.incident_chart import Period
from calfair.results.calibration import Refit
from calfair.results.causes import Cause, Diagnosis
from calfair.results.incidents import Incident, Sensitivity, Waiver
from calfair.results.run import Check, Event, History, Point, Rows, Run, Span
from calfair.results.serving import Serving
from calfair.results.verification import Verification

AS_OF = datetime(2026, 3, 2, 6, tzinfo=UTC)
WEEK = timedelta(weeks=1)
COUNTRIES = ("Germany", "Serbia", "Croatia", "Italy", "Montenegro", "Slovenia")
HOSTILE = (
    "Germany",
    "<script>alert(1)</script>",
    "=1+1",
    '"><img src=x onerror=alert(1)>',
    "[red]x[/red] :smile:",
    "a\x1b[2J\r\nBcc: b",
    "{{ 7 * 7 }}",
    "日本",
)
WAIVER = Waiver(by="compliance", reason="a known gap", at=AS_OF - WEEK)


def many(groups):
    return tuple(f"Country number {i}" for i in range(groups))


@cache
def table(names=COUNTRIES, n=40_000, ratio=0.4):
    """The first name is the largest group, and the second wins `ratio` times as often."""
    rng = np.random.default_rng(1)
    shares = np.arange(1, len(names) + 1) ** -0.7
    which = rng.choice(len(names), n, p=shares / shares.sum())
    margin, phi = rng.normal(-2.5, 1.8, n), rng.normal(0.02, 0.05, n)
    raw, probability = expit(1.3 * margin), expit(margin)
    won = rng.random(n) < probability * np.where(which == 1, ratio, 1)
    effects = {"dp": probability - expit(margin - phi), "dp_raw": raw - expit(1.3 * (margin - phi))}
    rows = pd.DataFrame(
        {
            "group": np.array(names)[which],
            "selected": (probability >= 0.3).astype("int8"),
            "label": np.where(rng.random(n) < 0.2, -1, won).astype("int8"),
            "raw": raw,
            "probability": probability,
            "weight": 1.0,
            "flips": ((probability >= 0.3) != (expit(margin - phi) >= 0.3)).astype(float),
            **effects,
            **{f"{stage}:country": effect for stage, effect in effects.items()},
            **{f"{stage}:logins": 9 * effect for stage, effect in effects.items()},
        }
    )
    return assess(tally(rows), attribute="country", reference=names[0])


def audited(names=COUNTRIES, n=6000, ratio=0.4, **options):
    """An audit in which the second group's scores are `ratio` times what they should be."""
    rng = np.random.default_rng(3)
    which, chance = rng.choice(len(names), n), rng.beta(2, 2, n)
    frame = pd.DataFrame(
        {
            "country": np.array(names)[which],
            "sex": rng.choice(["F", "M"], n),
            "won": (rng.random(n) < chance).astype(int),
            "score": chance * np.where(which == 1, ratio, 1),
            "fair": chance,
            "called": (chance > 0.5).astype(int),
        }
    )
    usual = {"group": "country", "outcome": "won", "score": "score", "threshold": 0.3}
    return audit(frame, **usual | {"reference": names[0]} | options)


def downloads(page):
    """Each CSV link's rows, by file name; the first of those that share one."""
    links = reversed(re.findall(r'download="([^"]+)" href="([^"]+)"', page))
    texts = {name: urlopen(unescape(url)).read().decode("utf-8-sig") for name, url in links}
    return {name: list(csv.reader(io.StringIO(text, newline=""))) for name, text in texts.items()}


def words_of(page):
    """The text of a page, on one line."""
    return " ".join(unescape(re.sub(r"<style.*?</style>|<[^>]+>", " ", page, flags=re.S)).split())


def incident(group="Serbia", **changes):
    fields = {
        "key": f"leads/drift/ppv/{group}",
        "kind": "drift",
        "metric": "ppv",
        "group": group,
        "severity": "page",
        "opened_at": AS_OF,
        "since": AS_OF - 9 * WEEK,
        "summary": f"The PPV of {group} has been 0.40 times the reference's since 29 Dec 2025.",
        "ratio": 0.4,
        "ratio_low": 0.31,
        "ratio_high": 0.52,
        "baseline": 1.01,
        "next_step": "calfair mitigate monitor.yml",
    }
    return Incident(**fields | changes)


def explained(cause="Paid leads convert at 4%, down from 21%."):
    """The fields of an incident whose cause is known, and for which a fix was released."""
    return {
        "causes": [Cause(kind="rate", summary=cause)],
        "diagnosis": Diagnosis(summary="Most of it is in one channel.", advice="Ask marketing."),
        "verification": Verification(
            model="3fa9c1", released_at=AS_OF, verdict="too_early", summary="It is too early."
        ),
    }


def series(run):
    """For each incident, weeks at its baseline and then at its ratio."""

    def week(each, number):
        start, ratio = each.since + number * WEEK, each.baseline if number < 0 else each.ratio
        return Period(start, start + WEEK, ratio, 0.7 * ratio, 1.4 * ratio)

    return {each.key: [week(each, number) for number in range(-25, 5)] for each in run.incidents}


def run(names=COUNTRIES, n=40_000, ratio=0.4, **changes):
    assessment = table(names, n, ratio)
    fields = {
        "monitor": "leads",
        "as_of": AS_OF,
        "status": "alert" if ratio < 1 else "ok",
        "incidents": [incident(names[1])] if ratio < 1 else [],
        "rows": Rows(read=1010, used=1000, set_aside=10),
        "set_aside": {"logins is not a number": 10},
        "checks": [Check(name="logins is between 0 and 100", failed=10, checked=1010)],
        "span": Span(start=AS_OF - 17 * WEEK, mature_through=AS_OF - 4 * WEEK, end=AS_OF),
        "serving": Serving(
            model="3fa9c1", calibrator=7, cut=0.3, applies_to="calibrated", decided_by="f2"
        ),
        "refit": Refit(decision="promoted", reason="It did no harm on unseen leads."),
        "sensitivity": [sensitivity(name) for name in names],
        "settings": {"timezone": "UTC", "alerts": {"budget": 0.05}},
        "packages": {"calfair": "0.1.0"},
    }
    return Run(**dict(assessment) | fields | changes)


def sensitivity(group, weeks=3.0):
    return Sensitivity(
        group=group,
        selected_per_week=40,
        detectable_ratio=weeks and 0.75,
        weeks_to_detect_half=weeks,
    )


def history(last, runs=52, every=WEEK):
    """Noisy ratios near 1 in each earlier run, with a refit in each and one new model."""
    rng = np.random.default_rng(2)
    names = [group.group for group in last.groups]
    times = [last.as_of - every * back for back in range(runs, 0, -1)]
    points = []
    for moment in times:
        values = np.exp(rng.normal(0, 0.1, len(names))).tolist()
        ratios = {name: (r, 0.8 * r, 1.25 * r) for name, r in zip(names, values, strict=True)}
        metrics = dict.fromkeys(("ppv", "selection_rate", "influence"), ratios)
        points.append(Point.model_construct(as_of=moment, status="ok", used=1000, ratios=metrics))
    events = [Event(at=at, kind="calibrator", summary="A calibrator went live") for at in times]
    events.append(Event(at=times[runs // 2], kind="model", summary="Model 3fa9c1 went live"))
    return History(points=[*points, last.point()], events=events, incidents=last.incidents)
