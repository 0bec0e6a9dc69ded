"""Fast, exact classifier metrics for large tables, in Polars, DuckDB and the shell.

Importing the package registers the `loc_metrics` namespace on frames and expressions.
"""

from loc_metrics import catalog
from loc_metrics.interfaces import expressions, namespaces  # noqa: F401

# The charts need an extra, which `import *` must not ask for.
__all__ = sorted(catalog.HOMES.keys() - {"plot"})


def __getattr__(name: str) -> object:
    if name not in catalog.HOMES:
        raise AttributeError(f"module 'loc_metrics' has no attribute {name!r}")
    return globals().setdefault(name, catalog.load(name))


def __dir__() -> list[str]:
    return __all__
