"""Where a monitor keeps its tidy tables current."""

from typing import Literal, Self

from pydantic import Field, model_validator

from calfair.config.base import Location, Section


class ExportSettings(Section):
    path: Location | None = None
    """A folder, here or in an object store."""
    format: Literal["csv", "parquet"] = "csv"
    url: str | None = Field(None, repr=False)
    conn_id: str | None = None
    """The database's connection or, beside `path`, the object store's."""
    prefix: str = Field("fairness_", pattern=r"^(\w+\.)?\w*$")
    """Starts the name of each table in a database, and may name a schema: `bi.leads_`."""
    leads: bool = False

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if bool(self.url) == bool(self.path or self.conn_id):
            raise ValueError("set `path` for files, or one of `conn_id` and `url` for a database.")
        misplaced = "prefix" if self.path else "format"
        if misplaced in self.model_fields_set:
            raise ValueError(f"`{misplaced}` is only for {'a database' if self.path else 'files'}.")
        if self.prefix.rpartition(".")[2].lower() == "calfair_":
            raise ValueError("the `prefix` calfair_ belongs to the ledger's tables.")
        return self
