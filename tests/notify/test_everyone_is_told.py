from contextlib import suppress
from datetime import timedelta
from itertools import combinations

import pytest

from calfair.demo.receivers import Inbox
from calfair.errors import DeliveryError
from calfair.notify import deliver as delivery
from calfair.notify.routing import unheard
from tests import servers
from tests.monitor.shop import Shop, leads
from tests.notify.scenes import commit, monitor_with, run_in

SALES, LEGAL = "sales@example.com", "legal@example.com"
EMAIL = {"type": "email", "to": [SALES, LEGAL], "attach": False}


class Relay(Inbox):
    def __init__(self):
        super().__init__()
        self.refusals, self.got = {}, {SALES: [], LEGAL: []}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        reply = await super().handle_DATA(server, session, envelope)
        for address in envelope.rcpt_tos:
            self.got[address].append(self.messages[-1]["Message-ID"])
        return reply


@pytest.fixture
def relay(monkeypatch):
    with servers.inbox(Relay()) as started:
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", started.uri)
        yield started


def test_any_channels_with_their_defaults_carry_every_kind_of_alert(tmp_path):
    others = ["pagerduty", "alertmanager", "slack", "teams", "apprise", "webhook"]
    channels = [EMAIL, *({"type": kind, "conn_id": kind} for kind in others)]
    for chosen in [*combinations(channels, 1), *combinations(channels, 2)]:
        assert unheard(monitor_with(tmp_path, *chosen)) == []


def test_a_lone_email_channel_hears_of_bad_data_and_of_a_failed_run(tmp_path, relay):
    shop = Shop(tmp_path, leads().drop(columns="country"), notify=[EMAIL])
    shop.run(2)
    delivery.announce_failure(shop.monitor, "the disk is full")
    stopped, failed = (each.get_body(["plain"]).get_content() for each in relay.messages)
    assert "has no column 'country'" in stopped
    assert "the disk is full" in failed


def test_a_delayed_recipient_holds_nobody_up_and_catches_up_in_order(tmp_path, relay):
    monitor = monitor_with(tmp_path, EMAIL)
    relay.refusals[LEGAL] = "450 Domain not found"
    for number in range(3):
        commit(monitor, run_in(number))
        for _ in range(2):
            with pytest.raises(DeliveryError, match=rf"refused {LEGAL} \(450"):
                delivery.deliver(monitor)
        assert (len(relay.got[SALES]), relay.got[LEGAL]) == (number + 1, [])
    relay.refusals.clear()
    assert delivery.deliver(monitor) == 3
    assert relay.got[LEGAL] == relay.got[SALES]
    assert len(set(relay.got[SALES])) == 3


@pytest.mark.parametrize(("refused", "kept"), [([LEGAL], 0), ([SALES, LEGAL], 1)])
def test_old_mail_is_given_up_only_if_someone_has_it(tmp_path, relay, monkeypatch, refused, kept):
    monitor = monitor_with(tmp_path, EMAIL)
    monkeypatch.setattr(delivery, "_KEEP_REJECTED", timedelta(minutes=-1))
    relay.refusals = dict.fromkeys(refused, "450 Domain not found")
    commit(monitor, run_in(0))
    for _ in range(2):
        with suppress(DeliveryError):
            delivery.deliver(monitor)
    relay.refusals.clear()
    assert (delivery.deliver(monitor), len(relay.got[SALES])) == (kept, 1)


def test_one_bad_address_costs_the_others_no_further_mail(tmp_path, relay):
    relay.refusals[LEGAL] = "450 Domain not found"
    shop = Shop(tmp_path, leads(), notify=[EMAIL])
    for number in (1, 2):
        with pytest.raises(DeliveryError, match=LEGAL):
            shop.run(number)
    assert len(relay.got[SALES]) == 2
