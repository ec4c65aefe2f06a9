from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.errors import ConfigError
from calfair.store.ledger import Ledger
from tests.monitor.shop import Shop, leads, week

KEY = "shop/breach/ppv/Serbia"


@pytest.fixture
def shop(tmp_path):
    """Serbia's leads never win. Few scheduled runs keep it quick."""
    frame = leads(n=1500, weeks=16)
    frame.loc[frame["country"] == "Serbia", "won"] = 0.0
    shop = Shop(tmp_path, frame, schedule="0 6 1 1 *", calibration={"method": "none"})
    assert [incident.key for incident in shop.run(12).incidents] == [KEY]
    return shop


def calfair(shop, command, *arguments):
    return CliRunner().invoke(app, [command, str(shop.file), *arguments], catch_exceptions=False)


def test_an_acceptance_is_on_record_and_lasts_until_its_day_ends(shop):
    last_day = str(week(13).date())
    calfair(shop, "accept", KEY, "--reason", "New market", "--by", "owner", "--until", last_day)

    (event,) = shop.events("accept")
    assert (event.by, event.detail["key"], event.detail["reason"]) == ("owner", KEY, "New market")
    during, after = shop.run(13), shop.run(14)
    assert (during.incidents[0].accepted.by, during.status == "alert") == ("owner", False)
    assert (after.incidents[0].accepted, after.status) == (None, "alert")


def test_a_silence_takes_a_group_and_a_span_and_can_be_undone(shop):
    said = calfair(shop, "silence", "serbia", "--reason", "Fix\x1b[2J shipped", "--until", "2w")

    assert said.output.startswith(f"{KEY} is silenced until")
    assert "\x1b" not in said.output
    with Ledger.open(shop.monitor) as ledger:
        left = ledger.open_incidents()[0].silenced.until - datetime.now(UTC)
    assert timedelta(days=13) < left <= timedelta(days=14)
    calfair(shop, "silence", KEY, "--undo")
    assert shop.run(13).incidents[0].silenced is None
    assert [event.detail["undo"] for event in shop.events("silence")] == [False, True]


def test_wrong_requests_name_their_cause_and_record_nothing(shop):
    why = ("--reason", "Known")
    for cause, arguments in {
        f"not an open incident(?s:.*){KEY}": ("accept", "Italy", *why),
        "Say why": ("accept", KEY, "--reason", " "),
        "must end": ("silence", KEY, *why),
        "after the last run": ("silence", KEY, *why, "--until", "2026-01-01"),
        "not a duration": ("silence", KEY, *why, "--until", "soon"),
        "not a date": ("silence", KEY, *why, "--until", "2030-13-01"),
        "is not accepted": ("accept", KEY, "--undo"),
    }.items():
        with pytest.raises(ConfigError, match=cause):
            calfair(shop, *arguments)

    assert shop.events("accept") == shop.events("silence") == []


def test_a_data_incident_can_be_silenced_but_not_accepted(shop):
    shop.run(19)
    stale = "shop/data/stale"

    with pytest.raises(ConfigError, match="cannot be accepted"):
        calfair(shop, "accept", stale, "--reason", "Holidays")
    calfair(shop, "silence", stale, "--reason", "Holidays", "--until", str(week(20).date()))
    runs = [{each.key: each for each in shop.run(number).incidents} for number in (20, 21)]
    assert [bool(incidents[stale].silenced) for incidents in runs] == [True, False]
