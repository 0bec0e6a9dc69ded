"""An option for each argument of a function, from its annotation and its docstring."""

import csv
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click
import polars as pl

from loc_metrics.core.labels import Spelled
from loc_metrics.interfaces.cli.command import Option
from loc_metrics.measures.arguments import documentation


class InputFile(str):
    """A path that the run opens."""


class Sizes(str):
    """A number, a column, or a saved result to draw sizes from."""


@dataclass(frozen=True)
class Names:
    """Columns as they were typed. Only the table can say whether a comma parts two of them."""

    typed: tuple[str, ...]
    may_map: bool

    @property
    def is_plain(self) -> bool:
        return not any(set(value) & set(',="') for value in self.typed)

    def split(self, present: Iterable[str]) -> str | list[str] | dict[Spelled, str]:
        whole = set(present)
        items = [item for v in self.typed for item in ([v] if v in whole else split_list(v))]
        if self.may_map and any("=" in item and item not in whole for item in items):
            pairs = [(item, "", item) if item in whole else item.partition("=") for item in items]
            return {Spelled(label): column or label for label, _, column in pairs}
        return items[0] if len(items) == 1 else items


def split_list(text: str) -> list[str]:
    """Items between commas. Double quotes keep a comma inside an item, as in CSV."""
    return next(csv.reader([text], skipinitialspace=True)) or [text]


def members(annotation: Any) -> list[Any]:
    if get_origin(annotation) in (Union, UnionType):
        return [own for member in get_args(annotation) for own in members(member)]
    return [] if annotation is type(None) else [annotation]


def takes_table(parameter: inspect.Parameter) -> bool:
    return pl.LazyFrame in members(parameter.annotation)


def option(name: str, text: str, section: str = "Options", **settings: Any) -> Option:
    flag = "--" + name.replace("_", "-")
    flags = [f"{flag}/--no-{flag[2:]}"] if settings.pop("has_negation", False) else [flag]
    made = Option(["-o", *flags] if name == "output" else flags, help=text, **settings)
    made.section = section
    return made


def options_of(
    function: Callable[..., Any], without: Iterable[str] = (), section: str = "Options"
) -> list[click.Parameter]:
    """Defaults stay with the function: an option that is not given is not passed."""
    texts, skipped = documentation(function).arguments, set(without)
    options: list[click.Parameter] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in skipped or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        text, default = texts.get(name, ""), parameter.default
        if default is not parameter.empty and default not in (None, False, (), ""):
            values = default if isinstance(default, tuple) else [default]
            text += f"  [default: {','.join(map(str, values))}]"
        required = default is parameter.empty
        options.append(option(name, text, section, required=required, **_settings(parameter)))
    return options


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value != ()}


def _settings(parameter: inspect.Parameter) -> dict[str, Any]:
    kinds = members(parameter.annotation)
    words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    collections = [
        k for k in kinds if get_origin(k) not in (None, Literal, Mapping) and get_args(k)
    ]
    items = [item for kind in collections for item in members(get_args(kind)[0])]
    has_pairs = any(get_origin(kind) is Mapping for kind in kinds)

    def reading(metavar: str, read: Callable[[Any], Any], multiple: bool = False) -> dict[str, Any]:
        def callback(_: click.Context, __: click.Parameter, value: Any) -> Any:
            if value is None or value == ():
                return None
            word = value[0] if multiple and len(value) == 1 else value
            return word if word in words else read(value)

        return {"metavar": "|".join([metavar, *words]), "multiple": multiple, "callback": callback}

    if kinds == [bool]:
        return {"is_flag": True, "default": None, "has_negation": parameter.default is not False}
    if words and all(get_origin(kind) is Literal for kind in kinds):
        return {"type": click.Choice(words)}
    if takes_table(parameter):
        if float in kinds:
            return reading("X|LABEL=X,...|FILE" if has_pairs else "X|FILE", _number_or_file)
        return reading("FILE", InputFile)
    if float in items:
        return reading("X|COLUMN|FILE", Sizes) if str in kinds else reading("X,...", _numbers, True)
    if bool in items:
        return reading("LABEL,...", lambda v: [Spelled(i) for t in v for i in split_list(t)], True)
    if str in items:
        metavar = "COLUMN,..." if pl.Expr in items else "NAME,..."
        return reading(metavar, lambda typed: Names(typed, has_pairs), True)
    if str in kinds:
        metavar = "LABEL" if bool in kinds else "COLUMN" if pl.Expr in kinds else "TEXT"
        return reading(metavar, Spelled if bool in kinds else str)
    if has_pairs:
        return reading("KEY=VALUE", _pairs, True)
    kind: Any = click.FLOAT if float in kinds else click.INT
    return reading("X" if float in kinds else "N", kind)


def _numbers(texts: tuple[str, ...]) -> list[float]:
    return [click.FLOAT(item) for text in texts for item in split_list(text)]


def _number_or_file(text: str) -> float | dict[str, float] | InputFile:
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return {k: float(v) for k, v in (item.rsplit("=", 1) for item in split_list(text))}
    return InputFile(text)


def _pairs(texts: tuple[str, ...]) -> dict[str, str | bool]:
    if any("=" not in text for text in texts):
        raise click.BadParameter("write it as KEY=VALUE.")
    pairs = (text.split("=", 1) for text in texts)
    return {key: {"true": True, "false": False}.get(value, value) for key, value in pairs}
