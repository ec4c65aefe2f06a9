import pytest

from calfair.errors import DataError
from calfair.monitor.operations.erase import forget
from calfair.monitor.operations.lookup import explain, set_aside
from tests.monitor.shop import Shop, as_exported, counts, leads, recount, week


def test_forgotten_leads_leave_no_trace_and_do_not_come_back(tmp_path):
    frame = leads()
    frame.loc[1, "score"] = 9
    stored, bad, waiting = gone = [*frame["id"][:2], frame["id"].iloc[-1]]
    shop = Shop(tmp_path, as_exported(frame, week(1)))
    shop.run(1)
    shop.export(frame)
    shop.run(4)
    assert all(lead.encode() in shop.stored_bytes() for lead in gone)

    assert forget(shop.monitor, [stored, f" {bad} ", waiting, "never seen"], by="owner") == 3
    assert not any(lead.encode() in shop.stored_bytes() for lead in gone)
    shop.export(frame.assign(extra=1))
    result = shop.run(6)
    assert not any(lead.encode() in shop.stored_bytes() for lead in gone)
    assert set_aside(shop.monitor).empty
    assert counts(result) == recount(frame[~frame["id"].isin([bad, waiting])], week(6))
    with pytest.raises(DataError, match="forgotten"):
        explain(shop.monitor, stored)


def test_retention_drops_old_rows_while_counts_stay(tmp_path):
    frame = leads(weeks=9)
    frame.loc[0, "score"] = 9
    shop = Shop(tmp_path, store={"retention": "28d"})
    for number in (6, 7, 9):
        shop.export(as_exported(frame, week(number)))
        assert counts(shop.run(number)) == recount(frame[1:], week(number))
    assert set(shop.leads().index) == set(frame["id"][frame["created"] > week(5)])
    assert not any(lead.encode() in shop.stored_bytes() for lead in frame["id"][:20])


@pytest.mark.parametrize("fault", ["invalid", "missing"])
def test_retention_goes_on_while_the_export_is_broken(tmp_path, fault):
    frame = leads(weeks=11)
    shop = Shop(tmp_path, as_exported(frame, week(5)), store={"retention": "28d"})
    shop.run(5)
    shop.export(frame.drop(columns="country"))
    if fault == "missing":
        (tmp_path / "leads.csv").unlink()
    assert shop.run(7).stopped
    assert set(shop.leads().index) == set(frame["id"][frame["created"].between(week(3), week(5))])
    assert shop.run(10).stopped
    stored = shop.stored_bytes()
    assert not any(lead.encode() in stored for lead in frame["id"])
    shop.export(frame)
    assert sum(group.n for group in shop.run(11).groups) == len(frame)
