from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calfair.memory.delivery import DeliveryMemory
from calfair.notify.message import Message
from calfair.notify.plan import announce
from calfair.results.incidents import Waiver
from tests.notify.scenes import START, incident, monitor_with, run_in, week

HOOK = {"type": "webhook", "url": "http://127.0.0.1/hook"}
EMAIL = {"type": "email", "to": ["compliance@example.com"], "conn_id": "smtp_default"}
PAGER = {"type": "pagerduty", "conn_id": "pager"}


def messages(runs, *channels, **settings):
    """For each run, the message of each type of channel."""
    monitor, memory, said = monitor_with(Path(), *channels, **settings), DeliveryMemory(), []
    for run in runs:
        envelopes, memory = announce(
            monitor, run, DeliveryMemory.model_validate_json(memory.model_dump_json())
        )
        said.append({each.channel.split(":")[0]: Message(**each.body) for each in envelopes})
    return said


def changes(runs, channel=HOOK, *others, **settings):
    said = [each.get(channel["type"]) for each in messages(runs, channel, *others, **settings)]
    return [" ".join(notice.change for notice in each.notices) if each else "" for each in said]


def waiver(until=None):
    return Waiver(by="ops", reason="known", at=START, until=until)


def test_an_incident_opens_once_is_recalled_after_four_weeks_and_resolves():
    runs = [run_in(number, incident()) for number in range(6)]
    runs += [run_in(6, incident(state="resolved")), run_in(7)]
    assert changes(runs) == ["opened", "", "", "", "reminder", "", "resolved", ""]


def test_a_clock_change_does_not_delay_a_reminder_by_a_week():
    summer = run_in(12, incident(), as_of=week(12) - timedelta(hours=1))
    assert changes([run_in(8, incident()), summer], timezone="Europe/Berlin")[1] == "reminder"


@pytest.mark.parametrize("worse", [{"escalations": 1}, {"severity": "page"}])
def test_a_worse_incident_is_announced_again_once(worse):
    runs = [run_in(n, incident("model", **(worse if n else {}))) for n in range(3)]
    assert changes(runs) == ["opened", "escalated", ""]


def test_one_message_holds_all_of_a_runs_incidents():
    run = run_in(0, incident(), incident("breach", "Italy"), incident("model", "Croatia"))
    assert changes([run]) == ["opened opened opened"]


def test_what_happened_during_a_replay_is_told_as_it_stands_now():
    came_and_went = incident(group="Italy", state="resolved")
    runs = [run_in(0, incident()), run_in(9, came_and_went, incident(group="Croatia"))]
    notices = messages(runs, HOOK)[1]["webhook"].notices
    assert {each.alert.group: each.change for each in notices} == {
        "Serbia": "resolved",
        "Croatia": "opened",
    }


def test_an_incident_that_closed_and_opened_again_between_messages_is_new():
    again = run_in(2, incident(opened_at=week(2)), incident(state="resolved"))
    assert changes([run_in(0, incident()), again]) == ["opened", "opened"]


def test_an_accepted_incident_is_never_announced_or_recalled():
    accepted = [run_in(number, incident(accepted=waiver())) for number in (1, 9)]
    assert changes(accepted) == ["", ""]
    assert changes([run_in(0, incident()), *accepted]) == ["opened", "", ""]


def test_a_silence_closes_the_page_and_its_end_reopens_it():
    silenced = incident(silenced=waiver(until=week(3)))
    runs = [run_in(0, incident()), *(run_in(number, silenced) for number in (1, 2, 3))]
    assert changes(runs, PAGER, HOOK) == ["opened", "held", "", "reminder"]


def test_a_stopped_run_resolves_nothing():
    runs = [run_in(0, incident()), run_in(1, incident("data"), stopped="No such column.")]
    assert changes(runs) == ["opened", "opened"]


def test_plain_email_gets_each_report_and_fairness_alerts_and_leaves_data_errors_to_others():
    runs = [
        run_in(0),
        run_in(1, incident("breach")),
        run_in(2, incident("breach"), incident("data"), stopped="No such column."),
        run_in(2, incident("breach"), incident("data", state="resolved")),
    ]
    said = [each.get("email") for each in messages(runs, EMAIL, HOOK)]
    assert [each and (each.digest, len(each.notices)) for each in said] == [
        (True, 0),
        (True, 1),
        None,
        (True, 0),
    ]


def test_pagerduty_gets_only_pages_while_another_channel_takes_the_tickets():
    run = run_in(0, incident(), incident("breach"), incident("data"))
    said = messages([run], PAGER, HOOK)[0]
    assert [notice.alert.kind for notice in said["pagerduty"].notices] == ["drift"]


def test_a_data_error_that_would_reach_nobody_goes_to_pagerduty():
    run = run_in(0, incident("breach"), incident("data"), stopped="No such column.")
    said = messages([run], PAGER, EMAIL)[0]
    assert [notice.alert.kind for notice in said["pagerduty"].notices] == ["data"]
    said = messages([run], PAGER | {"severities": "page"}, EMAIL)[0]
    assert list(said) == ["email"]
    assert [notice.alert.kind for notice in said["email"].notices] == ["breach", "data"]


def test_kinds_and_severities_narrow_a_channel():
    run = run_in(0, incident(), incident("breach"), incident("data"))
    said = messages([run], HOOK | {"kinds": ["drift", "data"], "severities": "ticket"})[0]
    assert [notice.alert.kind for notice in said["webhook"].notices] == ["data"]


@pytest.mark.parametrize(
    ("cadence", "weeks"),
    [("never", []), ("monthly", [0, 4, 8, 13]), ("quarterly", [0, 13]), ("weekly", range(14))],
)
def test_a_digest_goes_with_the_first_run_of_each_calendar_period(cadence, weeks):
    said = messages([run_in(number) for number in range(14)], EMAIL | {"digest": cadence})
    assert [number for number, each in enumerate(said) if each] == list(weeks)


@given(st.lists(st.sampled_from(["absent", "open", "silenced", "resolved"]), max_size=12))
def test_a_pager_always_ends_up_holding_exactly_what_is_open_and_not_waived(states):
    shapes = {
        "absent": [],
        "open": [incident()],
        "silenced": [incident(silenced=waiver())],
        "resolved": [incident(state="resolved")],
    }
    runs = [run_in(number, *shapes[state]) for number, state in enumerate(states)]
    said, is_open = messages(runs, PAGER, HOOK), False
    for state, each in zip(states, said, strict=True):
        for notice in each["pagerduty"].notices if "pagerduty" in each else []:
            is_open = not notice.closes
        assert is_open == (state == "open")
    keys = [message.key for each in said for message in each.values()]
    assert len(keys) == len(set(keys))
