"""Tell whether a store's folder is what its ledger says, and word the way back if not."""

from collections.abc import Iterable, Mapping

from sqlalchemy.exc import DBAPIError

from calfair.errors import DamagedStoreError, StoreError
from calfair.store.files import REACHED, Files, revision_of
from calfair.store.manifest import DERIVED, StoredFile

RESTORE = "Restore the ledger and the folder from one backup"
_NAMED = 3
_CORRUPT = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


def ledger_failure(monitor: str, error: DBAPIError) -> StoreError:
    """The error for a failure of the ledger's database, with the way back if it is damaged."""
    failed = f"The ledger of {monitor} failed: {' '.join(str(error.orig).split())}"
    if getattr(error.orig, "sqlite_errorname", "") in _CORRUPT:
        return DamagedStoreError(f"{failed}. {RESTORE}.")
    return StoreError(failed)


def damaged_ledger(monitor: str) -> DamagedStoreError:
    return DamagedStoreError(f"The ledger of {monitor} is damaged. {RESTORE}.")


def damaged(files: Files, faults: Mapping[StoredFile, str]) -> DamagedStoreError:
    """The error that names these files, those with facts first, and says what to do."""
    ordered = sorted(faults, key=lambda file: file.kind in DERIVED)
    named = [f"{files.url(file.name)} ({file.kind}) {faults[file]}." for file in ordered[:_NAMED]]
    if len(ordered) > _NAMED:
        named.append(f"So are {len(ordered) - _NAMED:,} more files.")
    if ordered[0].kind in DERIVED:
        way_back = "No fact is lost: `calfair rebuild` derives it again."
    else:
        way_back = f"Copy the file of that name from a backup. If none has it: {RESTORE.lower()}."
    return DamagedStoreError(f"The store is damaged. {' '.join(named)} {way_back}")


def check_folder(files: Files, revision: int, named: Iterable[StoredFile]) -> None:
    """Raise if a named file is missing or cut, or if the folder is ahead of the ledger.

    This only lists the folder. A file's content is checked when it is read.
    """
    sizes = files.sizes("rows")
    made_at = max((revision_of(name) or 0 for name in sizes | files.sizes(REACHED)), default=None)
    if made_at is not None and (made_at > revision or not revision):
        state = "is older than" if revision else "is missing or empty beside"
        raise DamagedStoreError(
            f"The store is damaged: its ledger {state} the files in {files.location}. "
            f"Nothing was deleted. {RESTORE}. To start afresh, move the folder away."
        )
    faults = {
        file: "has the wrong size" if file.name in sizes else "is missing"
        for file in named
        if sizes.get(file.name) != file.size
    }
    if faults:
        raise damaged(files, faults)
