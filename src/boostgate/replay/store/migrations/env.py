"""Alembic's entry point. The caller holds the transaction and the lock."""

from alembic import context

from boostgate.replay.store.tables import REVISION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=REVISION_TABLE)
with context.begin_transaction():
    context.run_migrations()
