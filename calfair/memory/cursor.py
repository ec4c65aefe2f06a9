"""How far a source has been read, and what reading it has settled."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Cursor(BaseModel):
    """A reader works on a copy of its own, which it fills in as it goes."""

    model_config = ConfigDict(defer_build=True)

    position: dict[str, Any] = {}
    """What was read, in the terms of that kind of source: files, a watermark or a time."""
    settings: str = ""
    """A digest of the settings that it was read under."""
    addresses: list[str] = []
    """Digests of where the source was."""
    spellings: dict[str, dict[str, str]] = {}
    """By column, the group that each spelling stands for."""
    formats: dict[str, str] = {}
    """The date order and the decimal marks."""
    unmatched_share: float | None = None
    """For a table of outcomes: the share of wins with no lead that someone has accepted."""
