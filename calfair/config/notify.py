"""Who is told, and how."""

import re
from hashlib import sha256
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from calfair.config.base import Section

Topic = Literal["drift", "breach", "model", "performance", "approval", "data", "failure"]
"""The kinds of incident, and a run that failed."""
Cadence = Literal["every_run", "daily", "weekly", "monthly", "quarterly", "never"]

OPERATIONAL: tuple[Topic, ...] = ("data", "failure")
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", re.ASCII)
_EMAIL_ONLY = {"to", "sender", "digest", "attach"}
_OneOrMany = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


class Channel(Section):
    type: Literal[
        "email", "pagerduty", "alertmanager", "slack", "teams", "apprise", "webhook", "heartbeat"
    ]
    name: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=60)
    conn_id: str | None = None
    url: SecretStr | None = None
    severities: Annotated[list[Literal["page", "ticket"]], _OneOrMany] | None = None
    kinds: Annotated[list[Topic], _OneOrMany] | None = None
    to: Annotated[list[str], _OneOrMany] = []
    sender: str | None = None
    digest: Cadence = "every_run"
    attach: bool = True

    @property
    def id(self) -> str:
        """What the outbox knows this channel by. It shows nothing of the URL."""
        url = self.url and self.url.get_secret_value()
        target = repr((self.conn_id, url, sorted(self.to)))
        return f"{self.type}:{self.name or sha256(target.encode()).hexdigest()[:6]}"

    @property
    def label(self) -> str:
        detail = ", ".join(self.to) or self.conn_id
        return f"{self.id} ({detail})" if detail else self.id

    @property
    def keeps_state(self) -> bool:
        """The service holds an alert open until it is told to close it."""
        return self.type in ("pagerduty", "alertmanager")

    @property
    def topics(self) -> list[Topic]:
        """The kinds it asks for. Email goes to sales and compliance, who cannot fix a CSV."""
        if self.kinds is not None:
            return self.kinds
        left_out = OPERATIONAL if self.type == "email" else ()
        return [topic for topic in get_args(Topic) if topic not in left_out]

    @field_validator("to", "sender")
    @classmethod
    def _is_address(cls, given: Any) -> Any:
        for address in [given] if isinstance(given, str) else given or []:
            if not _ADDRESS.fullmatch(address):
                raise ValueError(f"{address!r} is not one address such as sales@example.com.")
        return given

    @model_validator(mode="after")
    def _has_a_destination(self) -> Self:
        if self.type == "email":
            if not self.to:
                raise ValueError("an email channel needs `to`, a list of addresses.")
            if self.url:
                raise ValueError("an email channel takes its server from `conn_id`, not `url`.")
        elif misplaced := sorted(self.model_fields_set & _EMAIL_ONLY):
            raise ValueError(f"`{misplaced[0]}` is only for email channels.")
        elif self.type == "pagerduty":
            if not self.conn_id:
                raise ValueError("needs `conn_id`, the connection that holds the routing key.")
        elif bool(self.url) == bool(self.conn_id):
            raise ValueError(f"a {self.type} channel needs either `url` or `conn_id`.")
        return self

    @model_validator(mode="after")
    def _has_a_usable_url(self) -> Self:
        web = re.compile(r"https?://[^\s/]\S*")
        if self.url and self.type != "apprise" and not web.fullmatch(self.url.get_secret_value()):
            raise ValueError("`url` should start with https:// or http:// and hold no spaces.")
        if self.type == "heartbeat" and (self.kinds or self.severities):
            raise ValueError("a heartbeat gets no alerts, so it has no `kinds` or `severities`.")
        return self


def distinct(channels: list[Channel]) -> list[Channel]:
    """Two channels with one id would share a queue."""
    ids = [channel.id for channel in channels]
    for channel in channels:
        if ids.count(channel.id) > 1:
            raise ValueError(f"{channel.label} is listed twice. Give each its own `name`.")
    return channels
