"""`calfair notify-test`."""

import typer

from calfair.cli.shared import MonitorFile, load
from calfair.errors import ConfigError, DeliveryError


def notify_test(monitor_file: MonitorFile) -> None:
    """Send each channel a test, and show which alerts it gets.

    PagerDuty's test is resolved at once, and Alertmanager's after five minutes.

    \b
    Example:
      calfair notify-test monitor.yml
    """
    from calfair.notify.deliver import try_channels
    from calfair.notify.routing import routed, unheard

    monitor = load(monitor_file)
    if not monitor.notify:
        raise ConfigError(f"{monitor_file} has no channels. Add some under `notify`.")
    outcomes = try_channels(monitor)
    for outcome in outcomes:
        typer.echo(f"{'FAILED' if outcome.problems else 'sent':<7}{outcome.channel.label}")
        for text in [*outcome.problems, f"gets: {routed(monitor, outcome.channel)}"]:
            typer.echo(f"       {text}")
    if kinds := unheard(monitor):
        typer.echo(f"No channel gets these alerts: {', '.join(kinds)}. List them in its `kinds`.")
    if broken := sum(bool(outcome.problems) for outcome in outcomes):
        raise DeliveryError(f"{broken} of {len(outcomes)} channels failed.")
