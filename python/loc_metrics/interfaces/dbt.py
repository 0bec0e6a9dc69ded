"""A dbt-duckdb plugin: `plugins: [{module: loc_metrics.interfaces.dbt}]` in profiles.yml."""

import importlib
from typing import TYPE_CHECKING

from loc_metrics.interfaces.macros import install

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Hooks:
    def configure_connection(self, connection: "DuckDBPyConnection") -> None:
        install(connection)
        query = "FROM duckdb_functions() WHERE function_name = 'loc_f1' AND database_name = 'temp'"
        self.are_temporary = bool(connection.execute(query).fetchall())

    def configure_cursor(self, cursor: "DuckDBPyConnection") -> None:
        """dbt runs models on cursors, which do not see their connection's TEMP macros."""
        if self.are_temporary:
            install(cursor, temporary=True)


def __getattr__(name: str) -> type:
    """dbt asks for `Plugin`. It is made then, so that this module imports without dbt."""
    if name != "Plugin":
        raise AttributeError(name)
    base = importlib.import_module("dbt.adapters.duckdb.plugins").BasePlugin
    return type(name, (Hooks, base), {})
