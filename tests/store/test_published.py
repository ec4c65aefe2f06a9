"""The folders of reports and calibrators stay bounded, and nothing in them is lost."""

import json
from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from calfair.monitor.reports import report_name
from calfair.store import published
from calfair.store.files import Files
from tests.monitor.shop import Shop, leads, report_html, week


def test_old_reports_go_but_for_each_months_first_and_the_linked_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(published, "NEWEST", 3)
    (tmp_path / "reports").mkdir()
    days = pd.date_range("2026-01-20 06:00", "2026-03-10 06:00")
    others = ["reports/latest.html", "reports/2026-01-25 notes.html"]
    for name in [*others, *map(report_name, days), report_name(days[2], "no_data")]:
        (tmp_path / name).touch()
    files = Files(str(tmp_path), {})
    published.thin_reports(files, linked=["2026-02-10T0600", "2026-02-19T1800"])
    kept = ["01-20", "02-01", "02-10", "02-20", "03-01", "03-08", "03-09", "03-10"]
    assert set(files.sizes("reports")) == {*others, *(f"reports/2026-{d}T0600.html" for d in kept)}


def test_old_calibrators_are_packed_and_the_live_one_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(published, "NEWEST", 3)
    files = Files(str(tmp_path), {})
    files.write("calibrator.json", b"2")
    for version in range(20):
        files.write(f"calibrators/{version}.json", str(version).encode())
        published.pack_calibrators(files)
        assert len(list(tmp_path.glob("calibrators/*.json"))) < 6
    found = {file.name: file.read_bytes() for file in tmp_path.glob("calibrators/*.json")}
    assert "2.json" in found
    for archive in map(ZipFile, tmp_path.glob("calibrators/*.zip")):
        with archive:
            found |= {name: archive.read(name) for name in archive.namelist()}
    assert {name: json.loads(each) for name, each in found.items()} == {
        f"{version}.json": version for version in range(20)
    }


def test_a_run_thins_its_reports_and_any_can_be_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr(published, "NEWEST", 1)
    shop = Shop(tmp_path, leads(100, weeks=1))
    first, second = (Path(shop.run(number).report) for number in (0.3, 0.6))
    page = second.read_text()
    assert Path(shop.run(1).report).exists() and first.exists() and not second.exists()
    assert report_html(shop.monitor, week(0.6)) == page
