"""Format 2: each file has a checksum and a sequence, in place of the bounds of its ids.

Monitors may share a ledger and keep their files apart, so each one's files are converted when it
is next opened; see `calfair.store.migrations.files`. Its state says whether that is still to do.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_RENAMED = {"judged": "drift", "announced": "told"}


def upgrade() -> None:
    for name in ("size", "checksum", "rows"):
        op.add_column(
            "calfair_files", sa.Column(name, sa.BigInteger, nullable=False, server_default="0")
        )
    op.add_column("calfair_files", sa.Column("last_outcome_time", sa.DateTime))
    op.add_column("calfair_files", sa.Column("sequence", sa.Integer))
    with op.batch_alter_table("calfair_files") as files:
        for name in ("quiet_after", "first_id", "last_id"):
            files.drop_column(name)

    ledger = op.get_bind()
    monitors = sa.table("calfair_monitors", sa.column("name"), sa.column("state"))
    for name, state in ledger.execute(sa.select(monitors)).all():
        fields = {_RENAMED.get(key, key): value for key, value in json.loads(state).items()}
        marked = json.dumps(fields | {"files_format": 1})
        ledger.execute(sa.update(monitors).where(monitors.c.name == name).values(state=marked))
