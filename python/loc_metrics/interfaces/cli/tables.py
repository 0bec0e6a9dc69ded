"""From a command's paths and options to the tables and the arguments of a function."""

import inspect
import os
from collections.abc import Callable, Collection, Sequence
from typing import Any

import click

from loc_metrics.core.labels import NUMBER
from loc_metrics.errors import InputError
from loc_metrics.interfaces.cli.options import InputFile, Names, Sizes, option
from loc_metrics.interfaces.cli.renaming import renamed
from loc_metrics.interfaces.cli.run import Run, read_condition
from loc_metrics.measures.alignment import SUFFIX, align
from loc_metrics.measures.columns import each_of
from loc_metrics.sources import open_source
from loc_metrics.sources.base import Source
from loc_metrics.sources.reshaped import reshaped

TABLE_OPTIONS = {
    "where": ("CONDITION", "Take only the rows that meet this SQL condition."),
    "no_call": ("VALUE", "A prediction that means an abstention."),
    "unlabelled": ("VALUE", "A truth that means unannotated."),
    "rename": (
        "FILE",
        "Other names for the classes: two columns, from and to. An empty to is null.",
    ),
    "truth_file": ("FILE", "Take the truth from this table, matched by --on."),
    "on": ("COLUMN,...", "The id that --truth-file shares, or TRUTH_ID=PREDICTION_ID."),
}
REPEATABLE = ("no_call", "unlabelled", "on")


def table_options(arguments: Collection[str], roles: Collection[str]) -> list[click.Parameter]:
    names = ["where", *["no_call"] * ("prediction" in arguments)]
    if "truth" in arguments and "truth" not in roles:
        names += ["unlabelled", "rename", "truth_file", "on"]
    return [
        option(name, text, "Reading", metavar=metavar, multiple=name in REPEATABLE)
        for name, (metavar, text) in TABLE_OPTIONS.items()
        if name in names
    ]


def open_inputs(run: Run, options: dict[str, Any], *functions: Callable[..., Any]) -> Source:
    """The first function's first table. Its other tables and column lists are put in `options`."""
    parameters = {k: v for f in functions for k, v in inspect.signature(f).parameters.items()}
    first = next(iter(parameters))
    paths, where = options.pop(first), options.pop("where", None)
    for name, value in options.items():
        if isinstance(value, InputFile):
            options[name] = run.open(value)
    if isinstance(paths, Source):
        source = paths
    elif "ontology" in parameters:
        source = _field_table(run.open(paths, is_main=True), first, options, where is not None)
    else:
        defaults = {k: v.default for k, v in parameters.items() if v.default == k}
        source = _scored_table(run, paths, options, defaults)
    if where is not None:
        source = reshaped(source, where=read_condition("where", where), expected=_named(options))
    for name, value in options.items():
        if isinstance(value, Sizes):
            column = "added" if name == "new" else name
            column += "" if "recall_ratio" in parameters else "_information"
            options[name] = _sizes(run, value, source, column)
    return source


def _scored_table(
    run: Run, paths: Sequence[str], options: dict[str, Any], defaults: dict[str, str]
) -> Source:
    truth_file, on = options.pop("truth_file", None), options.pop("on", None)
    if (truth_file is None) != (on is None):
        raise InputError("truth_file= and on= go together.")
    if on is not None:
        options["on"] = Names(on, may_map=True)
    _split_names(
        options,
        lambda: [run.open(paths), *filter(None, [truth_file and run.open(truth_file)])],
        defaults,
    )
    columns = {role: each_of(options.get(role, name)) for role, name in defaults.items()}
    no_calls, unlabelled = options.pop("no_call", ()), options.pop("unlabelled", ())
    # An abstention's score is often spelt like it, but a number there is a score.
    nulls = dict.fromkeys(
        columns.get("score", ()), tuple(v for v in no_calls if not NUMBER.fullmatch(v))
    )
    nulls |= dict.fromkeys(columns.get("prediction", ()), no_calls)
    in_truth = dict.fromkeys(columns.get("truth", ()), unlabelled)
    source: Source
    if truth_file is None:
        source = run.open(paths, _filled(nulls) | _filled(in_truth), is_main=True)
    else:
        known, predicted = (
            run.open(truth_file, _filled(in_truth)),
            run.open(paths, _filled(nulls), True),
        )
        groups = [*each_of(options.get("group_by")), *columns.get("model", ())]
        groups = [g for g in groups if g != "model" or len(columns.get("prediction", ())) < 2]
        if columns.get("prediction") == columns["truth"]:
            options["prediction"] = columns["truth"][0] + SUFFIX
        compared = [*columns["truth"], *columns.get("prediction", ())]
        shared = {name: options.get(name) for name in ("separators", "weight")}
        on = options.pop("on")
        source = open_source(
            align(known, predicted, on=on, group_by=groups, compared=compared, **shared)
        )
    if "rename" in options:
        source = renamed(source, run.open(options.pop("rename")), options, defaults)
    return source


def _field_table(source: Source, role: str, options: dict[str, Any], is_filtered: bool) -> Source:
    from loc_metrics.ontology.inputs import PAIR, field_files

    _split_names(options, lambda: [source], dict(zip(PAIR, PAIR, strict=True)))
    text = field_files(source, PAIR)
    if text is not None and role == "predictions":
        # Even a single submission is named after its file.
        options["group_by"] = ["model", *each_of(options.get("group_by"))]
    if text is not None and is_filtered:
        raise InputError("where= needs a table with a header, not the field's own text formats.")
    return source


def _split_names(
    options: dict[str, Any], open_tables: Callable[[], list[Any]], defaults: dict[str, str]
) -> None:
    lists = {name: value for name, value in options.items() if isinstance(value, Names)}
    present = []
    if not all(value.is_plain for value in lists.values()):
        expected = [*defaults.values(), *(name for own in lists.values() for name in own.typed)]
        present = [name for table in open_tables() for name in table.names(expected)]
    options |= {name: value.split(present) for name, value in lists.items()}


def _filled(nulls: dict[str, Any]) -> dict[str, Any]:
    return {name: values for name, values in nulls.items() if values}


def _named(options: dict[str, Any]) -> list[str]:
    names = [options.get("truth", "truth"), options.get("prediction", "prediction")]
    return [name for own in names for name in each_of(own)]


def _sizes(run: Run, text: str, source: Source, column: str) -> Any:
    if NUMBER.fullmatch(text.lower()):
        return float(text)
    is_file = text not in source.names([text]) and (os.path.exists(text) or "://" in text)
    return run.open(text).read((), [column]).to_series() if is_file else str(text)
