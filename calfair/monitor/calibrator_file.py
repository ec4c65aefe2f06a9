"""Publish the live calibrator and cut as `calibrator.json`, for scoring services."""

import json

from calfair.scoring.timeline import Deployed
from calfair.store.store import Store


def write_calibrators(store: Store) -> None:
    """`calibrator.json` is the live one; `calibrators/` keeps each that has been published."""
    monitor = store.monitor
    serving = store.timeline.serving(monitor, current_version(store))
    kinds: tuple[Deployed, ...] = ("model", "calibrator", "cut")
    starts = [store.timeline.live(what, serving.model or "").live_from for what in kinds]
    made = max(filter(None, starts), default=store.state.head)
    has_file = monitor.model and serving.model
    document = store.timeline.calibrator(serving.calibrator).to_dict() | {
        "monitor": monitor.name,
        "version": serving.calibrator,
        "model": serving.model,
        "model_sha256": store.models.sha256(serving.model or "") if has_file else None,
        "made_at": made.isoformat() if made else None,
        "cut": serving.cut,
        "applies_to": serving.applies_to,
        "score_range": monitor.score_range,
    }
    content = json.dumps(document, allow_nan=False).encode()
    if not store.files.exists("calibrator.json") or store.files.read("calibrator.json") != content:
        store.files.write(f"calibrators/{serving.calibrator}.json", content)
        store.files.write("calibrator.json", content)


def current_version(store: Store) -> str:
    """The newest model file, or the `model_version` of the newest leads."""
    run = None if store.monitor.model else store.ledger.latest()
    return (run.serving.model or "") if run else store.timeline.live("model").model
