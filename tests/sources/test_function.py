import json
from datetime import UTC, datetime, timedelta

import pytest

from calfair.demo.receivers import Reply
from calfair.errors import ConfigError, DataError
from tests import servers
from tests.sources.exports import HEADER, ROWS, Read, monitor, save

RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def crm(folder, body, arguments="since", **source):
    code = f"import pandas as pd\nROWS = {RECORDS!r}\ndef fetch({arguments}):\n    {body}\n"
    save(folder / "crm.py", code)
    return monitor(folder, {"python": "crm.py:fetch"} | source)


@pytest.mark.parametrize(
    "body",
    [
        "yield from ROWS",
        "return pd.DataFrame(ROWS, index=[9, 9, 2, 0]).astype({'score': 'float32'})",
        "return pd.DataFrame(ROWS).set_index('lead_id')",
        "yield from [pd.DataFrame(ROWS[:1]), pd.DataFrame(), pd.DataFrame(ROWS[1:])]",
        "yield from [ROWS[:1], [], ROWS[1:]]",
    ],
)
def test_a_function_may_give_records_frames_or_pages(tmp_path, body):
    Read(crm(tmp_path, body)).assert_is_the_export()


def test_it_is_asked_for_everything_once_and_then_for_what_changed(tmp_path):
    leads = crm(tmp_path, "return [ROWS[0] | {'lead_id': f'since {since}'}]")
    before, first = datetime.now(UTC), Read(leads)
    assert first.ids == ["since None"]
    since = datetime.fromisoformat(Read(leads, first).ids[0].removeprefix("since "))
    assert before <= since + timedelta(days=1) <= datetime.now(UTC)


def test_it_gets_its_connection(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_CRM", json.dumps({"login": "007"}))
    body = "return [row for row in ROWS if row['lead_id'] == connection.login]"
    assert Read(crm(tmp_path, body, "since, connection", conn_id="crm")).ids == ["007"]


def test_its_failure_names_the_line_but_not_the_token(tmp_path):
    with pytest.raises(DataError, match=r"OSError at line 4 of .*crm\.py") as caught:
        Read(crm(tmp_path, "raise OSError('401 for /leads?token=s3cret')"))
    assert "s3cret" not in str(caught.value)


def test_a_wrong_name_signature_or_result_is_explained(tmp_path):
    with pytest.raises(ConfigError, match="cannot load fetch from no_such_module"):
        Read(monitor(tmp_path, {"python": "no_such_module:fetch"}))
    with pytest.raises(DataError, match="unexpected keyword argument 'since'"):
        Read(crm(tmp_path, "return ROWS", ""))
    with pytest.raises(DataError, match="should return"):
        Read(crm(tmp_path, "pass"))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("import httpx; httpx.get(URL, trust_env=False)", "unreachable"),
        ("import requests; requests.get(URL)", "unreachable"),
        ("import urllib.request as web; web.urlopen(URL)", "unreachable"),
        ("int('Ana 555 0199')", "invalid"),
    ],
)
def test_only_a_network_error_is_unreachable(tmp_path, monkeypatch, body, cause):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url = f"http://127.0.0.1:{servers.free_port()}"
    with pytest.raises(DataError) as caught:
        Read(crm(tmp_path, body.replace("URL", repr(url))))
    assert caught.value.cause == cause
    assert "0199" not in str(caught.value)


@pytest.mark.parametrize(("status", "cause"), [(503, "unreachable"), (401, "invalid")])
def test_a_busy_server_is_unreachable_and_a_refusal_is_not(tmp_path, status, cause):
    with servers.webhook() as api:
        api.answer = lambda request: Reply(status)
        body = f"import httpx; httpx.get({api.url!r}, trust_env=False).raise_for_status()"
        with pytest.raises(DataError) as caught:
            Read(crm(tmp_path, body))
    assert caught.value.cause == cause


def test_no_rows_are_missing_only_when_all_were_asked_for(tmp_path):
    first = Read(crm(tmp_path, "return ROWS"))
    assert Read(crm(tmp_path, "return []"), first).ids == []
    with pytest.raises(DataError, match="held rows"):
        Read(crm(tmp_path, "return []", read_all_every="0d"), first)
