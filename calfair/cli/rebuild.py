"""`calfair rebuild`."""

from calfair.cli.shared import By, MonitorFile, load, who


def rebuild(monitor: MonitorFile, by: By = None) -> None:
    """Derive the counts again from the stored leads.

    Run it after changing a column, the time zone, the time to maturity, `fairness.also` or
    `trained_through`, or when a derived file is damaged. Past results, the journal and open
    incidents stay.

    \b
    Example:
      calfair rebuild monitor.yml
    """
    settings = load(monitor)
    from calfair.monitor.operations.rebuild import rebuild
    from calfair.report.terminal import say

    rebuilt = rebuild(settings, by=who(by))
    say(f"Rebuilt from {rebuilt.leads:,} stored leads. The next run judges by the new counts.")
    for note in rebuilt.notes:
        say(note)
