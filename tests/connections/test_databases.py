import pytest
import sqlalchemy as sql

from calfair.connections import database_engine
from calfair.errors import ConfigError
from tests import servers
from tests.monitor.shop import Shop, counts, leads, recount, week
from tests.sources.exports import Read, monitor


def fields_of(url, conn_type, **extra):
    url = sql.make_url(url)
    login = {"login": url.username, "password": url.password, "schema": url.database}
    return {"conn_type": conn_type, "host": url.host, "port": url.port, "extra": extra, **login}


def first_row(connection, query):
    engine = database_engine(connection, poolclass=sql.NullPool)
    with engine.connect() as opened:
        return opened.execute(sql.text(query)).one()


@pytest.mark.services
def test_postgres_takes_its_extras_and_holds_a_ledger_behind_pgbouncer(define, tmp_path):
    with servers.postgres() as url, servers.pgbouncer(url) as pooled:
        named = define(**fields_of(url, "postgres", application_name="ours", cursor="dictcursor"))
        assert first_row(named, "SHOW application_name") == ("ours",)
        with pytest.raises(sql.exc.OperationalError, match="SSL"):
            first_row(define(**fields_of(url, "postgres", sslmode="require")), "SELECT 1")
        define(**fields_of(pooled, "postgres"))
        frame = leads(weeks=8)
        shop = Shop(tmp_path, frame, store={"conn_id": "ours"})
        shop.run(7)
        assert counts(shop.run(8)) == recount(frame, week(8))
        prepared = "SELECT count(*) FROM pg_prepared_statements"
        assert first_row(define(**fields_of(pooled, "postgres")), prepared) == (0,)


@pytest.mark.services
def test_mysql_uses_tls_in_both_of_airflows_forms(define, tmp_path):
    (other := tmp_path / "other").mkdir()
    authority, stranger = servers.certificate(tmp_path), servers.certificate(other)
    with servers.mariadb(tls=tmp_path) as url:

        def cipher(**extra):
            connection = define(**fields_of(url, "mysql", **extra))
            return first_row(connection, "SHOW SESSION STATUS LIKE 'Ssl_cipher'")[1]

        assert cipher(ssl_mode="REQUIRED")
        assert cipher(ssl={"ca": authority})
        assert cipher(ssl=f'{{"ca": "{authority}"}}', ssl_mode="VERIFY_IDENTITY")
        assert not cipher(ssl_mode="DISABLED")
        with pytest.raises(sql.exc.OperationalError, match="certificate verify failed"):
            cipher(ssl={"ca": stranger})


def test_an_extra_that_the_driver_does_not_know_is_refused(define, tmp_path):
    define(conn_type="mysql", host="127.0.0.1", port=servers.free_port(), extra={"sssl": 1})
    with pytest.raises(ConfigError, match="sssl"):
        Read(monitor(tmp_path, {"conn_id": "ours", "table": "leads"}))


@pytest.mark.parametrize(
    ("conn_type", "needs", "driver", "extra", "expected"),
    [
        (
            "snowflake",
            ["airflow.providers.snowflake", "snowflake.sqlalchemy"],
            "snowflake.connector.connect",
            {"account": "firm", "warehouse": "small", "role": "reader"},
            ["firm", "small", "reader"],
        ),
        (
            "databricks",
            ["airflow.providers.databricks", "databricks.sqlalchemy"],
            "databricks.sql.connect",
            {"http_path": "/sql/1.0/warehouses/7", "token": "the-token"},
            ["/sql/1.0/warehouses/7", "the-token"],
        ),
        (
            "trino",
            ["airflow.providers.trino"],
            "trino.dbapi.connect",
            {"protocol": "https", "catalog": "lake"},
            ["'http_scheme': 'https'", "lake"],
        ),
        (
            "mssql",
            ["airflow.providers.microsoft.mssql"],
            "pymssql.connect",
            {"tds_version": "7.4"},
            ["7.4"],
        ),
        (
            "redshift",
            ["airflow.providers.amazon", "sqlalchemy_redshift"],
            "redshift_connector.connect",
            {"sslmode": "verify-full"},
            ["verify-full"],
        ),
    ],
)
def test_a_warehouses_driver_gets_what_its_provider_gives_it(
    define, monkeypatch, conn_type, needs, driver, extra, expected
):
    login = {"login": "reader", "password": servers.PASSWORD, "schema": "crm"}
    connection = define(conn_type=conn_type, host="127.0.0.1", port=9, extra=extra, **login)
    for module in needs:
        pytest.importorskip(module)
    calls = []

    def refuse(*args, **options):
        calls.append(repr((args, options)))
        raise PermissionError(f"{servers.PASSWORD} is wrong")

    monkeypatch.setattr(driver, refuse)
    engine = database_engine(connection)
    with pytest.raises(ConfigError, match=r"PermissionError: \*\*\* is wrong"):
        engine.connect()
    assert engine.dialect.name == conn_type
    assert [text for text in expected if text not in calls[0]] == []


def test_bigquery_acts_as_the_account_that_its_connection_names(define, monkeypatch, google_key):
    acting = "reader@firm.iam.gserviceaccount.com"
    extra = {"keyfile_dict": google_key, "impersonation_chain": acting}
    connection = define(conn_type="gcpbigquery", extra=extra)
    pytest.importorskip("airflow.providers.google")
    pytest.importorskip("sqlalchemy_bigquery")
    clients = []

    def refuse(client):
        clients.append(client)
        raise PermissionError

    monkeypatch.setattr("google.cloud.bigquery.dbapi.connect", refuse)
    with pytest.raises(PermissionError):
        database_engine(connection).connect()
    assert (clients[0].project, clients[0]._credentials.service_account_email) == ("firm", acting)
