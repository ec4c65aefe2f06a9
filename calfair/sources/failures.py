"""Tell a source that is not there from one that cannot be reached, or cannot be read."""

from calfair.connections.network import is_network_error
from calfair.errors import DataError, MissingSourceError, UnreachableSourceError


def read_error(name: str, error: Exception) -> DataError:
    """The error for a file that did not open. A client's own text can hold a signed URL."""
    why = (error.strerror if isinstance(error, OSError) else None) or type(error).__name__
    if is_network_error(error):
        return UnreachableSourceError(f"Cannot reach {name}: {type(error).__name__}.")
    if isinstance(error, FileNotFoundError):
        return MissingSourceError(f"Cannot read {name}: there is no such file.")
    return DataError(f"Cannot read {name}: {why}.")


def emptied(name: str) -> MissingSourceError:
    return MissingSourceError(f"{name} held rows before and has none now.")
