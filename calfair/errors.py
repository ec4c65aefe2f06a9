"""Errors whose message tells a person what to do."""


class CalfairError(Exception):
    """The root of every error that calfair raises on purpose."""


class ConfigError(CalfairError):
    """A monitor file, suite or option is wrong."""


class DataError(CalfairError):
    """The source cannot be read as declared. In a run, this opens a `data` incident."""

    cause = "invalid"
    """The end of that incident's key."""


class MissingSourceError(DataError):
    """The source is not there, or has lost all its rows."""

    cause = "missing"


class UnreachableSourceError(DataError):
    """The source's server does not answer. Another try may succeed."""

    cause = "unreachable"


class ModelError(CalfairError):
    """A model cannot be loaded, trained or applied."""


class StoreError(CalfairError):
    """The store cannot be opened or written."""


class DamagedStoreError(StoreError):
    """A file of the store is missing, or is not what the ledger says."""


class LedgerMovedError(StoreError):
    """Another process committed first, so work based on the older state must start again."""


class DeliveryError(CalfairError):
    """A channel did not take its message, which stays in the outbox."""
