"""Live runs on exports from which wins, a group or most leads have gone missing."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from calfair.errors import ConfigError
from calfair.monitor.operations.waive import waive
from calfair.report.verdict import headline
from tests.monitor.shop import COLUMNS, Shop, as_exported, counts, leads, recount, week

FRAME = leads(n=4800, weeks=16)
BROKEN = 9
"""The week in which a fault begins."""


def live(shop, numbers, spoil=lambda export: export):
    results = []
    for number in numbers:
        shop.export(spoil(as_exported(FRAME, week(number))))
        results.append(shop.run(number))
    return results


def open_keys(result):
    return [each.key for each in result.incidents if each.state == "open"]


def no_wins(country=None, until=99):
    def spoil(export):
        lost = (export["won"] == 1) & export["closed"].between(week(BROKEN), week(until))
        export.loc[lost & (export["country"] == (country or export["country"])), "won"] = None
        return export.assign(closed=export["closed"].where(export["won"].notna()))

    return spoil


def is_late_serbian(export):
    return (export["country"] == "Serbia") & (export["created"] > week(BROKEN))


def started(folder, **sections):
    shop = Shop(folder, **sections)
    live(shop, [BROKEN])
    return shop


def test_when_wins_stop_nothing_is_refitted_or_judged_past_them(tmp_path):
    shop = started(tmp_path)
    first, *later = live(shop, [10, 11, 13], no_wins())

    for result in (first, *later):
        assert (result.status, open_keys(result)) == ("no_data", ["shop/data/outcomes"])
    assert later[1].refit.decision == "skipped"
    (lag,) = later[1].lags
    assert (lag.group, lag.complete_through) == (None, week(BROKEN).date())
    complete = FRAME[FRAME["created"] < week(BROKEN - 2).replace(hour=0) + pd.Timedelta(days=1)]
    assert sum(each.n - each.pending for each in later[1].groups) == len(complete)
    assert headline(later[1]) == "No data. Wins have stopped arriving."
    assert "complete only through 9 Mar 2026" in Path(later[1].report).read_text()

    (mended,) = live(shop, [14])
    assert (open_keys(mended), mended.lags) == ([], [])
    assert counts(mended) == recount(FRAME, week(14))


def test_one_country_s_wins_stop_in_a_source_without_outcome_times(tmp_path):
    shop = Shop(tmp_path, columns=COLUMNS | {"outcome_time": None})
    live(shop, [BROKEN - 3, BROKEN - 2, BROKEN - 1, BROKEN])
    *_, last = live(shop, [10, 11, 13], no_wins("Serbia"))

    assert open_keys(last) == ["shop/data/outcomes/Serbia"]
    assert [lag.group for lag in last.lags] == ["Serbia"]


def test_wins_stop_in_a_second_table(tmp_path):
    columns = COLUMNS | {"outcome": None}
    shop = Shop(tmp_path, columns=columns, outcomes={"source": {"path": "wins.csv"}})
    for number in (BROKEN, 10, 11):
        export = no_wins()(as_exported(FRAME, week(number)))
        shop.export(export.drop(columns=["won", "closed"]))
        shop.export(export.loc[export["won"] == 1, ["id", "closed"]], "wins.csv")
        result = shop.run(number)

    assert open_keys(result) == ["shop/data/outcomes"]


def test_wins_that_resume_without_the_missed_ones_leave_those_leads_pending(tmp_path):
    frame = FRAME.assign(device=np.where(FRAME.index % 2, "phone", "desk"))
    shop = Shop(tmp_path, fairness={"also": [["device", "country"]]})
    for number in (BROKEN, 11, 12, 13, 16):
        shop.export(no_wins("Serbia", until=12)(as_exported(frame, week(number))))
        result = shop.run(number)

    assert open_keys(result) == []
    (lag,) = result.lags
    assert (lag.group, lag.resumed_by is None) == ("Serbia", False)
    pending = [sum(each.pending for each in table.groups) for table in (result, *result.breakdowns)]
    assert pending[0] == pending[1]


def test_a_mended_export_can_be_run_again_as_if_nothing_had_happened(tmp_path):
    spoilt, whole = started(tmp_path / "a"), started(tmp_path / "b")
    (result,) = live(spoilt, [10], lambda export: export[~is_late_serbian(export)])
    assert (result.status, open_keys(result)) == ("no_data", ["shop/data/absent/Serbia"])

    for shop in (spoilt, whole):
        live(shop, [10])
    last = [live(shop, [11])[0].model_dump(exclude={"report"}) for shop in (spoilt, whole)]
    assert last[0] == last[1]


def test_a_missing_source_is_no_data_and_no_part_of_the_periods_before_it(tmp_path):
    shop = started(tmp_path)
    (tmp_path / "leads.csv").unlink()
    stopped = shop.run(11)
    assert (stopped.status, open_keys(stopped)) == ("no_data", ["shop/data/missing"])
    assert headline(stopped) == "No data. The source is not there."

    (mended,) = live(shop, [11])
    assert [each.incidents for each in shop.history() if each.as_of == week(10)] == [[]]
    assert [(each.key, each.state) for each in mended.incidents] == [
        ("shop/data/missing", "resolved")
    ]


def test_a_group_that_turned_blank_is_absent_until_that_is_accepted(tmp_path):
    shop, key = started(tmp_path), "shop/data/absent/Serbia"

    def blank(export):
        return export.assign(country=export["country"].mask(is_late_serbian(export)))

    assert [open_keys(each) for each in live(shop, [10, 11], blank)] == [[key], [key]]
    with pytest.raises(ConfigError, match="leave out --until"):
        waive(shop.monitor, "accept", key, by="ana", reason="Left", until=week(99))
    waive(shop.monitor, "accept", key, by="ana", reason="We have left that market")
    assert [open_keys(each) for each in live(shop, [12, 14], blank)] == [[], []]


def test_a_collapsed_volume_holds_refits_until_leads_are_back(tmp_path):
    shop = started(tmp_path)

    def thin(export):
        return export[~export["created"].between(week(BROKEN), week(11)) | (export.index % 50 == 0)]

    _, low, back = live(shop, [10, 11, 12], thin)
    assert (low.status, low.refit, open_keys(low)) == ("no_data", None, ["shop/data/volume"])
    assert "shop/data/volume" not in open_keys(back)


@pytest.mark.parametrize(("stated", "has_tpr"), [(None, False), ("all", True)])
def test_outcomes_are_taken_for_unobserved_only_if_the_file_does_not_say(tmp_path, stated, has_tpr):
    frame = leads().pipe(lambda each: each.assign(won=each["won"] * (each["score"] >= 0.5)))
    result = Shop(tmp_path, frame, outcomes={"observed_for": stated}).run(6)

    assert (result.overall["tpr"].value is not None) == has_tpr


def test_a_stray_win_does_not_end_a_silence(tmp_path):
    def all_but_one_a_week(export):
        stopped = no_wins()(export.copy())
        wins = export[(export["won"] == 1) & (export["closed"] > week(BROKEN))]
        kept = wins.groupby((wins["closed"] - week(BROKEN)).dt.days // 7)["closed"].idxmin()
        stopped.loc[kept] = export.loc[kept]
        return stopped

    results = live(started(tmp_path), [10, 11, 12, 13], all_but_one_a_week)
    assert [open_keys(each) for each in results[1:]] == [["shop/data/outcomes"]] * 3


def test_a_hole_in_wins_without_times_stays_pending(tmp_path):
    shop = started(tmp_path, columns=COLUMNS | {"outcome_time": None})
    *_, last = live(shop, range(10, 15), no_wins("Serbia", until=BROKEN + 2))
    assert open_keys(last) == []
    assert [(lag.group, lag.resumed_by is not None) for lag in last.lags] == [("Serbia", True)]


def wins_entered_late(export):
    now = export["created"].max()
    late = (export["country"] == "Serbia") & (export["closed"] > now - pd.Timedelta(days=12))
    export.loc[late & (export["closed"] > week(BROKEN)), ["won", "closed"]] = None
    return export


def leads_entered_late(export):
    young = export["created"] > export["created"].max() - pd.Timedelta(days=8)
    return export[~(is_late_serbian(export) & young)]


@pytest.mark.parametrize("delay", [wins_entered_late, leads_entered_late])
def test_a_steady_delay_is_learned(tmp_path, delay):
    results = live(started(tmp_path), range(10, 16), delay)
    assert any(map(open_keys, results[:3]))
    assert not any(map(open_keys, results[3:]))


def test_a_decision_log_that_turns_blank_is_a_data_incident(tmp_path):
    def logged(export):
        called = (export["score"] >= 0.5).astype(float)
        return export.assign(called=called.where(export["created"] <= week(BROKEN)))

    shop = Shop(tmp_path, columns={"decision": "called"}, decision=None)
    *_, last = live(shop, [BROKEN, 10, 11], logged)
    assert (last.status, open_keys(last)) == ("no_data", ["shop/data/selection"])
