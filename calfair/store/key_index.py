"""Find the files that hold some keys, without opening the others.

An entry is one number: a key's upper 40 bits, then the sequence of the file that holds it. Entries
are kept sorted in a few files, each over twice as long as the next.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.manifest import FileKind, StoredFile, Swap

_SEQUENCE = np.int64(2**24 - 1)


class KeyIndex:
    def __init__(self, files: Files, kind: FileKind, stored: Iterable[StoredFile]) -> None:
        self._files, self._kind = files, kind
        self.stored = sorted(
            (file for file in stored if file.kind == kind), key=lambda file: file.sequence or 0
        )
        self._loaded: dict[str, np.ndarray] = {}

    @property
    def through(self) -> int:
        """The sequence of the last file that is indexed."""
        return (self.stored[-1].sequence or 0) if self.stored else 0

    def sequences(self, keys: np.ndarray) -> set[int]:
        """The sequences of the indexed files that may hold any of these keys."""
        prefixes, found = np.sort(keys & ~_SEQUENCE), set()
        for entries in map(self._entries, self.stored):
            starts = np.searchsorted(entries, prefixes)
            hits = entries[ranges(starts, np.searchsorted(entries, prefixes | _SEQUENCE, "right"))]
            found.update(np.unique(hits & _SEQUENCE).tolist())
        return found

    def add(self, keys: Mapping[int, np.ndarray], revision: int, live: list[int]) -> list[Swap]:
        """Index files' keys, given by sequence. Entries of files that are not `live` go."""
        new = np.sort(np.concatenate([own & ~_SEQUENCE | each for each, own in keys.items()]))
        entries, merged = [new[np.r_[True, new[1:] != new[:-1]]]], []
        while self.stored and self.stored[-1].rows <= 2 * sum(map(len, entries)):
            older = self._entries(self.stored[-1])
            entries.append(older[np.isin(older & _SEQUENCE, live)])
            merged.append(self.stored.pop())
            del self._loaded[merged[-1].name]
        table = pa.table({"entry": np.sort(np.concatenate(entries), kind="stable")})
        file = parquet.save(self._files, self._kind, revision, table, sequence=max(keys))
        self.stored.append(file)
        self._loaded[file.name] = table["entry"].to_numpy()
        return [*((old, None) for old in merged), (None, file)]

    def _entries(self, file: StoredFile) -> np.ndarray:
        if file.name not in self._loaded:
            self._loaded[file.name] = parquet.load(self._files, file)["entry"].to_numpy()
        return self._loaded[file.name]


def ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Every position from each start up to its stop."""
    sizes = stops - starts
    return np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
