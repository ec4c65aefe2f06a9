"""Read and write the store's folder, on a disk or in an object store."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Self
from uuid import uuid4

from fsspec.implementations.local import LocalFileSystem

from calfair.config import Monitor
from calfair.connections import Connect, from_environment, locate, options_for
from calfair.errors import ConfigError

REACHED = "revision"
"""The folder of one empty file, named for a revision that the ledger has reached.

Without it, the files of the last commit would look like a killed run's to the ledger before it.
"""
_SWEPT = ("rows", "staging", REACHED)


def new_name(folder: str, revision: int) -> str:
    """A name that says which revision of the ledger its content was made from."""
    return f"{folder}/{revision:08d}-{uuid4().hex}"


def revision_of(name: str) -> int | None:
    digits = name.partition("/")[2].partition("-")[0]
    return int(digits) if digits.isdigit() else None


class Files:
    def __init__(self, location: str, options: dict, setting: str = "store.path") -> None:
        self.location = location.rstrip("/")
        try:
            self._fs, self._root = locate(location, options | {"use_listings_cache": False})
        except (ImportError, ValueError) as error:
            raise ConfigError(f"`{setting}` cannot be opened: {error}") from None

    @classmethod
    def open(cls, monitor: Monitor, connect: Connect = from_environment) -> Self:
        path = monitor.store_path
        return cls(path, options_for(path, monitor.store.storage_conn_id, connect))

    def url(self, name: str) -> str:
        return f"{self.location}/{name}"

    def exists(self, name: str) -> bool:
        return self._fs.exists(self._path(name))

    def read(self, name: str) -> bytes:
        with self.reader(name) as file:
            return file.read()

    def reader(self, name: str) -> IO[bytes]:
        return self._fs.open(self._path(name), "rb")

    def write(self, name: str, content: bytes | memoryview) -> None:
        """Readers see the whole file or none, and it is durable before the ledger can name it."""
        if not isinstance(self._fs, LocalFileSystem):
            self._fs.pipe_file(self._path(name), bytes(content))
            return
        target = Path(self._path(name))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f"{target.name}.{uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def sweep(self, revision: int, keep: Collection[str]) -> None:
        """Record `revision`, and delete what is older and not in `keep`: no commit can name it."""
        self.write(f"{REACHED}/{revision:08d}", b"")
        for folder in _SWEPT:
            for name in self.sizes(folder):
                made_at = revision_of(name)
                if made_at is not None and made_at < revision and name not in keep:
                    self.remove(name)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm(self._path(name), recursive=True)

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each entry of a folder, by its name in the store."""
        if isinstance(self._fs, LocalFileSystem):
            return dict(_local_sizes(Path(self._path(folder))))
        try:
            entries = self._fs.ls(self._path(folder), detail=True)
        except FileNotFoundError:
            return {}
        return {f"{folder}/{PurePosixPath(each['name']).name}": each["size"] for each in entries}

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"


def _local_sizes(folder: Path) -> Iterator[tuple[str, int]]:
    """Another process may delete a file meanwhile, at which fsspec's listing fails as a whole."""
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):
            yield f"{folder.name}/{path.name}", path.stat().st_size
