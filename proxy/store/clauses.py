"""SQL that SQLAlchemy builds for only one database at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from sqlalchemy import ClauseElement, Column, ColumnElement, Compiled, Dialect, Table, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


@dataclass(eq=False)
class Upsert:
    """An insert that updates the row with the same primary key, if `where` holds of it."""

    table: Table
    merged: Callable[[Column[Any], Any], Any] = lambda old, new: new
    where: ColumnElement[bool] | None = None

    def compile(self, dialect: Dialect) -> Compiled:
        insert = import_module(f"sqlalchemy.dialects.{dialect.name}").insert(self.table).inline()
        others = (column for column in self.table.c if not column.primary_key)
        changed = {column: self.merged(column, insert.excluded[column.name]) for column in others}
        statement: ClauseElement = insert.on_conflict_do_update(
            index_elements=self.table.primary_key, set_=changed, where=self.where
        )
        return statement.compile(dialect=dialect)


Statement = ClauseElement | Upsert


class _Among(FunctionElement[bool]):
    inherit_cache = True


def among(column: Column[str], parameter: str) -> ColumnElement[bool]:
    """`IN`, over a list of any length in one parameter."""
    return _Among(column, bindparam(parameter))


@compiles(_Among, "sqlite")
def _among_json(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"


@compiles(_Among, "postgresql")
def _among_array(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} = ANY({values})"
