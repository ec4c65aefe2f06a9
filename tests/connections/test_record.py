import json

import pytest


@pytest.mark.parametrize(
    "fields",
    [
        {"conn_type": "http", "host": "https://hooks.example.com/In", "extra": {"X-Key": "a b"}},
        {"conn_type": "http", "host": "http://hooks.example.com/In"},
        {"conn_type": "http", "host": "https://example.com", "port": 8443, "login": "a@b"},
        {"conn_type": "pagerduty_events", "password": "k/+:?#"},
        {"conn_type": "postgres", "host": "/run/Db", "schema": "a/b", "login": "u", "port": 1},
        {"conn_type": "mysql", "host": "db", "extra": {"ssl": {"ca": "/ca.pem"}, "iam": False}},
        {"conn_type": "aws", "extra": {"endpoint_url": "http://127.0.0.1:9000"}},
    ],
)
def test_a_uri_that_airflow_wrote_gives_back_the_fields(define, fields):
    from airflow.sdk import Connection

    theirs = Connection(conn_id="ours", **fields | {"extra": json.dumps(fields.get("extra", {}))})
    assert define(theirs.get_uri()) == define(**fields)
