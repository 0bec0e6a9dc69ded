"""The public names and the declared measures. Modules load on first use, since some are slow to."""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loc_metrics.measures.declaration import Measure

# The stub that type checkers read is the one list of what is exported.
HOMES = {
    alias.asname or alias.name: (node.module or "", alias.name)
    for node in ast.parse(Path(__file__).with_name("__init__.pyi").read_bytes()).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}
DECLARED: dict[str, "Measure"] = {}


def load(name: str) -> Any:
    home, original = HOMES[name]
    module = importlib.import_module(home)
    if hasattr(module, "__path__") and original not in vars(module):
        return importlib.import_module(f"{home}.{original}")
    return getattr(module, original)


def measure(name: str) -> "Measure | None":
    if name not in DECLARED and name in HOMES and name != "plot":
        load(name)
    return DECLARED.get(name)


def measures() -> list["Measure"]:
    """All of them, in the order of their modules."""
    return list(filter(None, map(measure, list(dict.fromkeys([*HOMES, *DECLARED])))))
