"""Alembic runs this, inside the transaction that `migrate` began."""

from alembic import context

from proxy.store.migrations import VERSION_TABLE

connection = context.config.attributes["connection"]
context.configure(connection, version_table=VERSION_TABLE, transactional_ddl=True)
context.run_migrations()
