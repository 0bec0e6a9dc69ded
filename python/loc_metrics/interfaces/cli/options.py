"""An option for each argument of a function, from its annotation and its docstring."""

import csv
import inspect
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click
import polars as pl

from loc_metrics.core.labels import Spelled
from loc_metrics.errors import InputError, listed
from loc_metrics.interfaces.cli.command import Option
from loc_metrics.measures.arguments import documentation


class InputFile(str):
    """A path that the run opens."""


class Sizes(str):
    """A number, a column, or a saved result to draw sizes from."""


@dataclass(frozen=True)
class Names:
    """Columns as they were typed. Only the table can say whether a comma parts two of them.

    With `may_map`, an item may be LABEL=COLUMN. With `by_model`, MODEL= may stand before that.
    """

    typed: tuple[str, ...]
    may_map: bool = False
    by_model: bool = False

    @property
    def is_plain(self) -> bool:
        return not any(set(value) & set(',="') for value in self.typed)

    def split(self, present: Collection[str]) -> Any:
        items = [item for v in self.typed for item in ([v] if v in present else split_list(v))]
        if not (self.may_map and any("=" in item and item not in present for item in items)):
            return items[0] if len(items) == 1 else items
        pairs = [(item, "", item) if item in present else item.partition("=") for item in items]
        if not self.by_model:
            return _mapping([(Spelled(label), column or label) for label, _, column in pairs])
        models: dict[str, list[str]] = {}
        for model, _, column in pairs:
            models.setdefault(model, []).append(column or model)
        return {m: Names(tuple(columns), True).split(present) for m, columns in models.items()}


def split_list(*texts: str) -> list[str]:
    """Items between commas. Double quotes keep a comma inside an item, as in CSV."""
    return [item for t in texts for item in next(csv.reader([t], skipinitialspace=True)) or [t]]


def members(annotation: Any) -> list[Any]:
    """The types in a union, without None."""
    if get_origin(annotation) in (Union, UnionType):
        return [inner for member in get_args(annotation) for inner in members(member)]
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
        if (
            default is not parameter.empty
            and default not in (None, False, (), "")
            and default is not True
        ):
            values = default if isinstance(default, tuple) else [default]
            text += f"  [default: {','.join(map(str, values))}]"
        required = default is parameter.empty
        options.append(option(name, text, section, required=required, **_settings(parameter)))
    return options


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value != ()}


def _settings(parameter: inspect.Parameter) -> dict[str, Any]:
    """How Click is to read the option. `types` are those of the value, `items` those in a list."""
    types = members(parameter.annotation)
    words = [word for t in types if get_origin(t) is Literal for word in get_args(t)]
    lists = [t for t in types if get_origin(t) not in (None, Literal, Mapping) and get_args(t)]
    items = [item for t in lists for item in members(get_args(t)[0])]
    may_map = any(get_origin(t) is Mapping for t in types)

    def reading(metavar: str, read: Callable[[Any], Any], multiple: bool = False) -> dict[str, Any]:
        def callback(_: click.Context, __: click.Parameter, value: Any) -> Any:
            if value is None or value == ():
                return None
            word = value[0] if multiple and len(value) == 1 else value
            try:
                return word if word in words else read(value)
            except InputError as error:
                raise click.BadParameter(str(error)) from None

        return {"metavar": "|".join([metavar, *words]), "multiple": multiple, "callback": callback}

    if types == [bool]:
        return {"is_flag": True, "default": None, "has_negation": parameter.default is not False}
    if words and all(get_origin(t) is Literal for t in types):
        return {"type": click.Choice(words)}
    if takes_table(parameter):
        if float in types:
            return reading("X|LABEL=X,...|FILE" if may_map else "X|FILE", _number_or_file)
        return reading("FILE", InputFile)
    if float in items:
        if str in types:
            return reading("X|COLUMN|FILE", Sizes)
        is_count = int in types and float not in types
        return reading("N|X,..." if is_count else "X,...", partial(_numbers, is_count), True)
    if bool in items:
        if may_map:
            return reading("LABEL,...|N=LABEL,...|config.json", _positions, True)
        return reading("LABEL,...", lambda texts: list(map(Spelled, split_list(*texts))), True)
    if str in items:
        by_model = parameter.name == "scores_by_model"
        metavar = "[MODEL=]" * by_model + ("COLUMN,..." if pl.Expr in items else "NAME,...")
        return reading(metavar, lambda typed: Names(typed, may_map, by_model), True)
    if str in types and bool in types:
        return reading("LABEL", Spelled)
    if str in types and float in types:
        return reading("X|COLUMN", _number_or_text)
    if str in types:
        return reading("COLUMN" if pl.Expr in types else "TEXT", str)
    if may_map:
        return reading("KEY=VALUE", _pairs, True)
    return reading("X", click.FLOAT) if float in types else reading("N", click.INT)


def _mapping(pairs: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    if repeated := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
        raise InputError(f"{listed(repeated)} is given more than once.")
    return dict(pairs)


def _numbers(is_one_a_count: bool, texts: tuple[str, ...]) -> int | list[float]:
    items = split_list(*texts)
    if is_one_a_count and len(items) == 1:
        return int(click.INT(items[0]))
    return list(map(click.FLOAT, items))


def _number_or_text(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


def _number_or_file(text: str) -> float | dict[str, float] | InputFile:
    with suppress(ValueError):
        return float(text)
    try:
        pairs = [(k, float(v)) for k, v in (item.rsplit("=", 1) for item in split_list(text))]
    except ValueError:
        return InputFile(text)
    return _mapping(pairs)


def _positions(texts: tuple[str, ...]) -> list[Spelled] | dict[Any, Any]:
    """A list, or `id2label` either way round. A label may hold `=` itself, as `<=50K` does."""
    if len(texts) == 1 and texts[0].endswith(".json") and os.path.isfile(texts[0]):
        with suppress(OSError, ValueError, KeyError, TypeError), open(texts[0], "rb") as config:
            return dict(json.load(config)["id2label"])
        raise InputError(f"{texts[0]} has no id2label, as the config of a Hugging Face model has.")
    items = split_list(*texts)
    for form in (r"(?P<place>\d+)=(?P<label>.+)", r"(?P<label>.+)=(?P<place>\d+)"):
        pairs = [pair for item in items if (pair := re.fullmatch(form, item))]
        if len({pair["label"] for pair in pairs}) == len(items):
            return _mapping([(Spelled(pair[1]), Spelled(pair[2])) for pair in pairs])
    return list(map(Spelled, items))


def _pairs(texts: tuple[str, ...]) -> dict[str, str | bool]:
    if any("=" not in text for text in texts):
        raise InputError("write it as KEY=VALUE.")
    pairs = (text.split("=", 1) for text in texts)
    return {key: {"true": True, "false": False}.get(value, value) for key, value in pairs}
