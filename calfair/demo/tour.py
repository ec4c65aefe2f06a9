"""The whole job once: a replay of eight months, then the last week as a real Airflow DAG run."""

import json
import shutil
from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from email.message import EmailMessage
from pathlib import Path

from calfair.config import load_monitor
from calfair.demo import receivers, setup
from calfair.demo.local_airflow import LocalAirflow
from calfair.demo.repair import Repair
from calfair.monitor.period.advance import Progress
from calfair.results.run import Run
from calfair.store.ledger import Ledger


@dataclass(frozen=True)
class Tour:
    story: str
    repair: list[str]
    """How an earlier incident was explained, fixed and verified. Empty for the fair twin."""
    run: Run
    monitor: Path
    report: Path
    email: Path
    alert: Path | None


def tour(folder: Path, *, fair: bool, progress: Progress) -> Tour:
    folder, now = folder.absolute(), datetime.now(UTC)
    setup.claim(folder)
    repair = None if fair else Repair(folder, progress)
    file = setup.write_monitor(folder, now, fair=fair, broken=not fair)
    with receivers.inbox() as inbox, receivers.webhook() as webhook:
        airflow = LocalAirflow(folder / "airflow-home", setup.connections(inbox, webhook))
        with airflow.run_monitor_after(
            file, setup.latest_run(now), lambda task: progress(f"Airflow task: {task}", 0, None)
        ):
            setup.fill(file, now, fair=fair, repair=repair, progress=progress)
            progress("Running the last week in Airflow", 0, None)
    with Ledger.open(load_monitor(file)) as ledger:
        run, incidents = ledger.stored_run(None), ledger.history().incidents
    return Tour(
        story=setup.story(now, fair, broken=not fair),
        repair=repair.told(incidents) if repair else [],
        run=run,
        monitor=file,
        report=shutil.copyfile(folder / "state/reports/latest.html", folder / "report.html"),
        email=_save_email(inbox.messages[-1], folder),
        alert=_save_alert(webhook.requests[-1], folder) if webhook.requests else None,
    )


def _save_email(email: EmailMessage, folder: Path) -> Path:
    """As it arrived, and as a page with its images in it, for a browser."""
    (folder / "email.eml").write_bytes(email.as_bytes())
    page = next(part for part in email.walk() if part.get_content_type() == "text/html")
    html = page.get_content()
    for image in email.walk():
        if cid := image["Content-ID"]:
            data = b64encode(image.get_content()).decode()
            html = html.replace(f"cid:{cid.strip('<>')}", f"data:image/png;base64,{data}")
    (folder / "email.html").write_text(html, encoding="utf-8")
    return folder / "email.html"


def _save_alert(request: receivers.Request, folder: Path) -> Path:
    text = json.dumps(request.json, indent=2, ensure_ascii=False)
    (folder / "alert.json").write_text(text + "\n", encoding="utf-8")
    return folder / "alert.json"
