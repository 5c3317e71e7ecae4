"""Alembic runs this, inside the transaction that `migrate` began."""

from alembic import context

context.configure(context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
