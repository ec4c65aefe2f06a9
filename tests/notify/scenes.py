"""Monitors, runs and incidents for tests of what is sent."""

from datetime import UTC, datetime, timedelta

from calfair.config import Monitor
from calfair.notify.deliver import deliver
from calfair.notify.plan import announce
from calfair.results.incidents import Incident
from calfair.results.run import Run
from calfair.store.ledger import Ledger
from calfair.store.outbox import enqueue

START = datetime(2026, 1, 5, 6, tzinfo=UTC)
SECRET = "s3cr3t-t0ken"


def week(number):
    return START + timedelta(weeks=number)


def monitor_with(folder, *channels, **settings):
    return Monitor.model_validate(
        {
            "name": "leads",
            "source": {"path": "leads.csv"},
            "columns": {"id": "id", "time": "time", "group": "country", "score": "score"},
            "store": {"path": "state"},
            "notify": channels,
            **settings,
        },
        context={"folder": folder},
    )


def incident(kind="drift", group="Serbia", **changes):
    fields = {
        "key": f"leads/{kind}/ppv/{group}",
        "kind": kind,
        "metric": "ppv",
        "group": group,
        "severity": "page" if kind == "drift" else "ticket",
        "opened_at": START,
        "summary": f"The PPV of {group} fell to 0.41 of Germany's.",
        "next_step": "calfair status monitor.yml",
    }
    return Incident(**fields | changes)


def run_in(number, *incidents, **changes):
    fields = {
        "monitor": "leads",
        "as_of": week(number),
        "status": "invalid_data" if changes.get("stopped") else "alert" if incidents else "ok",
        "incidents": list(incidents),
        "report": f"state/reports/{week(number):%Y-%m-%dT%H%M}.html",
    }
    return Run(**fields | changes)


def commit(monitor, run):
    """Store a run and its messages in one transaction, as the run loop does."""
    with Ledger.open(monitor, create=True) as ledger:
        state = ledger.state()
        envelopes, memory = announce(monitor, run, state.told)
        with ledger.change(state) as change:
            change.add_run(run, provisional=bool(run.stopped), live=True)
            change.set_state(told=memory)
            enqueue(change.connection, monitor.name, envelopes)


def tell(monitor, run, **options):
    commit(monitor, run)
    return deliver(monitor, **options)
