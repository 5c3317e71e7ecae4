"""Brings a store's schema up to date. A revision is the number that starts its file's name."""

from pathlib import Path

from sqlalchemy import ClauseElement, NullPool, create_engine, insert
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateIndex, CreateTable

from proxy.core.storage import StoreError
from proxy.store import tables
from proxy.store.backend import Backend
from proxy.store.session import Session

VERSION_TABLE = "toolweave_version"

_FOLDER = Path(__file__).parent


def migrate(session: Session) -> None:
    known = sorted(path.name.partition("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))
    if _is_empty(session):
        _create(session, known[-1])
    (current,) = session.execute(f"SELECT max(version_num) FROM {VERSION_TABLE}").fetchone()
    if current is not None and current not in known:
        raise StoreError(
            f"The store ({session.backend.name}) was written by a newer Toolweave: its schema is "
            f"{current}, and this version knows up to {known[-1]}. Upgrade Toolweave, or point "
            "`store` at another database."
        )
    if current != known[-1]:
        _upgrade(session.backend)


def _is_empty(session: Session) -> bool:
    return not session.execute(session.backend.find_table, [VERSION_TABLE]).fetchall()


def _create(session: Session, newest: str) -> None:
    """A new store begins at the newest revision, which spares it Alembic's time and memory."""
    for sql in session.backend.begin_alone:
        session.execute(sql)
    if _is_empty(session):  # Another process may have been first.
        for table in tables.metadata.sorted_tables:
            ddl: list[ClauseElement] = [CreateTable(table), *map(CreateIndex, table.indexes)]
            for statement in ddl:
                session.execute(str(statement.compile(dialect=session.backend.dialect)))
        session.change(insert(tables.revision).values(number=0))
        session.execute(f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) PRIMARY KEY)")
        session.execute(f"INSERT INTO {VERSION_TABLE} VALUES ('{newest}')")
    session.execute("COMMIT")


def _upgrade(backend: Backend) -> None:
    from alembic.command import upgrade
    from alembic.config import Config

    url = f"{backend.dialect.name}+{backend.dialect.driver}://"
    engine = create_engine(url, creator=backend.connect, poolclass=NullPool)
    try:
        with engine.begin() as connection:
            # Alembic reads the revision after this, so whoever waited here has nothing left to do.
            for sql in backend.begin_alone:
                connection.exec_driver_sql(sql)
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "proxy.store:migrations")
            upgrade(config, "head")
    except DBAPIError as error:
        raise error.orig or error from None
