"""A numeric attribute in bands, and changing them once there is history."""

import numpy as np
import pandas as pd
import pytest

import calfair
from calfair.errors import ConfigError
from calfair.monitor.operations.rebuild import rebuild
from tests.sources.exports import Read, monitor

RNG = np.random.default_rng(0)
LEADS = pd.DataFrame(
    {
        "lead_id": np.arange(200),
        "created_at": pd.date_range("2026-01-05 07:00", periods=200, freq="30min"),
        "age": RNG.integers(18, 80, 200),
        "won": RNG.integers(0, 2, 200),
        "score": RNG.random(200),
    }
)
RECENT = LEADS[50:]


def by_age(folder, **bands):
    sections = {"fairness": {"bands": bands}, "decision": {"threshold": 0.5}}
    return monitor(folder, columns={"group": "age"}, **sections)


def sizes(run):
    return {group.group: group.n for group in run.groups}


def test_changed_bands_need_a_rebuild_which_regroups_the_stored_leads(tmp_path):
    LEADS.to_csv(tmp_path / "leads.csv", index=False)
    assert "bands" not in calfair.run(by_age(tmp_path), as_of="2026-01-12").settings["fairness"]
    RECENT.to_csv(tmp_path / "leads.csv", index=False)

    banded = by_age(tmp_path, age=[40])
    with pytest.raises(ConfigError, match=r"fairness\.bands.*calfair rebuild"):
        calfair.run(banded, as_of="2026-01-19")
    rebuild(banded, by="dana")
    young = (LEADS.age < 40).sum()
    expected = {"under 40": young, "40 and over": 200 - young}
    assert sizes(calfair.run(banded, as_of="2026-01-19")) == expected

    moved = by_age(tmp_path, age=[60])
    rebuild(moved, by="dana")
    young = (RECENT.age < 60).sum()
    expected = {"under 60": young, "60 and over": 150 - young, "(missing)": 50}
    assert sizes(calfair.run(moved, as_of="2026-01-26")) == expected


def test_a_blank_is_missing_and_a_word_is_set_aside(tmp_path):
    LEADS[:3].assign(age=["40", "", "old"]).to_csv(tmp_path / "leads.csv", index=False)
    read = Read(by_age(tmp_path, age=[40]))
    assert list(read.rows["group"]) == ["40 and over", "(missing)"]
    assert read.problems == [(4, "age is not a number", "old")]


def test_bands_for_a_column_that_groups_nothing_are_refused(tmp_path):
    with pytest.raises(ConfigError, match="'income'"):
        Read(by_age(tmp_path, income=[40]))
