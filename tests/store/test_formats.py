"""Stores as each format wrote them, on generated leads. They are never made again.

Each archive holds a monitor with a model as of week 5, with set-aside, waiting and forgotten rows,
and `expected.json`: what the release that wrote it read back, and counted in week 8.
"""

import json
from pathlib import Path
from zipfile import ZipFile

import pytest

from calfair.monitor.operations.lookup import set_aside
from calfair.monitor.reports import report_html
from calfair.store.schema import FORMAT
from tests.monitor.shop import Shop, counts


def holds(found, expected):
    """Equal, but for keys that a later release has added."""
    if isinstance(expected, dict):
        return all(holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


@pytest.mark.parametrize("version", range(1, int(FORMAT) + 1))
def test_a_store_of_each_format_opens_whole_and_goes_on(tmp_path, version):
    shop = Shop(tmp_path)
    with ZipFile(Path(__file__).parent / "formats" / f"{version}.zip") as archive:
        archive.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())

    assert holds([run.model_dump(mode="json") for run in shop.history()], expected["history"])
    assert sorted(shop.leads().index) == expected["leads"]
    assert set_aside(shop.monitor)["value"].tolist() == ["many"]
    assert "Serbia" in report_html(shop.monitor)
    assert counts(shop.run(8)) == expected["counts_in_week_8"]
