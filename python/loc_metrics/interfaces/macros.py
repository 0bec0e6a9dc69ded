"""The DuckDB macros, as text and in a connection."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PACKAGED = Path(__file__).with_name("loc_metrics.sql")
IN_CHECKOUT = Path(__file__).parents[3] / "sql" / "loc_metrics.sql"

# A database file can store macros with typed parameters only from this format on.
OLDEST_FORMAT = "v1.4.0"
OLD_FORMAT = re.compile(r"v(0|1\.[0-3])\.")


def macro_text(temporary: bool = False) -> str:
    text = (PACKAGED if PACKAGED.exists() else IN_CHECKOUT).read_text(encoding="utf-8")
    return text.replace("OR REPLACE MACRO", "OR REPLACE TEMP MACRO") if temporary else text


def install(
    connection: "DuckDBPyConnection", *, temporary: bool | None = None, database: str | None = None
) -> None:
    """Load the `loc_` macros into a DuckDB connection, replacing those of an earlier release.

    They are stored in the database, where its cursors see them too. If it is read-only, or in a
    storage format before 1.4, which cannot hold them, they last as long as the connection.

    Args:
        connection: An open DuckDB connection.
        temporary: Whether they last only as long as the connection, to make that choice by hand.
        database: The name of an attached database to store them in. It joins the end of the
            connection's `search_path`, through which a macro finds those that it calls.

    >>> import duckdb
    >>> connection = duckdb.connect()
    >>> install(connection)
    >>> connection.sql("SELECT loc_f1(3, 1, 1)").fetchall()
    [(0.75,)]
    """
    if database is None:
        _create(connection, temporary)
        return
    ((path, current, schema),) = connection.execute(
        "SELECT current_setting('search_path'), current_database(), current_schema()"
    ).fetchall()
    path = path or f"{_quoted(current)}.{_quoted(schema)}"
    home = f"{_quoted(database)}.main"
    connection.execute("SET search_path = ?", [home])
    try:
        _create(connection, temporary)
    finally:
        connection.execute("SET search_path = ?", [f"{path},{home}"])


def storage_of(connection: "DuckDBPyConnection") -> tuple[bool, bool]:
    """Whether the current database is read-only, and whether its format is too old for macros."""
    ((is_read_only, file_format),) = connection.execute(
        """SELECT readonly, coalesce(tags['storage_version'], '') FROM duckdb_databases()
        WHERE database_name = current_database()"""
    ).fetchall()
    return is_read_only, bool(OLD_FORMAT.match(file_format))


def _create(connection: "DuckDBPyConnection", temporary: bool | None) -> None:
    temporary = any(storage_of(connection)) if temporary is None else temporary
    # In one call, DuckDB 1.5 confuses the named windows of separate statements.
    for statement in re.split(r"\n(?=CREATE )", macro_text(temporary))[1:]:
        connection.execute(statement)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
