"""Read the count table for a page or a mail, which must not fail for the want of it."""

import logging
from collections.abc import Callable

from calfair.errors import CalfairError
from calfair.metrics.count_table import CountTable
from calfair.store.counts import StoredCounts
from calfair.store.files import Files
from calfair.store.ledger import Ledger
from calfair.store.state import FILES_FORMAT


def counts_if_readable(
    ledger: Ledger, open_files: Callable[[], Files], day: int
) -> CountTable | None:
    """The counts from `day` on, or None: Airflow's API server may reach only the ledger."""
    if ledger.state().files_format < FILES_FORMAT:
        return None
    try:
        return StoredCounts(open_files(), ledger.files()).since(day)
    except (CalfairError, OSError) as error:
        logging.getLogger(__name__).warning("Charts go without their counts: %s", error)
        return None
