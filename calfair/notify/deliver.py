"""Empty the outbox: each channel in order, all channels at once."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from threading import Lock
from uuid import uuid4

from sqlalchemy import Row

from calfair.config import Monitor
from calfair.config.notify import Channel
from calfair.connections import Connect, Connection, from_environment
from calfair.errors import DeliveryError
from calfair.notify.channels.transport import PartlySentError, RejectedError
from calfair.notify.failure import failed, recovered, trial
from calfair.notify.message import Message, Notice
from calfair.notify.plan import seal
from calfair.notify.routing import concerns, listeners
from calfair.notify.sender import Sender, describe
from calfair.schedule import now
from calfair.store.ledger import Ledger
from calfair.store.outbox import Outbox

_KEEP_REJECTED = timedelta(days=3)
_REPEAT_FAILURE = timedelta(hours=23)
"""Under a day, so that each failure of a daily schedule is told, and not every second one."""

_log = logging.getLogger(__name__)


@dataclass
class Delivery:
    channel: Channel
    sent: int = 0
    failures: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """Of single email addresses."""

    @property
    def problems(self) -> list[str]:
        return [*self.refusals, *self.failures]


def deliver(
    monitor: Monitor,
    *,
    connect: Connect = from_environment,
    link: str | None = None,
    only: set[str] | None = None,
) -> int:
    """Send what is waiting and count it. A problem is raised only once every channel was tried.

    `only` limits this to the channels with those ids.
    """
    with _outbox(monitor, connect) as outbox:
        _rehome(outbox, monitor)
        waiting = outbox.channels(state="pending")
        waiting = waiting if only is None else waiting & only
        channels = [channel for channel in listeners(monitor) if channel.id in waiting]
        outcomes = _side_by_side(
            monitor, channels, connect, lambda sender, done: _drain(outbox, sender, done), link
        )
    _raise_problems(outcomes)
    return sum(outcome.sent for outcome in outcomes)


def heartbeat(monitor: Monitor, *, connect: Connect = from_environment) -> None:
    """Say that a run was good: resolve the failure alert if there is one, and ping."""
    notice = recovered(monitor, now())
    with _outbox(monitor, connect) as outbox:
        alarmed = [each for each in listeners(monitor) if _open_failure(outbox, each)]
        outbox.add(seal(channel, _message(monitor, notice)) for channel in alarmed)
    if alarmed:
        deliver(monitor, connect=connect)
    pings = [channel for channel in monitor.notify if channel.type == "heartbeat"]
    _raise_problems(_send_directly(monitor, pings, notice, connect))


def announce_failure(
    monitor: Monitor, error: str, *, connect: Connect = from_environment, partly_sent: bool = False
) -> None:
    """Alert that a run failed. This only logs its own problems, which must not hide `error`.

    If all that failed is that an email was `partly_sent`, only channels that ask for failures are
    told, or one bad address would cost the others a second email with every run.
    """
    notice = failed(monitor, error, now())
    channels = [channel for channel in listeners(monitor) if concerns(monitor, channel, notice)]
    channels = [channel for channel in channels if not partly_sent or "failure" in channel.topics]
    if not channels:
        return
    try:
        with _outbox(monitor, connect, create=True) as outbox:
            uninformed = [channel for channel in channels if _needs_telling(outbox, channel)]
            outbox.add(seal(channel, _message(monitor, notice)) for channel in uninformed)
            outcomes = _side_by_side(
                monitor, channels, connect, lambda sender, done: _drain(outbox, sender, done)
            )
    except Exception:  # The store is what failed.
        outcomes = _send_directly(monitor, channels, notice, connect)
    for problem in _problems(outcomes):
        _log.warning("The failure alert did not reach %s", problem)


def try_channels(monitor: Monitor, *, connect: Connect = from_environment) -> list[Delivery]:
    """Send each channel a test, leaving the store alone."""
    return _send_directly(monitor, monitor.notify, trial(monitor, now()), connect)


def _drain(outbox: Outbox, sender: Sender, outcome: Delivery) -> None:
    """Send a channel its waiting messages in order, until the channel itself fails.

    A 400 can mean a wrong key as well as a wrong message, so a rejected message is kept. It is
    given up when the channel takes a later one, which clears the key, or when it is old.
    """
    with outbox.claim(sender.channel.id) as rows:
        rejected: list[Row] = []
        behind: set[str] = set()
        for row in rows:
            message = Message.model_validate(row.body)
            waiting = behind - set(message.skip)
            try:
                _send(sender, message, waiting, lambda: outbox.renew(rows))
            except PartlySentError as error:
                outbox.failed(row, str(error))
                outcome.refusals.append(str(error))
                waiting |= set(error.waiting)
            except RejectedError as error:
                outbox.failed(row, str(error))
                outcome.failures.append(f"{error} to the message {row.key}")
                rejected.append(row)
                continue
            except Exception as error:
                outbox.failed(row, describe(error))
                outcome.failures.append(f"{describe(error)}; its messages stay in the outbox")
                return
            if waiting:
                behind |= _keep_for(waiting, outbox, row, sender.channel)
                continue
            outbox.give_up(rejected)
            outbox.sent(row)
            outcome.sent += 1
        outbox.give_up([row for row in rejected if _is_old(row)])


def _keep_for(waiting: set[str], outbox: Outbox, row: Row, channel: Channel) -> set[str]:
    """Keep an email for some addresses, and give those whose later mail must wait behind it."""
    served = sorted(set(channel.to) - waiting)
    if served and row.body.get("skip") and _is_old(row):
        outbox.give_up([row])
        return set()
    outbox.partly_sent(row, row.body | {"skip": served})
    return waiting


def _is_old(row: Row) -> bool:
    return row.created_at < now() - _KEEP_REJECTED


def _send(
    sender: Sender, message: Message, behind: set[str], before_attempt: Callable[[], None]
) -> None:
    """Routing is checked again, since the channel may have been edited while the message waited."""
    notices = [each for each in message.notices if concerns(sender.monitor, sender.channel, each)]
    skip = {*message.skip, *behind}
    has_no_reader = bool(skip) and skip >= set(sender.channel.to)
    if (notices or message.digest) and not has_no_reader:
        update = {"notices": notices, "skip": sorted(skip)}
        sender.send(message.model_copy(update=update), before_attempt)


def _rehome(outbox: Outbox, monitor: Monitor) -> None:
    """Correcting an address changes a channel's id. Its messages follow; a removed one's end."""
    ids = {channel.id for channel in listeners(monitor)}
    gone, new = outbox.channels(state="pending") - ids, ids - outbox.channels()
    for old in gone:
        kind = old.partition(":")[0]
        olds, heirs = ([each for each in side if each.startswith(kind)] for side in (gone, new))
        if len(olds) == len(heirs) == 1:
            outbox.move(old, heirs[0])
        else:
            _log.warning("%s is no longer in the monitor file. Its messages are dropped.", old)
            outbox.give_up(outbox.pending(old))


def _open_failure(outbox: Outbox, channel: Channel) -> Message | None:
    row = outbox.last(channel.id, f"{outbox.monitor}/failure/")
    message = Message.model_validate(row.body) if row else None
    return message if message and not message.notices[0].closes else None


def _needs_telling(outbox: Outbox, channel: Channel) -> bool:
    """A pager drops repeats itself, and may have been sent an all-clear since."""
    told = _open_failure(outbox, channel)
    return channel.keeps_state or not told or told.as_of < now() - _REPEAT_FAILURE


def _message(monitor: Monitor, notice: Notice) -> Message:
    return Message(
        key=f"{notice.alert.key}/{uuid4().hex[:12]}",
        monitor=monitor.name,
        as_of=notice.alert.opened_at,
        notices=[notice],
        note=monitor.report.note,
    )


def _send_directly(
    monitor: Monitor, channels: list[Channel], notice: Notice, connect: Connect
) -> list[Delivery]:
    def send(sender: Sender, outcome: Delivery) -> None:
        try:
            sender.send(_message(monitor, notice))
            outcome.sent += 1
        except Exception as error:
            outcome.failures.append(describe(error))

    return _side_by_side(monitor, channels, connect, send)


def _side_by_side(
    monitor: Monitor,
    channels: list[Channel],
    connect: Connect,
    work: Callable[[Sender, Delivery], None],
    link: str | None = None,
) -> list[Delivery]:
    """A thread for each channel, so that one that hangs delays no other."""
    turn = Lock()

    def connect_in_turn(conn_id: str) -> Connection:
        with turn:  # An Airflow task has one socket to its supervisor.
            return connect(conn_id)

    senders = [Sender(monitor, channel, connect_in_turn, link) for channel in channels]
    outcomes = [Delivery(channel) for channel in channels]
    with ThreadPoolExecutor(len(channels) or 1) as threads:
        list(threads.map(work, senders, outcomes))
    return outcomes


@contextmanager
def _outbox(monitor: Monitor, connect: Connect, *, create: bool = False) -> Iterator[Outbox]:
    with Ledger.open(monitor, connect, create=create) as ledger:
        yield Outbox(ledger.engine, monitor.name)


def _problems(outcomes: list[Delivery]) -> list[str]:
    return [
        f"{outcome.channel.label}: {problem}."
        for outcome in outcomes
        for problem in outcome.problems
    ]


def _raise_problems(outcomes: list[Delivery]) -> None:
    if problems := _problems(outcomes):
        kind = DeliveryError if any(each.failures for each in outcomes) else PartlySentError
        raise kind("\n  ".join(["Not everything was delivered.", *problems]))
