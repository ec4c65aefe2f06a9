"""The latest result, with what people have accepted, silenced or deployed since it was stored."""

from calfair.results.incidents import Incident
from calfair.results.run import Run, Status
from calfair.results.serving import Serving
from calfair.store.ledger import Ledger


def current_run(ledger: Ledger) -> Run:
    """The latest run, with its incidents as they stand now and the status that goes with them."""
    run = ledger.stored_run()
    order = {each.key: place for place, each in enumerate(run.incidents) if each.state == "open"}
    now = sorted(ledger.open_incidents(), key=lambda each: order.get(each.key, len(run.incidents)))
    resolved = [each for each in run.incidents if each.state == "resolved"]
    update = {"incidents": [*now, *resolved], "status": _status(run, now)}
    return run.model_copy(update=update | {"serving": _serving(ledger, run)})


def _serving(ledger: Ledger, run: Run) -> Serving:
    """What is live, with any `approve`, `rollback` or `cut` since the run."""
    deployments = ledger.deployments()
    dated = [(each.live_from, each) for each in deployments if each.live_from]
    # A restored model serves from the last run on, so it is dated no later than that run.
    restored = [each.model for at, each in dated if at >= run.as_of and each.in_place_of]
    if not restored and all(at <= run.as_of for at, _ in dated):
        return run.serving
    from calfair.scoring.timeline import Timeline  # It brings pandas, which `status` spares.

    model = restored[-1] if restored else run.serving.model or ""
    return Timeline(deployments, ledger).serving(ledger.monitor, model)


def _status(run: Run, now: list[Incident]) -> Status:
    """An acceptance ends the alert, but only the next run can give an all-clear."""
    then = [each for each in run.incidents if each.state == "open"]
    if run.stopped or _accepted(then) == _accepted(now):
        return run.status
    from calfair.monitor.period.status import is_alert  # It brings pandas, which `status` spares.

    if is_alert(now) == is_alert(then):
        return run.status
    if is_alert(now):
        return "alert"
    if run.status != "alert":
        return run.status
    return "no_data" if any(each.kind == "data" for each in now) else "inconclusive"


def _accepted(incidents: list[Incident]) -> set[str]:
    return {each.key for each in incidents if each.accepted}
