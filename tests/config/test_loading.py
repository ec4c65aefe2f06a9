from datetime import timedelta

import pytest

from calfair.config import load_monitor
from calfair.connections import database_url, from_environment
from calfair.errors import ConfigError

BASE = """\
name: leads
source: {path: exports/*.csv}
columns: {id: id, time: at, group: country, outcome: won, score: score}
"""


def load(folder, text, encoding="utf-8"):
    (folder / "monitor.yml").write_text(text, encoding)
    return load_monitor(folder / "monitor.yml")


def test_paths_start_at_the_file_and_each_monitor_has_its_own_store(tmp_path):
    monitor = load(tmp_path, BASE)
    assert monitor.source.path == str(tmp_path / "exports/*.csv")
    assert monitor.store_path == str(tmp_path / ".calfair/leads")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_stay_as_they_were_typed(tmp_path, encoding):
    more = "fairness: {reference: NO}\noutcomes: {positive: 007, matures_after: 6 weeks}\nmodel:\n"
    monitor = load(tmp_path, BASE + more, encoding)
    assert (monitor.fairness.reference, monitor.outcomes.positive) == ("NO", "007")
    assert monitor.outcomes.matures_after == timedelta(days=42)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (
            "fairness: {refrence: DE}",
            "`fairness`: unknown key `refrence`. Did you mean `reference`?",
        ),
        ("outcomes: {matures_after: 30}", "'30' is not a duration"),
        ("schedule: mondays", "not a cron schedule"),
        ("schedule: 0 6 31 2 *", "not a cron schedule"),
        ("timezone: Berlin", "not a time zone"),
        ("name: again", "`name` is set twice at line"),
        ("decision: {threshold: 50}", "outside 0 to 1"),
        ("decision: {threshold: 0.5, top: 9}", "both set the cut"),
        ("store: {path: 's3://bucket/leads'}", "needs `store.conn_id`"),
        ("store: {retention: 7d}", "must be longer than"),
        ("fairness: 0.8", "should hold `key: value` lines"),
        ("notify: [", "not valid YAML"),
    ],
)
def test_a_wrong_file_gets_a_message_that_names_the_cause(tmp_path, more, message):
    with pytest.raises(ConfigError) as error:
        load(tmp_path, BASE + more)
    assert message in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.yml: No such file"):
        load_monitor(tmp_path / "absent.yml")


@pytest.mark.parametrize(
    "text",
    [
        "postgres://crm:p%40ss%2F@127.0.0.1:5433/sales?sslmode=require&cursor=dict",
        '{"conn_type": "postgres", "login": "crm", "password": "p@ss/", "host": "127.0.0.1",'
        ' "port": "5433", "schema": "sales", "extra": "{\\"sslmode\\": \\"require\\"}"}',
    ],
)
def test_a_connection_is_read_as_airflow_reads_it_and_never_shown(monkeypatch, text):
    monkeypatch.setenv("AIRFLOW_CONN_CRM", text)
    connection = from_environment("crm")
    url = database_url(connection).render_as_string(hide_password=False)
    assert url == "postgresql+psycopg://crm:p%40ss%2F@127.0.0.1:5433/sales?sslmode=require"
    assert "p@ss" not in repr(connection)


def test_a_models_threshold_is_a_probability_even_beside_a_leftover_score_range(tmp_path):
    text = BASE.replace("score: score", "score_range: [0, 100]") + "model: {path: model}\n"
    with pytest.raises(ConfigError, match="is 40, outside 0 to 1"):
        load(tmp_path, text + "decision: {threshold: 40, applies_to: score}\n")
