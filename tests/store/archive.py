"""Archive a store of the present format, from the first archive's export.

python -m tests.store.archive FOLDER    Run it before the format is released. Results record FOLDER.
"""

import json
import shutil
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from sqlalchemy import select

from calfair.connections import from_environment
from calfair.monitor import steps
from calfair.monitor.operations.erase import forget
from calfair.monitor.operations.waive import waive
from calfair.store import rows
from calfair.store.ledger import Ledger
from calfair.store.schema import FORMAT, outbox
from tests.monitor.shop import week
from tests.store.test_formats import dumped, unpack

_OF_RUNS = {"as_of", "status", "rows", "serving", "incidents"}


def write_store(folder):
    """Returns what the store should be read back as. The next week's counts are format 1's."""
    shop, first = unpack("1-alerts.zip", folder)
    shutil.rmtree(shop.store)
    # Without the last step, the messages wait.
    batch = steps.pull_and_score(shop.monitor, week(12), from_environment, steps.silent)
    steps.advance(shop.monitor, batch)
    steps.publish(shop.monitor, week(12))
    waive(shop.monitor, "accept", "Serbia", by="dana", reason="A new market")
    forget(shop.monitor, ["L0-00650"], by="dana")
    with Ledger.open(shop.monitor) as ledger, ledger.engine.connect() as connection:
        return {
            "history": [run.model_dump(mode="json", include=_OF_RUNS) for run in ledger.runs()],
            "incidents": dumped(ledger.open_incidents()),
            "events": dumped(ledger.events()),
            "calibrators": [ledger.calibrators()[-1].body],
            "leads": first["leads"],
            "counts_in_week_13": first["counts_in_week_13"],
            "waiting_messages": list(connection.scalars(select(outbox.c.key))),
        }


if __name__ == "__main__":
    rows.FULL_FILE = 500  # So that the archive holds an index.
    scratch = Path(sys.argv[1])
    scratch.mkdir(parents=True)
    (scratch / "expected.json").write_text(json.dumps(write_store(scratch)))
    target = Path(__file__).parent / "formats" / f"{FORMAT}-alerts.zip"
    with ZipFile(target, "w", ZIP_DEFLATED) as archive:
        for file in sorted(scratch.rglob("*")):
            if file.is_file() and file.parent.name != "reports":
                archive.write(file, file.relative_to(scratch))
    shutil.rmtree(scratch)
