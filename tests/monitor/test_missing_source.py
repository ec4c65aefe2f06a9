import pytest

from calfair.errors import UnreachableSourceError
from calfair.monitor import steps
from calfair.monitor.run import run
from tests import servers
from tests.monitor.shop import Shop, as_exported, counts, leads, recount, week

FLAKY = """
from pathlib import Path
import pandas as pd

def fetch(since):
    calls = Path(__file__).with_name("calls")
    calls.write_text(calls.read_text() + "x")
    if len(calls.read_text()) <= {failures}:
        raise ConnectionResetError
    return pd.read_csv(calls.with_name("leads.csv"))
"""


def open_keys(result):
    return [each.key for each in result.incidents if each.state == "open"]


def flaky_shop(folder, monkeypatch, failures, **sections):
    monkeypatch.setattr(steps, "_FIRST_PAUSE", 0)
    (folder / "crm.py").write_text(FLAKY.format(failures=failures))
    (folder / "calls").touch()
    return Shop(folder, leads(), source={"path": None, "python": "crm.py:fetch"}, **sections)


@pytest.mark.parametrize("content", [None, "", "id,created,country,score,won,closed\n"])
def test_a_lost_export_stops_the_run_and_the_same_run_takes_all_in_later(tmp_path, content):
    frame = leads(2000, overconfidence=2)
    shop = Shop(tmp_path, as_exported(frame, week(5)))
    before = shop.run(5)
    file = tmp_path / "leads.csv"
    file.unlink() if content is None else file.write_text(content)
    result = shop.run(6)
    assert result.stopped
    assert open_keys(result) == ["shop/data/missing"]
    assert (result.refit, result.serving) == (None, before.serving)
    shop.export(frame)
    mended = shop.run(6)
    assert (counts(mended), open_keys(mended)) == (recount(frame, week(6)), [])


def test_a_lost_table_of_outcomes_stops_the_run(tmp_path):
    shop = Shop(tmp_path, leads(), outcomes={"source": {"path": "wins.csv"}})
    result = shop.run(3)
    assert "wins.csv" in result.stopped
    assert open_keys(result) == ["shop/data/missing"]


def test_a_source_that_answers_the_third_try_is_no_incident(tmp_path, monkeypatch):
    result = flaky_shop(tmp_path, monkeypatch, failures=2).run(2)
    assert (counts(result), open_keys(result)) == (recount(leads(), week(2)), [])


def test_an_unreachable_source_is_an_incident_only_after_the_last_try(tmp_path, monkeypatch):
    with servers.webhook() as hook:
        shop = flaky_shop(tmp_path, monkeypatch, 99, notify=[{"type": "webhook", "url": hook.url}])
        with pytest.raises(UnreachableSourceError):
            run(shop.monitor, as_of=week(2), last_try=False)
        assert (shop.history(), hook.requests) == ([], [])
        assert open_keys(shop.run(2)) == ["shop/data/unreachable"]
    assert (len(hook.requests), (tmp_path / "calls").read_text()) == (1, "x" * 6)


@pytest.mark.parametrize("outcome", ["won", "0"])
def test_a_file_with_no_header_gives_none_of_its_cells_away(tmp_path, outcome):
    frame = leads(50).assign(won=outcome, name="Ida Scorer", like="created2", phone="555 0199")
    with servers.webhook() as hook:
        shop = Shop(tmp_path, notify=[{"type": "webhook", "url": hook.url}])
        frame.to_csv(tmp_path / "leads.csv", index=False, header=False)
        result = shop.run(2)
    assert "header row" in result.stopped
    told = shop.stored_bytes() + hook.requests[0].body + result.model_dump_json().encode()
    assert [cell for cell in (b"Ida Scorer", b"555 0199", b"created2") if cell in told] == []
