"""What the live Airflow's monitors have stored and sent."""

from calfair.connections import Connection
from tests.airflow.monitors import results

HOSTILE = "<script>alert(1)</script>"
"""A group's name."""


def stored(monitor):
    """The results in the ledger that only Airflow's database has the Connection of."""
    ledger = Connection("sqlite", host=str(monitor.file.parents[1] / "ledger.sqlite"))
    return results(monitor, lambda conn_id: ledger)


def told(receivers, monitor):
    """The subjects of the emails and the bodies of the webhook's requests about a monitor."""
    return (
        [mail["Subject"] for mail in receivers.inbox.messages if monitor in mail["Subject"]],
        [each.json for each in receivers.webhook.requests if each.json["monitor"] == monitor],
    )
