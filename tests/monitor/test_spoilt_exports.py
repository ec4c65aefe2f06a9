"""One export of a live sequence is spoilt at random. Nothing may come of it but a data incident."""

import shutil
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from tests.monitor.shop import Shop, as_exported, counts, leads, week

SPOILT_WEEK = 17
DECISIONS = {
    "score": {},
    "calibrated": {"applies_to": "calibrated"},
    "top": {"threshold": None, "top": 150},
}


def business():
    """Serbia's leads stop winning as often in week 10, which has paged by the spoilt week."""
    frame = leads(600 * 18, weeks=18, overconfidence=1.3)
    frame["closed"] = frame["created"] + (frame["closed"] - frame["created"]) // 2
    frame["closed"] = frame["closed"].dt.floor("s")
    harmed = (frame["country"] == "Serbia") & (frame["created"] > week(10))
    frame.loc[harmed & (frame.index % 4 > 0), "won"] = 0
    return frame


FRAME = business()


def some(rows, rng):
    """A random part of the leads that earlier exports held: a country's, or a share of all."""
    part = rows["country"] == rng.choice(["Germany", "Serbia", "Italy"])
    part = part if rng.random() < 0.5 else rng.random(len(rows)) < rng.uniform(0.1, 1)
    return part & (rows["created"] <= week(SPOILT_WEEK - 1))


def changed(column, change):
    def spoil(rows, rng):
        return rows.assign(**{column: rows[column].mask(some(rows, rng), change(rows))})

    return spoil


def is_new(rows):
    return rows["created"] > week(SPOILT_WEEK - 1)


def wins_stop(rows, rng):
    rows.loc[(rows["closed"] > week(SPOILT_WEEK - 1)) & (rows["won"] == 1), ["won", "closed"]] = (
        None
    )
    return rows


SPOILS = {
    "scored at close": changed("score", lambda rows: rows["won"].fillna(0.5)),
    "no seconds": changed("created", lambda rows: rows["created"].dt.floor("min")),
    "blank group": changed("country", lambda rows: ""),
    "other group": changed("country", lambda rows: "Peru"),
    "blank time": changed("created", lambda rows: pd.NaT),
    "other time": changed("created", lambda rows: rows["created"] - timedelta(hours=2)),
    "blank outcome": changed("won", lambda rows: np.nan),
    "other outcome": changed("won", lambda rows: 1 - rows["won"]),
    "new ids": changed("id", lambda rows: rows["id"] + "EAA"),
    "another source": lambda rows, rng: as_exported(leads(5000, 17, seed=9), week(SPOILT_WEEK)),
    "no file": lambda rows, rng: None,
    "only a header": lambda rows, rng: rows[:0],
    "no new leads": lambda rows, rng: rows[~is_new(rows)],
    "a country is absent": lambda rows, rng: rows[~is_new(rows) | (rows["country"] != "Serbia")],
    "volume at 1%": lambda rows, rng: rows[~is_new(rows) | (rng.random(len(rows)) < 0.01)],
    "wins stop": wins_stop,
}


def run_on(shop, number):
    shop.export(as_exported(FRAME, week(number)))
    return shop.run(number)


def open_keys(result):
    return {each.key for each in result.incidents if each.state == "open"}


def conclusions(shop, result):
    others = [each for each in result.incidents if each.kind != "data"]
    fairness = [each.model_dump(exclude={"next_step"}) for each in others]
    stored = shop.leads().to_csv(float_format="%.7f")
    return result.status, counts(result), result.serving, fairness, open_keys(result), stored


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """For each way to decide: the store before the spoilt week, and what follows unspoilt."""
    made = {}

    def of(decision):
        if decision not in made:
            folder = tmp_path_factory.mktemp(decision)
            shop = Shop(folder / "live", decision=DECISIONS[decision])
            run_on(shop, SPOILT_WEEK - 2)
            before = run_on(shop, SPOILT_WEEK - 1)
            shutil.copytree(folder / "live", folder / "before")
            after = [conclusions(shop, run_on(shop, SPOILT_WEEK + later)) for later in (0, 1)]
            made[decision] = folder / "before", before, after, shop.leads()["selected"]
        return made[decision]

    return of


@pytest.mark.parametrize(("seed", "spoil"), list(enumerate(SPOILS)))
def test_a_spoilt_export_leaves_no_trace_once_it_is_mended(undisturbed, tmp_path, seed, spoil):
    rng = np.random.default_rng(seed)
    decision = rng.choice(list(DECISIONS))
    folder, before, unspoilt, selected = undisturbed(decision)
    assert "shop/drift/ppv/Serbia" in open_keys(before)
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    shop = Shop(tmp_path, decision=DECISIONS[decision])

    export = SPOILS[spoil](as_exported(FRAME, week(SPOILT_WEEK)), rng)
    if export is None:
        (tmp_path / "leads.csv").unlink()
    else:
        shop.export(export)
    result = shop.run(SPOILT_WEEK)

    assert open_keys(result) >= open_keys(before)
    stored = shop.leads()["selected"]
    assert stored.equals(selected[stored.index])
    harmless = conclusions(shop, result) == unspoilt[0]
    assert harmless or any("/data/" in key for key in open_keys(result))

    if rng.random() < 0.5 and not harmless:
        assert conclusions(shop, run_on(shop, SPOILT_WEEK)) == unspoilt[0]
    assert conclusions(shop, run_on(shop, SPOILT_WEEK + 1)) == unspoilt[1]
