"""`calfair check`."""

from calfair.cli.shared import MonitorFile, load
from calfair.errors import CalfairError


def check(monitor: MonitorFile) -> None:
    """Try every part of a monitor, without changing or sending.

    It tries the settings, model, suite, source, store and channels, and a model scores recent
    leads. `calfair notify-test` sends a test message.

    \b
    Example:
      calfair check monitor.yml
    """
    settings = load(monitor)
    from calfair.monitor.operations.check import check_monitor
    from calfair.words import printable

    failed = []
    for finding in check_monitor(settings):
        first, *rest = (printable(line) for text in finding.lines for line in text.splitlines())
        print(
            f"{finding.state:<8}{finding.part:<10}{first}", *rest, sep="\n" + " " * 18, flush=True
        )
        failed += [finding.part] * (finding.state == "FAILED")
    if failed:
        raise CalfairError(f"A run would fail at: {', '.join(dict.fromkeys(failed))}.")
