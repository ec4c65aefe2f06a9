"""Damage is found and named, nothing is deleted, and there is a way back."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from calfair.errors import DamagedStoreError
from calfair.monitor.operations.check import check_monitor
from calfair.monitor.operations.rebuild import rebuild
from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.ledger import Ledger
from tests.monitor.shop import Shop, as_exported, counts, leads, recount, report_html, week

FRAME = leads(700, weeks=7)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("calfair.store.rows.FULL_FILE", 200)
        shop = Shop(folder, as_exported(FRAME, week(5)))
        shop.run(5)
        shutil.copy(shop.store / "ledger.sqlite", folder / "ledger-of-week-5")
        shop.export(as_exported(FRAME, week(6)))
        shop.run(5.5)
        shutil.copytree(shop.store, folder / "one-commit-ago")
        shop.run(6)
    shop.export(FRAME)
    return folder


@pytest.fixture
def shop(sound, tmp_path):
    shutil.copytree(sound, tmp_path, dirs_exist_ok=True)
    return Shop(tmp_path)


def file_of(shop, kind):
    with Ledger.open(shop.monitor) as ledger:
        return [file for file in ledger.files() if file.kind == kind][-1]


def listing(shop):
    return sorted(file.name for file in (shop.store / "rows").iterdir())


def store_fault(shop):
    [found] = [each for each in check_monitor(shop.monitor) if each.part == "store"]
    return found.lines[0] if found.state == "FAILED" else None


def flip(path, bit=4000):
    content = bytearray(path.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    path.write_bytes(content)


DAMAGE = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "flipped": flip,
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["counts", "leads_index", "leads"])
def test_a_damaged_file_is_named_and_rebuilt_or_restored(shop, sound, kind, damage):
    name = file_of(shop, kind).name
    DAMAGE[damage](shop.store / name)
    before = listing(shop)

    assert name in store_fault(shop)
    with pytest.raises(DamagedStoreError, match=name) as caught:
        shop.run(7)
    assert set(listing(shop)) >= set(before)

    if kind == "leads":
        assert "from a backup" in str(caught.value)
        with pytest.raises(DamagedStoreError, match=name):
            rebuild(shop.monitor, by="dana")
        shutil.copy(sound / ".calfair/shop" / name, shop.store / name)
    else:
        assert "calfair rebuild" in str(caught.value)
        rebuild(shop.monitor, by="dana")
    assert store_fault(shop) is None
    assert counts(shop.run(7)) == recount(FRAME, week(7))


def test_no_flipped_bit_is_read_as_another_table(shop):
    file, files = file_of(shop, "counts"), Files.open(shop.monitor)
    for bit in random.Random(0).sample(range(8 * file.size), 200):
        flip(shop.store / file.name, bit)
        with pytest.raises(DamagedStoreError):
            parquet.load(files, file)
        flip(shop.store / file.name, bit)


@pytest.mark.parametrize(
    "lose",
    [
        lambda ledger: ledger.unlink(),
        lambda ledger: ledger.write_bytes(b""),
        lambda ledger: shutil.copy(ledger.parents[2] / "ledger-of-week-5", ledger),
    ],
    ids=["deleted", "empty", "older"],
)
def test_a_lost_ledger_is_not_taken_for_a_new_store(shop, lose):
    before = listing(shop)
    lose(shop.store / "ledger.sqlite")
    for attempt in (
        lambda: shop.run(7),
        lambda: shop.run(8),
        lambda: rebuild(shop.monitor, by="x"),
    ):
        with pytest.raises(DamagedStoreError, match="Restore the ledger"):
            attempt()
    assert "Restore the ledger" in store_fault(shop)
    assert listing(shop) == before


def test_the_ledger_of_one_commit_ago_is_not_taken_for_a_killed_run(shop):
    shutil.copytree(shop.folder / "one-commit-ago", shop.store, dirs_exist_ok=True)
    before = listing(shop)
    with pytest.raises(DamagedStoreError, match="ledger is older"):
        shop.run(7)
    assert listing(shop) == before


@pytest.mark.parametrize(
    "field", ["monitors.state", "runs.point", "runs.result", "switches.body", "events.body"]
)
def test_a_record_that_cannot_be_read_is_damage(shop, field):
    table, column = field.split(".")
    with closing(sqlite3.connect(shop.store / "ledger.sqlite")) as db, db:
        db.execute(f"UPDATE calfair_{table} SET {column} = substr({column}, 2)")
    with pytest.raises(DamagedStoreError, match="Restore the ledger"):
        report_html(shop.monitor)
