"""Alembic runs this with the connection that `calfair.store.database` has locked."""

from alembic import context

from calfair.store.schema import FORMAT_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=FORMAT_TABLE)
context.run_migrations()
