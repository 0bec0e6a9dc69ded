"""A dbt-duckdb plugin: `plugins: [{module: loc_metrics.interfaces.dbt}]` in profiles.yml."""

import importlib
from typing import TYPE_CHECKING, Any

from loc_metrics.errors import InputError
from loc_metrics.interfaces.macros import OLD_FORMAT, OLDEST_FORMAT, install, storage_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FORMAT_SETTING = "storage_compatibility_version"


class Hooks:
    """A view outlives dbt's connection, so the macros that it calls must be stored beside it."""

    asks_for_temporary = False

    def initialize(self, plugin_config: dict[str, Any]) -> None:
        self.asks_for_temporary = bool(plugin_config.get("temporary"))

    def update_connection_config(self, creds: object, config: dict[str, Any]) -> None:
        """Have a new file made in a format that can hold macros, if DuckDB's default cannot."""
        import duckdb

        with duckdb.connect() as fresh:
            ((default,),) = fresh.execute("SELECT current_setting(?)", [FORMAT_SETTING]).fetchall()
        if OLD_FORMAT.match(default) and not self.asks_for_temporary:
            config.setdefault(FORMAT_SETTING, OLDEST_FORMAT)

    def configure_connection(self, connection: "DuckDBPyConnection") -> None:
        is_read_only, is_too_old = storage_of(connection)
        self.are_temporary = self.asks_for_temporary or is_read_only
        if is_too_old and not self.are_temporary:
            raise InputError(
                f"This database's file format is older than DuckDB {OLDEST_FORMAT}, and cannot "
                "store the macros, so views would lack them. Give the target a new path, to which "
                "COPY FROM DATABASE can bring your tables. If only tables call the macros, give "
                "this plugin `config: {temporary: true}` instead."
            )
        install(connection, temporary=self.are_temporary)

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
