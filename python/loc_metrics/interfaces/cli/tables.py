"""From a command's paths and options to the table and the arguments of a function."""

import logging
from collections.abc import Sequence
from typing import Any

import polars as pl

from loc_metrics.core.labels import NUMBER, Spelled
from loc_metrics.errors import InputError, listed
from loc_metrics.interfaces.cli.options import split_list
from loc_metrics.interfaces.cli.run import Run
from loc_metrics.scores.columns import columns_by_label
from loc_metrics.sources import open_source, spelling
from loc_metrics.sources.alignment import SUFFIX, align
from loc_metrics.sources.base import Source
from loc_metrics.sources.file_source import FileSource

log = logging.getLogger("loc_metrics")


def open_table(
    run: Run, paths: Sequence[str], options: dict[str, Any], defaults: dict[str, str]
) -> Source:
    """The table to score. Its own options are taken out, and the column lists are split."""
    columns = {role: options.get(role, default) for role, default in defaults.items()}
    no_calls = options.pop("no_call", ())
    # An abstention's score is often spelt like it, but a number there is a score.
    nulls = {columns.get("score", "score"): [v for v in no_calls if not NUMBER.fullmatch(v)]}
    source = run.open(paths, nulls | {columns.get("prediction", "prediction"): no_calls})
    split_columns(source, options, list(columns.values()))
    truth_file, on = options.pop("truth_file", None), options.pop("on", None)
    if (truth_file is None) != (on is None):
        raise InputError("--truth-file and --on go together.")
    if truth_file is None:
        return source
    return open_source(_joined(run.open(truth_file), source, on, columns, options))


def split_columns(source: Source, options: dict[str, Any], expected: Sequence[str] = ()) -> None:
    """Commas part names, and = parts a label from its column, unless a column is called so."""
    for name in ("group_by", "on", "scores"):
        if name not in options:
            continue
        values = options[name]
        is_plain = not any(set(value) & set(',="') for value in values)
        present = values if is_plain else source.names([*expected, *values])
        items = [item for v in values for item in ([v] if v in present else split_list(v))]
        options[name] = items
        if name == "scores" and any("=" in item and item not in present for item in items):
            pairs = [(item, "", item) if item in present else item.partition("=") for item in items]
            options[name] = {Spelled(label): column or label for label, _, column in pairs}


def _joined(
    known: FileSource,
    predicted: FileSource,
    on: list[str],
    columns: dict[str, str],
    options: dict[str, Any],
) -> pl.DataFrame:
    truth, prediction = columns["truth"], columns.get("prediction")
    numbers = [*columns_by_label(options["scores"]).values()] if "scores" in options else []
    numbers += [name for name in (columns.get("score"), options.get("weight")) if name]
    groups = [*options.get("group_by", ()), *filter(None, [columns.get("model")])]
    keys = [*groups, *filter(None, [options.get("unit")])]
    in_truth = set(known.names([*on, truth, *keys, *numbers]))
    in_predictions = set(predicted.names([*on, *keys, *numbers]))
    # Groups that both tables have are matched; any other column comes from the truth if it can.
    left = known.read_as_typed(
        [*on, truth, *(k for k in keys if k in in_truth)], [n for n in numbers if n in in_truth]
    )
    right = predicted.read_as_typed(
        [
            *on,
            *filter(None, [prediction]),
            *(k for k in keys if k not in in_truth or (k in groups and k in in_predictions)),
        ],
        [n for n in numbers if n not in in_truth],
    )
    tables = [(known, left), (predicted, right)]
    compared = [(name, name) for name in dict.fromkeys([*on, *keys])]
    for names in compared if "separators" in options else [*compared, (truth, prediction)]:
        _type_together(
            [
                (source, table, name)
                for (source, table), name in zip(tables, names, strict=True)
                if name in table.columns
            ]
        )
    marks = ("\0in truth", "\0in predictions")
    joined = align(
        left.with_columns(pl.lit(True).alias(marks[0])),
        right.with_columns(pl.lit(True).alias(marks[1])),
        on=on,
        group_by=groups,
    )
    unlabelled, missing = (joined.filter(pl.col(mark).is_null()) for mark in marks)
    if unlabelled.height + missing.height == joined.height:
        examples = [listed(table[on[0]].head(2)) for table in (left, right)]
        raise InputError(
            f"No id matches. The truth has {examples[0]}, and the predictions {examples[1]}."
        )
    counts = [rows.select(rows[name] for name in on).n_unique() for rows in (missing, unlabelled)]
    log.info(
        "%s ids of the truth lack a prediction, and %s predicted ids lack a truth.",
        *(f"{n:,}" for n in counts),
    )
    if prediction == truth:
        options["prediction"] = truth + SUFFIX
    if (weight := options.get("weight")) in in_truth:
        joined = joined.with_columns(
            joined[weight].zip_with(joined[marks[0]].is_not_null(), pl.Series([1]))
        )
    return joined.drop(marks)


def _type_together(columns: list[tuple[FileSource, pl.DataFrame, Any]]) -> None:
    """Columns of text files become numbers only if those that they are compared with can."""
    is_spelt = [bool(source.spelt_columns([name])) for source, _, name in columns]
    if any(is_spelt):
        typed = spelling.infer_compared([t[name].to_arrow() for _, t, name in columns], is_spelt)
        for (_, table, name), values, spelt in zip(columns, typed, is_spelt, strict=True):
            if spelt:
                table.replace_column(table.get_column_index(name), pl.Series(name, values))
