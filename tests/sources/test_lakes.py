import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from calfair.config.source import Source
from calfair.errors import ConfigError, MissingSourceError
from calfair.sources.infer.sample import read_sample
from tests import servers
from tests.monitor.shop import Shop, counts, leads, recount, week
from tests.sources.exports import Read, monitor, save

deltalake = pytest.importorskip("deltalake")

LEADS = pd.DataFrame(
    {
        "lead_id": ["a", "b", "c", "d"],
        "created_at": pd.Timestamp("2026-01-05", tz="UTC"),
        "country": ["NA", "Côte d'Ivoire", "50% a/b", None],
        "won": 0,
        "score": 0.5,
    }
)
GROUPS = {"a": "NA", "b": "Côte d'Ivoire", "c": "50% a/b", "d": "(missing)"}


def column(read, name):
    return dict(zip(read.ids, read.rows[name], strict=True))


@pytest.mark.parametrize("path", ["lake", "lake/**/*.parquet"])
def test_a_hive_partition_gives_its_column(tmp_path, path):
    pq.write_to_dataset(pa.table(LEADS), tmp_path / "lake", partition_cols=["country", "won"])
    read = Read(monitor(tmp_path, {"path": path}))
    assert (column(read, "group"), set(read.rows["outcome"])) == (GROUPS, {0})


def test_a_files_own_column_wins_over_its_folders(tmp_path):
    save(tmp_path / "lake/country=all/leads.csv", LEADS.to_csv(index=False))
    assert column(Read(monitor(tmp_path, {"path": "lake"})), "group") == GROUPS


@pytest.mark.parametrize("path", ["lake", "lake/", "lake/*/*.parquet", "l*/**/*.parquet"])
def test_a_delta_table_gives_only_live_rows_and_then_only_new_files(tmp_path, path):
    deltalake.write_deltalake(tmp_path / "lake", LEADS, partition_by=["country"])
    table = deltalake.DeltaTable(tmp_path / "lake")
    source = monitor(tmp_path, {"path": path})
    first = Read(source)
    assert column(first, "group") == GROUPS
    table.delete("lead_id = 'b'")
    table.update(new_values={"won": 1}, predicate="lead_id = 'a'")
    assert column(Read(source), "outcome") == {"a": 1, "c": 0, "d": 0}
    assert column(Read(source, first), "outcome") == {"a": 1}


def test_a_column_added_to_a_delta_table_is_blank_in_its_older_files(tmp_path):
    deltalake.write_deltalake(tmp_path / "lake", LEADS[:1].drop(columns="won"))
    deltalake.write_deltalake(tmp_path / "lake", LEADS[1:2], mode="append", schema_mode="merge")
    assert Read(monitor(tmp_path, {"path": "lake"})).rows["outcome"].isna().tolist() == [
        True,
        False,
    ]


def test_an_overwritten_or_restored_delta_table_is_counted_as_it_now_stands(tmp_path):
    frame, lake = leads(n=200, weeks=1), tmp_path / "lake"
    deltalake.write_deltalake(lake, frame.assign(won=0.0))
    deltalake.write_deltalake(lake, frame, mode="overwrite")
    shop = Shop(tmp_path, source={"path": "lake", "stale_after": "90d"})
    table = deltalake.DeltaTable(lake)
    shop.run(1)
    lead = frame.query("country != 'Serbia'")["id"].iloc[0]
    table.update(new_values={"country": "Serbia"}, predicate=f"id = '{lead}'")
    assert shop.run(2).rows.updated == 1
    table.restore(1)
    assert counts(shop.run(3)) == recount(frame, week(3))


@pytest.mark.services
def test_a_delta_table_in_s3_is_read_from_its_checkpoint(tmp_path, monkeypatch):
    from s3fs import S3FileSystem

    for mode, rows in [("error", LEADS), ("overwrite", LEADS[:1]), ("append", LEADS[1:2])]:
        deltalake.write_deltalake(tmp_path / "lake", rows, mode=mode)
        if mode == "overwrite":
            deltalake.DeltaTable(tmp_path / "lake").create_checkpoint()
    with servers.s3() as bucket:
        S3FileSystem(**bucket.options).put(f"{tmp_path}/lake", f"{bucket.name}/t", recursive=True)
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", bucket.connection)
        source = monitor(tmp_path, {"path": f"{bucket.url}/t", "conn_id": "lake"})
        assert Read(source).ids == ["a", "b"]


def test_partitions_by_year_month_and_day_go_in_order_of_date(tmp_path):
    for day, won, age in [(25, 1, 10**6), (9, 0, 10**5)]:
        file = tmp_path / f"lake/year=2026/month=1/day={day}/a.csv"
        save(file, LEADS.assign(won=won).to_csv(index=False), age=age)
    assert list(Read(monitor(tmp_path, {"path": "lake"})).rows["outcome"]) == [0] * 4 + [1] * 4


def test_init_samples_the_live_rows_of_a_delta_table_with_their_partitions(tmp_path):
    deltalake.write_deltalake(tmp_path / "lake", LEADS, partition_by=["country"])
    deltalake.DeltaTable(tmp_path / "lake").delete("lead_id != 'a'")
    sample = read_sample(Source(path=str(tmp_path / "lake")), None, None)
    assert sample[["lead_id", "country"]].to_numpy().tolist() == [["a", "NA"]]


def test_an_emptied_delta_table_says_so(tmp_path):
    deltalake.write_deltalake(tmp_path / "lake", LEADS)
    deltalake.DeltaTable(tmp_path / "lake").delete()
    with pytest.raises(MissingSourceError, match="Version 1 of the Delta table has no rows"):
        Read(monitor(tmp_path, {"path": "lake"}))


def test_a_delta_table_with_deletion_vectors_is_refused(tmp_path):
    vectors = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(tmp_path / "lake", LEADS, configuration=vectors)
    with pytest.raises(ConfigError, match="deletionVectors"):
        Read(monitor(tmp_path, {"path": "lake"}))


@pytest.mark.parametrize("path", ["lake", "lake/**/*.parquet"])
@pytest.mark.parametrize(
    ("name", "log", "folder"),
    [
        ("Iceberg", "metadata/00001-a.metadata.json", "data/day=1"),
        ("Hudi", ".hoodie/hoodie.properties", "day=1"),
        ("Hudi", ".hoodie/hoodie.properties", "2026/01/05"),
        ("Paimon", "snapshot/snapshot-1", "day=1/bucket-0"),
        ("Hive", "_SUCCESS", "delta_0000001_0000001_0000"),
    ],
)
def test_other_table_formats_are_refused_by_name(tmp_path, name, log, folder, path):
    save(tmp_path / "lake" / log, "{}")
    save(tmp_path / "lake" / folder / "a.parquet", LEADS.to_parquet())
    with pytest.raises(ConfigError, match=name):
        Read(monitor(tmp_path, {"path": path}))
