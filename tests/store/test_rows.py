"""The log of rows against a dictionary, while its files are merged and indexed."""

from datetime import timedelta
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from calfair.metrics.labels import instant
from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.rows import RowLog, keys_of
from calfair.store.versions import Versions
from tests.monitor.shop import START


class Log:
    """A row log that is opened afresh for each append, as each run opens it."""

    def __init__(self, folder):
        self.files, self.manifest, self.revision = Files(str(folder), {}), [], 0

    def open(self):
        return RowLog(self.files, "leads", self.manifest)

    def append(self, rows):
        log, self.revision = self.open(), self.revision + 1
        rows = rows.assign(key=keys_of(rows["id"]), outcome_time=rows["time"], source="a.csv")
        log.append(rows.assign(live=True))
        for old, new in log.save(self.revision):
            self.manifest = [file for file in (*self.manifest, new) if file and file != old]


def hour_of_leads(rng, hour, size):
    ids = [str(UUID(bytes=rng.bytes(16))) for _ in range(size)]
    return pd.DataFrame({"id": ids, "time": START + timedelta(hours=hour), "score": float(hour)})


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr("calfair.store.rows.FULL_FILE", 64)


@pytest.mark.parametrize("seed", range(3))
def test_each_key_reads_as_its_last_version(tmp_path, seed):
    rng, log, truth = np.random.default_rng(seed), Log(tmp_path), pd.DataFrame()
    for hour in range(40):
        rows = hour_of_leads(rng, hour, rng.choice([1, 3, 10, 90]))
        if len(truth):
            again = truth.sample(min(len(truth), 4), random_state=hour).assign(score=float(hour))
            rows = pd.concat([rows, again])
        log.append(rows.reset_index(drop=True))
        truth = pd.concat([truth, rows]).drop_duplicates("id", keep="last")

    def scores(rows):
        return dict(zip(rows["id"], rows["score"], strict=True))

    some, middle = truth.sample(30, random_state=seed), START + timedelta(hours=20)
    assert scores(log.open().find(keys_of(some["id"]))) == scores(some)
    assert scores(log.open().between(START, middle)) == scores(
        truth[(truth["time"] > START) & (truth["time"] <= middle)]
    )
    after = rng.integers(-2, 40, 5)
    through = after + rng.integers(0, 9, 5)
    ends = ([instant(START + timedelta(hours=int(h))) for h in end] for end in (after, through))
    hours = ((truth["time"] - START) / timedelta(hours=1)).to_numpy()[:, None]
    during = log.open().during(*ends).to_pandas()
    within = truth[((hours > after) & (hours <= through)).any(axis=1)]
    assert (scores(during), len(during)) == (scores(within), len(within))

    versions = Versions(log.open(), ["id", "score"])
    for chunk in (some[:2], some[2:9], truth):
        found = versions.of(np.r_[keys_of(chunk["id"]), -(2**63), 2**63 - 1])
        assert scores(found) == scores(chunk)
    assert len(found) == sum(file.rows for file in log.open().stored)

    current = pd.concat(rows[own] for _, rows, own in log.open().by_file())
    assert (scores(current), len(current)) == (scores(truth), len(truth))


def test_many_small_appends_make_few_files_and_new_ids_open_no_old_one(tmp_path, monkeypatch):
    rng, log = np.random.default_rng(0), Log(tmp_path)
    for hour in range(320):
        log.append(hour_of_leads(rng, hour, 2))
    assert len(log.manifest) <= 640 / 64 + 8

    opened, load = [], parquet.load
    monkeypatch.setattr(parquet, "load", lambda *given: opened.append(given[1]) or load(*given))
    assert log.open().find(keys_of(hour_of_leads(rng, 0, 500)["id"])).empty
    assert sum(file.rows for file in opened if file.kind == "leads") < 2 * 64


def test_an_undeclared_column_is_neither_stored_nor_read(tmp_path):
    log, rows = Log(tmp_path), hour_of_leads(np.random.default_rng(0), 0, 2)
    with pytest.raises(KeyError, match="phone"):
        log.append(rows.assign(phone="555"))
    log.append(rows)
    with pytest.raises(KeyError, match="scroe"):
        log.open().find(keys_of(rows["id"]), ["scroe"])


def test_a_file_is_not_read_again_for_a_column_that_it_lacks(tmp_path, monkeypatch):
    log, rows = Log(tmp_path), hour_of_leads(np.random.default_rng(0), 0, 2)
    log.append(rows)
    opened, load, reader = [], parquet.load, log.open()
    monkeypatch.setattr(parquet, "load", lambda *given: opened.append(given[1]) or load(*given))
    for _ in range(3):
        reader.between(START - timedelta(hours=1), START, ["margin"])
    assert len(opened) == 1
