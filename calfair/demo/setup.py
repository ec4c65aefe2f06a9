"""A folder with generated leads, a model trained on their start, and a monitor of the rest."""

import json
import shutil
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

import pyarrow as pa
from croniter import croniter
from pyarrow import csv

from calfair.config import Monitor, load_monitor
from calfair.demo.leads import Drift, generate
from calfair.demo.receivers import Inbox, Webhook
from calfair.errors import ConfigError
from calfair.monitor.period.advance import Progress
from calfair.monitor.run import replay
from calfair.monitor.steps import silent
from calfair.results.run import Run
from calfair.study.train import train

COUNTRY, CHANNEL, RATIO = "Serbia", "paid", 0.05
BROKEN_COUNTRY, BROKEN_FEATURE = "Italy", "number_of_visits"
_SCHEDULE = "0 6 * * 1"
_WEEK = timedelta(weeks=1)
_LEADS_A_WEEK = 4000
_TRAINING_WEEKS, _MONITORED_WEEKS, _DRIFTING_WEEKS = 14, 34, 18
_BREAKS_AFTER, _BETWEEN_STOPS = 8 * _WEEK, 2 * _WEEK

_MARKER = ".calfair-demo"
_CHECKSUMS = ".calfair-demo-checksums"
_DAG_FILE = "calfair_leads.py"
_MADE = ["monitor.yml", "leads.csv", "model", "state", "airflow-home"]
_MADE += ["report.html", "email.eml", "email.html", "alert.json"]
_MADE += ["first-page.html", "comparison.html"]

_MONITOR = """\
# Written by `calfair demo`, which replaces it each time. The leads are generated.
name: leads
schedule: "{schedule}"
source:
  path: leads.csv
columns:
  id: lead_id
  time: created_at
  group: country
  outcome: collaboration
  outcome_time: closed_at
  segments: [channel]
model:
  path: model/
  features:
    form: {{encoding: flag, equals: email}}
    email: email
    country: category
    projects: {{encoding: count, separator: ";"}}
    days_to_contact: number
    logins: number
    number_of_visits: number
outcomes:
  matures_after: 30d
notify:
  - {{type: email, to: [sales@example.com], conn_id: smtp_default}}
  - {{type: webhook, conn_id: calfair_webhook}}
report:
  note: "Generated leads, not real ones. {story}"
store:
  path: state/
"""


def prepare(folder: Path, *, fair: bool = False, history: bool = True) -> Path:
    """Replace any earlier demo in `folder` by one with no broken feature, and give its file."""
    claim(folder)
    end = datetime.now(UTC)
    file = write_monitor(folder, end, fair=fair, broken=False)
    fill(file, end, fair=fair, history=history)
    return file


def write_monitor(folder: Path, end: datetime, *, fair: bool, broken: bool) -> Path:
    file, told = folder.absolute() / "monitor.yml", story(end, fair, broken=broken)
    file.write_text(_MONITOR.format(schedule=_SCHEDULE, story=told), encoding="utf-8")
    return file


def fill(
    file: Path,
    end: datetime,
    *,
    fair: bool,
    history: bool = True,
    repair: Callable[[Monitor, Run], bool] | None = None,
    progress: Progress = silent,
) -> None:
    """Write a monitor's leads and model. With `history`, replay each run but the latest.

    With `repair`, a feature also breaks for one country. The replay then stops every two weeks to
    call it, until it says that it had a page to answer.
    """
    folder, latest = file.parent, latest_run(end)
    watched_from = latest - _MONITORED_WEEKS * _WEEK
    breaks = watched_from + _BREAKS_AFTER if repair else None
    progress("Generating leads", 0, None)
    _write_leads(folder / "leads.csv", end, fair, breaks)
    progress("Training a model", 0, None)
    monitor = load_monitor(file)
    train(monitor, until=watched_from - monitor.outcomes.matures_after)
    _record(folder)

    def replay_through(last: datetime, title: str) -> Run:
        return replay(
            monitor,
            start=watched_from + _WEEK,
            end=last,
            progress=lambda what, done, total: progress(title, done, total),
        )

    if repair:
        stop = watched_from + _BREAKS_AFTER + _BETWEEN_STOPS
        while stop < latest and not repair(monitor, replay_through(stop, "Replaying to a page")):
            stop += _BETWEEN_STOPS
        _record(folder)
    if history:
        replay_through(latest - _WEEK, "Replaying the months since")


def _record(folder: Path) -> None:
    (folder / _CHECKSUMS).write_text(json.dumps(_checksums(folder)), encoding="utf-8")


def connections(inbox: Inbox, webhook: Webhook) -> dict[str, str]:
    """The environment variables that point the monitor's channels at local receivers."""
    return {"AIRFLOW_CONN_SMTP_DEFAULT": inbox.uri, "AIRFLOW_CONN_CALFAIR_WEBHOOK": webhook.url}


def latest_run(end: datetime) -> datetime:
    return croniter(_SCHEDULE, end.astimezone(UTC) + timedelta(seconds=1)).get_prev(datetime)


def story(end: datetime, fair: bool, *, broken: bool) -> str:
    if fair:
        return "No country differs from another."
    since = f"{_drift_start(end):%Y-%m-%d}"
    drift = f"From {since}, {COUNTRY}'s {CHANNEL} leads were made to win {RATIO} times as often."
    breaks = latest_run(end) - _MONITORED_WEEKS * _WEEK + _BREAKS_AFTER
    fault = f"From {breaks:%Y-%m-%d}, {BROKEN_COUNTRY}'s {BROKEN_FEATURE} was 12 times too high."
    return f"{fault} {drift}" if broken else drift


def claim(folder: Path) -> None:
    """Clear away an earlier demo's files. Nothing that a person wrote or changed is deleted."""
    found = [path for name in _MADE if (path := folder / name).exists() or path.is_symlink()]
    if found and not (folder / _MARKER).exists():
        raise ConfigError(f"{found[0]} is not from a demo. Choose another folder with --out.")
    if theirs := _changed_by_hand(folder):
        raise ConfigError(
            f"{theirs[0]} was added or changed since the last demo, and a new one would delete it. "
            "Move it away, or choose another folder with --out."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARKER).write_text("`calfair demo` replaces: " + ", ".join(_MADE) + "\n")
        (folder / _CHECKSUMS).unlink(missing_ok=True)
        for path in found:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    except OSError as error:
        raise ConfigError(f"Cannot write the demo to {folder}: {error}.") from None


def _changed_by_hand(folder: Path) -> list[Path]:
    """The files among those that a demo replaces which the last demo did not leave so."""
    dags = sorted(folder.glob("airflow-home/dags/*"))
    changed = [path for path in dags if path.name not in (_DAG_FILE, "__pycache__")]
    record, monitor = folder / _CHECKSUMS, folder / "monitor.yml"
    if record.exists():
        written = json.loads(record.read_bytes())
        found = _checksums(folder)
        changed += [folder / name for name in found if found[name] != written.get(name)]
    elif monitor.exists():  # That demo did not finish.
        before, after = _MONITOR.format(schedule=_SCHEDULE, story="\0").encode().split(b"\0")
        text = monitor.read_bytes()
        if not (text.startswith(before) and text.endswith(after)):
            changed.append(monitor)
    return changed


def _checksums(folder: Path) -> dict[str, str]:
    files = [folder / "monitor.yml", folder / "leads.csv", *sorted(folder.glob("model/**/*"))]
    return {
        file.relative_to(folder).as_posix(): sha256(file.read_bytes()).hexdigest()
        for file in files
        if file.is_file()
    }


def _drift_start(end: datetime) -> datetime:
    return latest_run(end) - _DRIFTING_WEEKS * _WEEK


def _write_leads(file: Path, end: datetime, fair: bool, breaks: datetime | None) -> None:
    """Whole weeks are drawn and then cut at `end`, so the demo is the same on any day."""
    weeks, last = _TRAINING_WEEKS + _MONITORED_WEEKS + 1, latest_run(end) + _WEEK
    leads = generate(
        n=weeks * _LEADS_A_WEEK,
        start=last - weeks * _WEEK,
        end=last,
        seed=0,
        drift=None if fair else Drift(COUNTRY, _drift_start(end), RATIO, CHANNEL),
        exported=end,
        channels=True,
    )
    if breaks:
        broken = (leads.country == BROKEN_COUNTRY) & (leads.created_at >= breaks)
        leads.loc[broken, BROKEN_FEATURE] *= 12
    leads = leads[leads.created_at <= end].drop(columns="true_probability")
    # Arrow writes this ten times as fast as pandas.
    seconds = dict.fromkeys(["created_at", "closed_at"], "datetime64[s, UTC]")
    csv.write_csv(pa.Table.from_pandas(leads.astype(seconds), preserve_index=False), file)
