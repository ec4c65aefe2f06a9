import gzip
import os

import pytest

from calfair.errors import DataError, MissingSourceError, UnreachableSourceError
from calfair.sources import folder
from tests import servers
from tests.sources.exports import ROWS, Read, csv, monitor, save

DAY = 86_400


def one(lead):
    return csv([[lead, *ROWS[0][1:]]])


@pytest.fixture
def exports(tmp_path):
    return monitor(tmp_path, {"path": "exports/*.csv"})


def test_no_file_is_missing_and_one_that_never_had_rows_is_a_note(tmp_path, exports):
    with pytest.raises(MissingSourceError, match="No file matches"):
        Read(exports)
    save(tmp_path / "exports/a.csv", "")
    assert (Read(exports).chunks, Read(exports).notes) == ([], "a.csv is empty.")


@pytest.mark.parametrize("content", ["", csv([])])
def test_an_export_that_lost_its_rows_is_missing(tmp_path, exports, content):
    old = save(tmp_path / "exports/a.csv", one("a"), age=DAY)
    first = Read(exports)
    save(tmp_path / "exports/quiet-day.csv", content)
    second = Read(exports, first)
    assert second.ids == []
    save(old, content)
    with pytest.raises(MissingSourceError, match=r"^a\.csv held rows"):
        Read(exports, second)
    old.unlink()
    with pytest.raises(MissingSourceError, match=r"\*\.csv held rows"):
        Read(exports, second)


def test_a_web_server_that_is_down_is_unreachable_and_not_missing(tmp_path):
    path = f"http://127.0.0.1:{servers.free_port()}/leads.csv"
    with pytest.raises(UnreachableSourceError) as caught:
        Read(monitor(tmp_path, {"path": path}))
    assert "leads.csv" in str(caught.value)


def test_only_new_and_changed_files_are_read(tmp_path, exports):
    save(tmp_path / "exports/z.csv", one("old"), age=DAY)
    save(tmp_path / "exports/b.csv", one("new"), age=60)
    first = Read(exports)
    assert [(chunk.origin, chunk.source) for chunk in first.chunks] == [(0, "z.csv"), (1, "b.csv")]
    assert Read(exports, first).chunks == []
    save(tmp_path / "exports/z.csv", one("fix"))
    save(tmp_path / "exports/c.csv", one("add"), age=30)
    assert Read(exports, first).ids == ["add", "fix"]


def test_a_file_that_was_only_touched_or_copied_is_not_read_again(tmp_path, exports):
    file = save(tmp_path / "exports/a.csv", one("a"), age=DAY)
    save(tmp_path / "exports/b.csv", one("b"), age=60)
    first = Read(exports)
    os.utime(file)
    assert Read(exports, first).chunks == []


def test_a_change_that_keeps_the_size_and_time_is_seen(tmp_path, exports):
    file = save(tmp_path / "exports/a.csv", one("a"))
    first, before = Read(exports), file.stat()
    save(tmp_path / "other", one("b")).replace(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Read(exports, first).ids == ["b"]


def test_dates_in_names_give_the_order_and_later_files_still_come_last(tmp_path, exports):
    save(tmp_path / "exports/leads-2026-01-02.csv", one("second"), age=DAY)
    save(tmp_path / "exports/leads-2026-01-01.csv", one("first"))
    first = Read(exports)
    assert first.ids == ["first", "second"]
    save(tmp_path / "exports/leads-2026-01-01.csv", one("edited"))
    assert Read(exports, first).ids == ["edited", "second"]


@pytest.mark.parametrize("path", ["in", "in/*.csv", "**/*.csv"])
def test_temporary_files_are_skipped_in_a_folder_of_any_name(tmp_path, path):
    home = tmp_path / "Données [copy] (2)"
    for name in ("a.CSV", ".b.csv", "~$c.csv", "d.csv.part", "_SUCCESS", "_temporary/e.csv"):
        save(home / "in" / name, one(name))
    assert Read(monitor(home, {"path": path})).ids == ["a.CSV"]


def test_a_file_cut_at_any_byte_loses_nothing_and_misreads_nothing(tmp_path):
    file, leads = tmp_path / "leads.csv", monitor(tmp_path)
    whole = csv([*ROWS, ["L5", "2026-03-01", '"Korea, Republic of"', "1", "0.75"]]).encode()
    start = len(csv(ROWS[:2]))
    save(file, whole)
    truth = Read(leads).rows.set_index("id")
    save(file, whole[:start])
    earlier = Read(leads)
    for size in range(start + 1, len(whole)):
        save(file, whole[:size])
        partial = Read(leads, earlier)
        assert partial.problems == []
        if partial.ids:
            assert partial.rows.set_index("id").equals(truth.loc[partial.ids])
    save(file, whole)
    assert Read(leads, partial).rows.set_index("id").equals(truth)


def test_a_last_line_that_is_still_growing_is_held_back_on_a_first_run(tmp_path, monkeypatch):
    file = save(tmp_path / "leads.csv", csv(ROWS[:2])[:-2])
    monkeypatch.setattr(folder.time, "sleep", lambda seconds: save(file, csv()))
    first = Read(monitor(tmp_path))
    assert first.ids == ["007"]
    assert "still being written" in first.notes
    Read(monitor(tmp_path), first).assert_is_the_export()


def test_a_held_line_is_taken_once_the_file_has_stayed_as_it_is(tmp_path):
    save(tmp_path / "leads.csv", csv(ROWS[:1]))
    first = Read(monitor(tmp_path))
    save(tmp_path / "leads.csv", csv()[:-1])
    second = Read(monitor(tmp_path), first)
    assert second.ids == ["007", "7", "L3"]
    Read(monitor(tmp_path), second).assert_is_the_export()


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_stray_quote_above_whole_rows_stops_the_read_of_a_fresh_file(tmp_path, end):
    lines = csv().splitlines()
    lines[2] = f'"{lines[2]}'
    save(tmp_path / "leads.csv", "\n".join(lines) + end)
    with pytest.raises(DataError, match=r"quote on line 3 of leads.csv is never closed"):
        Read(monitor(tmp_path))


def test_a_fresh_file_that_stops_inside_a_cell_of_several_lines_waits(tmp_path):
    save(tmp_path / "leads.csv", csv() + 'L9,"Called twice,\nno answer, sent mail\n')
    assert "still being written" in Read(monitor(tmp_path)).notes


def test_a_packed_file_that_stops_short_waits_once_and_is_then_an_error(tmp_path):
    packed, leads = gzip.compress(csv().encode()), monitor(tmp_path, {"path": "a.csv.gz"})
    save(tmp_path / "a.csv.gz", packed[:-30])
    first = Read(leads)
    assert (first.ids, "still being written" in first.notes) == ([], True)
    with pytest.raises(DataError, match="cut short"):
        Read(leads, first)
    save(tmp_path / "a.csv.gz", packed)
    Read(leads, first).assert_is_the_export()


@pytest.mark.services
def test_an_object_store_is_read_through_a_connection(tmp_path, monkeypatch):
    with servers.s3() as bucket:
        from s3fs import S3FileSystem

        store = S3FileSystem(**bucket.options, skip_instance_cache=True)
        store.pipe(f"{bucket.name}/in/2026-01-01.csv.gz", gzip.compress(csv().encode()))
        store.pipe(f"{bucket.name}/in/readme.txt", b"no table")
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", bucket.connection)
        leads = monitor(tmp_path, {"path": f"{bucket.url}/in/*.csv*", "conn_id": "lake"})
        first = Read(leads)
        first.assert_is_the_export()
        assert Read(leads, first).chunks == []
        store.pipe(f"{bucket.name}/in/2026-01-02.csv", one("next").encode())
        assert Read(leads, first).ids == ["next"]

        monkeypatch.setenv(
            "AIRFLOW_CONN_LAKE", bucket.connection.replace(bucket.secret, "wrong-key")
        )
        with pytest.raises(DataError, match="Cannot read s3://") as caught:
            Read(leads, first)
        assert "wrong-key" not in str(caught.value)
        assert caught.value.cause == "invalid"

        monkeypatch.setenv("AIRFLOW_CONN_LAKE", bucket.connection)
        with pytest.raises(MissingSourceError):
            Read(monitor(tmp_path, {"path": f"{bucket.url}/gone.csv", "conn_id": "lake"}))
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", bucket.connection)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(S3FileSystem, "retries", 1)
    S3FileSystem.clear_instance_cache()
    with pytest.raises(UnreachableSourceError):
        Read(leads, first)
