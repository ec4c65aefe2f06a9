"""Format 1: the first tables."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_NAME, _WORD = sa.String(100), sa.String(20)

# Each table's required columns, then its optional ones.
_TABLES: dict[str, tuple[dict, dict]] = {
    "runs": (
        {
            "as_of": sa.DateTime,
            "provisional": sa.Boolean,
            "point": sa.Text,
            "result": sa.LargeBinary,
        },
        {},
    ),
    "files": (
        {"kind": _WORD, "name": sa.Text},
        dict.fromkeys(["first_time", "last_time", "quiet_after"], sa.DateTime)
        | {"first_id": sa.Text, "last_id": sa.Text, "block": sa.Integer},
    ),
    "switches": ({"body": sa.Text}, {}),
    "calibrators": (
        {
            "version": sa.Integer,
            "model": sa.Text,
            "state": _WORD,
            "evidence": sa.Text,
            "body": sa.JSON,
        },
        {},
    ),
    "incidents": (
        {"key": sa.Text, "opened_at": sa.DateTime, "open": sa.Boolean, "body": sa.Text},
        {},
    ),
    "events": ({"at": sa.DateTime, "body": sa.Text}, {}),
    "forgotten": ({"key": sa.BigInteger}, {}),
    "outbox": (
        {"channel": sa.Text, "key": sa.Text, "body": sa.JSON, "created_at": sa.DateTime}
        | {"state": _WORD, "attempts": sa.Integer},
        {"claimed_until": sa.DateTime, "sent_at": sa.DateTime, "error": sa.Text},
    ),
}


def upgrade() -> None:
    op.create_table(
        "calfair_monitors",
        sa.Column("name", _NAME, primary_key=True),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
    )
    for table, (required, optional) in _TABLES.items():
        op.create_table(
            f"calfair_{table}",
            sa.Column("id", sa.Integer, primary_key=True),
            sa.Column("monitor", _NAME, nullable=False, index=True),
            *(sa.Column(name, kind, nullable=False) for name, kind in required.items()),
            *(sa.Column(name, kind) for name, kind in optional.items()),
        )
