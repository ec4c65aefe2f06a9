"""Read the files that match a path, here or in an object store: the changed, oldest first."""

import glob
import hashlib
import re
import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import glob_translate, tokenize

from calfair.connections import locate, options_for
from calfair.errors import CalfairError, ConfigError, MissingSourceError
from calfair.sources.failures import emptied, read_error
from calfair.sources.feed import Feed, Parts
from calfair.sources.lakes import LiveFile, delta_table_of, live_files, partition_values
from calfair.sources.parsing.blocks import Reading, UnfinishedError
from calfair.sources.parsing.files import file_blocks

QUIET_SECONDS = 1.0
"""How long a file that stops mid-line is watched for more."""
WRITTEN_WITHIN = timedelta(hours=1)
"""A file that stops short and is older than this is damaged, not on its way."""

_TEMPORARY = re.compile(r"(?i)(^|/)([._]|~\$)|\.(tmp|temp|part|partial|crdownload|filepart)$")
_DATE = re.compile(r"(?<!\d)(20\d\d)[-_./]?(0[1-9]|1[0-2])[-_./]?(0[1-9]|[12]\d|3[01])")
_DATE_PARTITION = re.compile(r"(?i)(?:^|/)(?:year|month|day|hour)=(\d+)(?=/)")


@dataclass
class _File:
    path: str
    name: str
    stamp: str
    """Changes when the file may have changed. `content` changes when it has."""
    content: str
    modified: float
    """When it got this content."""
    implied: dict[str, pa.Scalar] = field(default_factory=dict)
    """Columns that the file need not hold, such as its partition's."""
    edition: str = ""
    """Follows its name where rows cite it, so that a file that is live again counts as new."""


def folder_parts(feed: Feed) -> Parts:
    try:
        yield from _Folder(feed).parts()
    except CalfairError:
        raise
    except ImportError as error:
        raise ConfigError(f"`source.path` needs a package that is missing: {error}") from None
    except Exception as error:
        # Each store's client has its own exceptions.
        raise read_error(_without_secrets(feed.source.path or ""), error) from None


def with_changes_unread(position: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """A position that reads each file again that was `later` changed or gone."""
    if "files" not in position:
        return position
    now, unread = later.get("files", {}), {"stamp": None, "content": None}
    files = {
        name: file if now.get(name, {}).get("content") == file["content"] else file | unread
        for name, file in position["files"].items()
    }
    return position | {"files": files}


class _Folder:
    def __init__(self, feed: Feed) -> None:
        source, self.feed = feed.source, feed
        options = options_for(source.path or "", source.conn_id, feed.connect)
        self.fs, self.pattern = locate(source.path or "", options)
        self.root = re.sub(r"[^/]*([*?].*)?$", "", self.pattern, count=1)
        self.fs.invalidate_cache()
        self.local = isinstance(self.fs, LocalFileSystem)
        self.known: dict[str, dict[str, Any]] = feed.position.get("files", {})

    def parts(self) -> Parts:
        files = self._files()
        where = _without_secrets(self.feed.source.path or "")
        if not files:
            if not self.local and not glob.has_magic(self.pattern):
                self.fs.info(self.pattern)  # `isfile` says no to a server that is down, too.
            raise MissingSourceError(f"No file matches {where}.")
        changed, read = False, {}
        for file in files:
            # Files after a changed one are read too, so that their corrections still come last.
            changed = changed or not (self._is_same(file) and self.known[file.name]["whole"])
            found = (yield from self._read(file)) if changed else self.known[file.name]
            entry = {"stamp": file.stamp, "content": file.content, "modified": file.modified}
            read[file.name] = found | entry
        has_rows = any(entry.get("has_rows", True) or not entry["whole"] for entry in read.values())
        self.feed.refuse_emptied(where, has_rows=has_rows)
        self.feed.position["files"] = read

    def _files(self) -> list[_File]:
        listing = self._listing()
        if table := self._delta_table(listing):
            live = live_files(self.fs, table)
            return [self._live_file(file) for file in live if self._is_asked_for(file.path)]
        return _oldest_first([self._file(path, info) for path, info in listing.items()])

    def _delta_table(self, listing: dict[str, dict[str, Any]]) -> str | None:
        """Look for a table's log. Loose files that were seen before need no second look."""
        position = self.feed.position
        seen = self.known if position.get("loose") else {}
        new = [path for path in listing if self._name(path) not in seen]
        can_list = "http" not in self.fs.protocol
        table = delta_table_of(self.fs, new, self._searched()) if can_list else None
        position["loose"] = table is None
        return table

    def _searched(self) -> str:
        """The folder that the listing went through."""
        return self.root if glob.has_magic(self.pattern) else f"{self.pattern.rstrip('/')}/"

    def _is_asked_for(self, path: str) -> bool:
        """Whether `source.path` covers a file of a table, which may be newer than the listing."""
        inside = f"{path}/".startswith(f"{self.pattern.rstrip('/')}/")
        return inside or bool(re.match(glob_translate(self._glob()), path))

    def _live_file(self, file: LiveFile) -> _File:
        """A Delta table never changes a file, so its name stands for its content."""
        name, edition = self._name(file.path), f" (version {file.version})"
        return _File(file.path, name, "", "live", file.modified, file.implied, edition)

    def _name(self, path: str) -> str:
        return _without_secrets(path.removeprefix(self.root))

    def _listing(self) -> dict[str, dict[str, Any]]:
        if self.fs.isfile(self.pattern):
            return {self.pattern: self.fs.info(self.pattern)}
        if self.fs.isdir(self.pattern):
            found = self.fs.find(self.pattern, detail=True)
        elif self.local:
            found = {path: self.fs.info(path) for path in self._local_matches()}
        else:
            found = self.fs.glob(self.pattern, detail=True)
        kept = [path for path in found if not _TEMPORARY.search(path.removeprefix(self.root))]
        return {path: found[path] for path in kept if found[path]["type"] == "file"}

    def _local_matches(self) -> list[str]:
        return glob.glob(self._glob(), recursive=True)  # noqa: PTH207

    def _glob(self) -> str:
        """The monitor's own folder may have brackets in its name, and `*.csv` finds `A.CSV`."""
        own = self.feed.folder.as_posix()
        pattern = re.sub(f"^{re.escape(own)}", lambda _: glob.escape(own), self.pattern)
        stem, star, suffix = pattern.rpartition("*.")
        if star and suffix.replace(".", "").isalnum():
            pattern = stem + star + "".join(f"[{c.lower()}{c.upper()}]" for c in suffix)
        return pattern

    def _file(self, path: str, info: dict[str, Any]) -> _File:
        name, stamp = self._name(path), _stamp(info)
        known = self.known.get(name, {})
        content = known["content"] if known.get("stamp") == stamp else self._content(path, info)
        modified = known["modified"] if known.get("content") == content else self._modified(info)
        return _File(path, name, stamp, content, modified, partition_values(path.partition("?")[0]))

    def _content(self, path: str, info: dict[str, Any]) -> str:
        if not self.local:
            return str(info.get("ETag") or info.get("etag") or _stamp(info))
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]

    def _modified(self, info: dict[str, Any]) -> float:
        keys = ("mtime", "LastModified", "last_modified", "created")
        when = next((info[key] for key in keys if info.get(key)), self.feed.now)
        return when.timestamp() if isinstance(when, datetime) else float(when)

    def _is_same(self, file: _File) -> bool:
        return self.known.get(file.name, {}).get("content") == file.content

    def _read(self, file: _File) -> Any:
        """Yields the file's parts, and returns whether they were all of it and had rows."""
        reading = self.feed.reading(file.name + file.edition, file.implied)
        empty, has_rows = True, False
        held: list[bool] = []

        def holds_back(broken: bool) -> bool:
            held.append(self._may_be_growing(file, broken))
            return held[0]

        reading.holds_back = holds_back
        try:
            for block in file_blocks(self.fs, file.path, reading):
                empty, has_rows = False, has_rows or bool(len(block.lines))
                yield reading, reading.completed(block)
        except UnfinishedError:
            if not self._is_recent(file):
                raise
            held.append(True)
        had_rows = self._had_rows(file)
        if had_rows and not (has_rows or any(held) or self.feed.position.get("changes_only")):
            raise emptied(file.name)
        self._record_end(reading, empty, any(held))
        return {"whole": not any(held), "has_rows": has_rows or had_rows}

    def _had_rows(self, file: _File) -> bool:
        """A position that does not say is taken to mean yes, unless the file is as it was."""
        known = self.known.get(file.name)
        return known is not None and known.get("has_rows", not self._is_same(file))

    def _record_end(self, reading: Reading, empty: bool, held: bool) -> None:
        if held:
            note = (
                f"{reading.name} seems to be still being written; its end waits for the next run."
            )
            self.feed.notes.append(note)
        elif empty:
            self.feed.notes.append(f"{reading.name} is empty.")
        elif reading.ends_with_line_end is not None:
            self.feed.position["line_ends"] = reading.ends_with_line_end

    def _is_recent(self, file: _File) -> bool:
        age = self.feed.now.timestamp() - file.modified
        return age < WRITTEN_WITHIN.total_seconds() and not self._is_same(file)

    def _may_be_growing(self, file: _File, broken: bool) -> bool:
        """A last line with no line end could be `0.7` of `0.75`, but some exports always end so."""
        if not self.local or not self._is_recent(file):
            return False
        if broken or self.feed.position.get("line_ends"):
            return True
        time.sleep(min(max(file.modified + QUIET_SECONDS - time.time(), 0), QUIET_SECONDS))
        return _stamp(self.fs.info(file.path)) != file.stamp


def _stamp(info: dict[str, Any]) -> str:
    """Changes when the file may have. `time` is when SFTP last read it."""
    return tokenize(sorted(item for item in info.items() if item[0] != "time"))


def _oldest_first(files: list[_File]) -> list[_File]:
    """By the date in their names if all have one, since copying a folder resets its times."""
    dates = {file.name: _date_parts(file.name) for file in files}
    dated = all(dates.values())
    return sorted(files, key=lambda f: (dates[f.name] if dated else [], f.modified, f.name))


def _date_parts(name: str) -> list[int]:
    """Of `leads-2026-03-02.csv`, `dt=2026-03-02/hour=6/` or `year=2026/month=3/day=2/`."""
    dates = [part for date in _DATE.findall(name) for part in date]
    partitions = _DATE_PARTITION.findall(name)
    parts = [*partitions, *dates] if "year=" in name.lower() else dates and [*dates, *partitions]
    return list(map(int, parts))


def _without_secrets(location: str) -> str:
    if "://" not in location:
        return re.sub(r"\?\w+=.*", "", location)
    url = urlsplit(location)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
