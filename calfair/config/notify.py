"""Who is told, and how."""

from calfair.config.base import Section


class Channel(Section):
    type: str
    conn_id: str | None = None
    url: str | None = None
    to: list[str] = []
