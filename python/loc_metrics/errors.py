"""The one error that bad input raises, and the checks that many functions share."""

import importlib
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from numbers import Integral
from types import ModuleType


class InputError(ValueError):
    """The data or an argument cannot be scored. The message names the cause and the mend."""


def listed(values: Collection[object], most: int = 20) -> str:
    """Values for a message, cut short when there are many."""
    shown = ", ".join(map(repr, islice(values, most))) or "none"
    return f"{shown} and {len(values) - most:,} more" if len(values) > most else shown


def require_columns(wanted: Iterable[str], present: Sequence[str]) -> None:
    for name in wanted:
        if name not in present:
            raise InputError(f"There is no column {name!r}. The columns are {listed(present, 60)}.")


def require_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"{name}= must be one of {listed(choices)}, not {value!r}.")


def require_size(name: str, value: object, most: int) -> None:
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise InputError(f"{name}= must be a whole number from 1 to {most:,}, not {value!r}.")


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs the {extra!r} extra of loc-metrics ({error.name} is not installed). "
            f'In a clone of the project, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None
