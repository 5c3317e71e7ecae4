"""Brings a store's schema up to date. A revision is the number that starts its file's name."""

from pathlib import Path
from threading import Lock

from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from proxy.core.storage import StoreError
from proxy.store.session import Session

VERSION_TABLE = "toolweave_version"

_FOLDER = Path(__file__).parent
# Alembic keeps its context in module globals.
_one_at_a_time = Lock()


def migrate(session: Session) -> None:
    known = sorted(path.name.partition("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))
    current = _revision(session)
    if current is not None and current not in known:
        raise StoreError(
            f"The store ({session.backend.name}) was written by a newer Toolweave: its schema is "
            f"{current}, and this version knows up to {known[-1]}. Upgrade Toolweave, or point "
            "`store` at another database."
        )
    if current != known[-1]:
        _upgrade(session)


def _revision(session: Session) -> str | None:
    if not session.execute(session.backend.find_table, [VERSION_TABLE]).fetchall():
        return None
    rows = session.execute(f"SELECT version_num FROM {VERSION_TABLE}").fetchall()
    return str(rows[0][0]) if rows else None


def _upgrade(session: Session) -> None:
    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic.command import upgrade
    from alembic.config import Config

    backend = session.backend
    url = f"{backend.dialect.name}+{backend.dialect.driver}://"
    engine = create_engine(url, creator=backend.connect, poolclass=NullPool)
    try:
        with _one_at_a_time, engine.begin() as connection:
            # Alembic reads the revision after this, so whoever waited here has nothing left to do.
            for sql in backend.begin_alone:
                connection.exec_driver_sql(sql)
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "proxy.store:migrations")
            upgrade(config, "head")
    except DBAPIError as error:
        raise error.orig or error from None
